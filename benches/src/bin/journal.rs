//! Deferred writes a second from concurrent writers, beside one synced write at a time.
//!
//! Both sides use the same storage in one folder: SQLite with a write-ahead log that is synced at every
//! commit, or Redis with `appendfsync always`. floodwall's side is the whole layer, from the request to
//! its 202. The other is a bare `INSERT` or `RPUSH`.

use std::convert::Infallible;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use bytes::Bytes;
use clap::Parser;
use floodwall::core::BoxError;
use floodwall::degrade::{DegradeConfig, Tier, Writes};
use floodwall::http::{Attrs, ForHttp};
use floodwall::redis::RedisStore;
use http::{Request, Response, StatusCode};
use http_body_util::Full;
use tokio::task::JoinSet;
use tower::{Layer, ServiceExt, service_fn};

const BODY: &[u8] = &[b'x'; 256];
const RUN: Duration = Duration::from_secs(1);

/// Measures what grouping commits gains.
#[derive(Parser)]
struct Options {
    /// A folder on the disk to measure.
    #[arg(long, default_value = ".")]
    folder: PathBuf,
    /// Measures the shared journal, on a redis-server that this starts.
    #[arg(long)]
    redis: bool,
    /// How many callers write at once.
    #[arg(long, default_value_t = 64)]
    writers: usize,
    /// How many times each side runs for a second.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
}

/// A server on loopback, which stops when it is dropped.
struct Redis {
    process: Child,
    url: String,
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let options = Options::parse();
    let (mut singly, mut grouped) = (Vec::new(), Vec::new());
    for round in 1..=options.rounds {
        let folder = tempfile::tempdir_in(&options.folder)?;
        let redis = (options.redis.then(|| Redis::start(folder.path()))).transpose()?;
        let config = DegradeConfig::new().tier(Tier::new("reviews", 3).writes(Writes::Defer));
        let (single, config) = match &redis {
            Some(redis) => (
                redis.one_push_each()?,
                config.shared_journal(RedisStore::new(&redis.url)?),
            ),
            None => (
                one_commit_each(&folder.path().join("single"))?,
                config.journal(folder.path().join("journal")),
            ),
        };
        let (rate, group) = journal(config, options.writers).await?;
        let ratio = rate / single;
        println!(
            "round {round}: {single:.0}/s singly, {rate:.0}/s in commits of {group:.1}: {ratio:.1}x"
        );
        singly.push(single);
        grouped.push(rate);
    }
    let (singly, grouped) = (median(singly), median(grouped));
    println!("one commit for each write: {singly:.0} writes/s");
    println!(
        "floodwall, {} writers: {grouped:.0} writes/s",
        options.writers
    );
    println!("ratio: {:.1} (target: at least 10)", grouped / singly);
    Ok(())
}

/// SQLite has one writer at a time, so one thread with no lock to fight over is this side's best.
fn one_commit_each(path: &Path) -> Result<f64, BoxError> {
    let db = rusqlite::Connection::open(path)?;
    db.execute_batch(
        "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
         CREATE TABLE writes (position INTEGER PRIMARY KEY, body BLOB)",
    )?;
    let mut insert = db.prepare("INSERT INTO writes (body) VALUES (?1)")?;
    rate_of(|| Ok(insert.execute([BODY]).map(drop)?))
}

fn rate_of(mut write: impl FnMut() -> Result<(), BoxError>) -> Result<f64, BoxError> {
    let (start, mut writes) = (Instant::now(), 0);
    while start.elapsed() < RUN {
        write()?;
        writes += 1;
    }
    Ok(f64::from(writes) / start.elapsed().as_secs_f64())
}

impl Redis {
    fn start(folder: &Path) -> Result<Self, BoxError> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let mut command = Command::new("redis-server");
        command.args(["--bind", "127.0.0.1", "--port", &port.to_string()]);
        command.args([
            "--save",
            "",
            "--appendonly",
            "yes",
            "--appendfsync",
            "always",
        ]);
        let server = Self {
            process: command.current_dir(folder).stdout(Stdio::null()).spawn()?,
            url: format!("redis://127.0.0.1:{port}"),
        };
        for _ in 0..100 {
            let ask = |mut it| redis::cmd("INFO").query::<redis::InfoDict>(&mut it);
            if let Ok(info) = server.connect().and_then(ask) {
                let is_ours = info.get("process_id") == Some(server.process.id());
                return Ok(is_ours.then_some(server).ok_or("the port is taken")?);
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        Err("redis-server does not start".into())
    }

    fn connect(&self) -> redis::RedisResult<redis::Connection> {
        redis::Client::open(self.url.as_str())?.get_connection()
    }

    fn one_push_each(&self) -> Result<f64, BoxError> {
        let (mut connection, mut push) = (self.connect()?, redis::cmd("RPUSH"));
        push.arg("single").arg(BODY);
        rate_of(|| Ok(push.exec(&mut connection)?))
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Writes a second, and writes in each commit.
async fn journal(config: DegradeConfig, writers: usize) -> Result<(f64, f64), BoxError> {
    let degrade = config.keep(2).build()?;
    let app = service_fn(async |_| Ok::<_, Infallible>(Response::new(String::new())));
    let app = degrade.for_server().layer(app);
    let drainer = tokio::spawn(degrade.run_deferred(app.clone()));
    let (start, mut tasks) = (Instant::now(), JoinSet::new());
    for writer in 0..writers {
        let (app, attrs) = (app.clone(), Attrs::new().with("user", writer.to_string()));
        tasks.spawn(async move {
            while start.elapsed() < RUN {
                let request = Request::post("/reviews").extension(attrs.clone());
                let request = request.body(Full::new(Bytes::from_static(BODY))).unwrap();
                let Ok(response) = app.clone().oneshot(request).await;
                assert_eq!(response.status(), StatusCode::ACCEPTED);
            }
        });
    }
    tasks.join_all().await;
    let seconds = start.elapsed().as_secs_f64();
    drainer.abort();
    let _ = drainer.await;
    let stats = degrade.stats().journal.ok_or("there is no journal")?;
    let writes = stats.waiting as f64;
    Ok((writes / seconds, writes / stats.commits as f64))
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
