//! Overloads an axum server on loopback, behind floodwall and behind its peers.
//!
//! Each server is a process of its own. On Linux, `taskset` pins it and the client to a core each.

mod client;
mod server;

use std::io::{self, BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{self, Child, Command, Stdio};
use std::time::Duration;
use std::{env, error};

use clap::{Parser, ValueEnum};
use tokio::runtime::Builder;

use self::client::Load;
use self::server::{Handler, Stack};

#[derive(Parser)]
#[command(about = "Goodput of floodwall and its peers under overload, on real sockets")]
struct Arguments {
    /// The handlers to run; by default, `pool` and `cpu`.
    #[arg(long, value_delimiter = ',', default_value = "pool,cpu")]
    handlers: Vec<Handler>,
    /// The stacks to run; by default, all.
    #[arg(long, value_delimiter = ',')]
    stacks: Vec<Stack>,
    /// Requests a second. A twelfth of them are gold.
    #[arg(long, default_value_t = 2400, value_parser = clap::value_parser!(u32).range(1..=50_000))]
    rate: u32,
    /// How long each run lasts. The first 4 seconds are not measured.
    #[arg(long, default_value_t = 14, value_parser = clap::value_parser!(u64).range(5..=120))]
    seconds: u64,
    /// Serves on tokio's multi-threaded runtime, with one worker.
    #[arg(long)]
    multi_thread: bool,
    /// Serves the first handler behind the first stack, until standard input closes.
    #[arg(long, hide = true, requires = "stacks")]
    serve: bool,
}

fn main() -> Result<(), Box<dyn error::Error>> {
    let arguments = Arguments::parse();
    if arguments.serve {
        let mut runtime = match arguments.multi_thread {
            true => Builder::new_multi_thread(),
            false => Builder::new_current_thread(),
        };
        let runtime = runtime.worker_threads(1).enable_all().build()?;
        runtime.block_on(server::serve(arguments.handlers[0], arguments.stacks[0]))?;
        return Ok(());
    }
    let pinned = pin_to_second_core();
    if !pinned {
        eprintln!("no `taskset` or no second core: the server and the client are not pinned");
    }
    let stacks = match &*arguments.stacks {
        [] => Stack::value_variants(),
        stacks => stacks,
    };
    println!("| Handler | Stack | Goodput a second | Answered | Gold answered | p99 |");
    println!("|---|---|--:|--:|--:|--:|");
    for handler in &arguments.handlers {
        let load = Load {
            rate: arguments.rate.into(),
            length: Duration::from_secs(arguments.seconds),
            has_body: matches!(handler, Handler::BodyThenCpu),
        };
        for stack in stacks {
            let (handler, stack) = (name(handler), name(stack));
            let (mut server, address) = start_server(&handler, &stack, &arguments, pinned)?;
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let figures = runtime.block_on(client::offer(address, load));
            // Waiting closes its standard input, which ends it.
            server.wait()?;
            println!("| {handler} | {stack} | {figures} |");
        }
    }
    Ok(())
}

fn pin_to_second_core() -> bool {
    let mut taskset = Command::new("taskset");
    taskset.args(["-pc", "1", &process::id().to_string()]);
    taskset.output().is_ok_and(|output| output.status.success())
}

fn start_server(
    handler: &str,
    stack: &str,
    arguments: &Arguments,
    pinned: bool,
) -> io::Result<(Child, SocketAddr)> {
    let program = env::current_exe()?;
    let mut command = Command::new(&program);
    if pinned {
        command = Command::new("taskset");
        command.args(["-c", "0"]).arg(program);
    }
    command.args(["--serve", "--handlers", handler, "--stacks", stack]);
    command.args(arguments.multi_thread.then_some("--multi-thread"));
    let mut server = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut address = String::new();
    BufReader::new(server.stdout.take().expect("piped")).read_line(&mut address)?;
    Ok((server, address.trim().parse().map_err(io::Error::other)?))
}

fn name(value: &impl ValueEnum) -> String {
    let value = value.to_possible_value().expect("no variant is skipped");
    value.get_name().to_owned()
}
