//! Overloads a server on loopback for a long time while all round it goes wrong, and fails unless
//! its memory stays flat, it gives back all that it held, and every acknowledged write has run.
//!
//! The server is a process of its own, so that its memory is its alone. This needs Linux and
//! `redis-server`.

mod app;
mod load;
mod server;
mod upheaval;
mod verdict;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use tokio::time::{Instant, interval, sleep};

use self::server::Server;
use self::upheaval::{PolicyFile, Redis};
use self::verdict::Verdict;

/// How long the server gets, after the load, to run its deferred writes and fall idle.
const TIME_TO_SETTLE: Duration = Duration::from_secs(90);

/// Soaks a server behind a `Guard` in overload and failure.
#[derive(Parser)]
struct Arguments {
    /// How long the load lasts. Memory needs some minutes to level off.
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..=240))]
    minutes: u64,
    /// Serves with the policy in this folder, until standard input closes.
    #[arg(long, hide = true)]
    serve: Option<PathBuf>,
}

#[tokio::main(worker_threads = 2)]
async fn main() -> Result<ExitCode> {
    let arguments = Arguments::parse();
    if let Some(folder) = arguments.serve {
        return server::serve(&folder).await.map(|()| ExitCode::SUCCESS);
    }
    let folder = tempfile::tempdir()?;
    let mut redis = Redis::start(folder.path())?;
    let mut policy = PolicyFile::create(folder.path(), redis.url())?;
    let mut server = Server::start(folder.path()).await?;

    let length = Duration::from_secs(60 * arguments.minutes);
    let load = tokio::spawn(load::offer(server.address(), length));
    let (mut memory, mut seconds) = (Vec::new(), interval(Duration::from_secs(1)));
    for second in 1..=length.as_secs() {
        seconds.tick().await;
        policy.rewrite()?;
        match second % 20 {
            10 => redis.kill().await?,
            12 => redis.restart()?,
            _ => {}
        }
        let resident = server.resident_bytes()?;
        memory.push(resident);
        if second % 60 == 0 {
            eprintln!("minute {}: {} KiB", second / 60, resident >> 10);
        }
    }
    let tally = load.await??;

    let deadline = Instant::now() + TIME_TO_SETTLE;
    let mut state = server.state().await?;
    while !state.is_idle() && Instant::now() < deadline {
        sleep(Duration::from_millis(500)).await;
        state = server.state().await?;
    }
    server.stop().await?;
    redis.kill().await?;

    let mut verdict = Verdict::new();
    verdict.memory(&memory);
    verdict.server(&state);
    verdict.callers(&tally, &app::finished_writes(folder.path())?);
    Ok(verdict.print())
}
