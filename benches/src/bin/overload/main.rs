//! Overloads axum servers on loopback, behind floodwall and behind its peers.
//!
//! Each server is a process of its own, and so is the pool that they share. On Linux, `taskset` pins
//! the servers to one core, and the client and the pool to the other.

mod client;
mod pool;
mod routes;
mod server;

use std::io::{self, BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr};
use std::process::{self, Child, Command, Stdio};
use std::time::Duration;
use std::{env, error, thread};

use clap::{Parser, ValueEnum};
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::Builder;

use self::client::{Figures, Load};
use self::server::{Handler, Server, Stack};

#[derive(Parser)]
#[command(about = "Goodput of floodwall and its peers under overload, on real sockets")]
struct Arguments {
    /// The handlers to run; by default, `pool` and `cpu`.
    #[arg(long, value_delimiter = ',', default_value = "pool,cpu")]
    handlers: Vec<Handler>,
    /// The stacks to run; by default, all.
    #[arg(long, value_delimiter = ',')]
    stacks: Vec<Stack>,
    /// How many servers share the requests.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=64))]
    replicas: u8,
    /// Requests a second. A twelfth of them are gold.
    #[arg(long, default_value_t = 2400, value_parser = clap::value_parser!(u32).range(1..=50_000))]
    rate: u32,
    /// How long each run lasts. The first 4 seconds are not measured.
    #[arg(long, default_value_t = 14, value_parser = clap::value_parser!(u64).range(5..=120))]
    seconds: u64,
    /// Serves on tokio's multi-threaded runtime, with one worker.
    #[arg(long)]
    multi_thread: bool,
    /// Instead, troubles one route of an axum and of a tonic server, and measures another.
    #[arg(long)]
    routes: bool,
    /// Serves the first handler behind the first stack, in front of the pool at this address.
    #[arg(long, hide = true, requires = "stacks")]
    serve: Option<SocketAddr>,
    /// Is the pool.
    #[arg(long, hide = true)]
    serve_pool: bool,
}

fn main() -> Result<(), Box<dyn error::Error>> {
    let arguments = Arguments::parse();
    if arguments.routes {
        let runtime = Builder::new_multi_thread().enable_all().build()?;
        return Ok(runtime.block_on(routes::measure(
            arguments.rate,
            Duration::from_secs(arguments.seconds),
        ))?);
    }
    if arguments.serve_pool {
        return Ok(serve(false, pool::serve)?);
    }
    if let Some(pool) = arguments.serve {
        let server = Server {
            handler: arguments.handlers[0],
            stack: arguments.stacks[0],
            replicas: arguments.replicas.into(),
            pool,
        };
        return Ok(serve(arguments.multi_thread, |listener| {
            server.serve(listener)
        })?);
    }
    let pinned = pin_to_second_core();
    if !pinned {
        eprintln!("no `taskset` or no second core: the servers and the client are not pinned");
    }
    let stacks = match &*arguments.stacks {
        [] => Stack::value_variants(),
        stacks => stacks,
    };
    println!("| Handler | Stack | Goodput a second | Answered | Gold answered | p99 |");
    println!("|---|---|--:|--:|--:|--:|");
    for handler in &arguments.handlers {
        for stack in stacks {
            let figures = measure(*handler, *stack, &arguments, pinned)?;
            println!("| {} | {} | {figures} |", name(handler), name(stack));
        }
    }
    Ok(())
}

fn measure(
    handler: Handler,
    stack: Stack,
    arguments: &Arguments,
    pinned: bool,
) -> io::Result<Figures> {
    let program = env::current_exe()?;
    let pool = Process::start(Command::new(&program).arg("--serve-pool"))?;
    let mut server = Command::new(&program);
    if pinned {
        server = Command::new("taskset");
        server.args(["-c", "0"]).arg(program);
    }
    server.args(["--serve", &pool.address.to_string()]);
    server.args(["--handlers", &name(&handler), "--stacks", &name(&stack)]);
    server.args(["--replicas", &arguments.replicas.to_string()]);
    server.args(arguments.multi_thread.then_some("--multi-thread"));
    let servers = (0..arguments.replicas).map(|_| Process::start(&mut server));
    let servers = servers.collect::<io::Result<Vec<_>>>()?;

    let load = Load {
        rate: arguments.rate.into(),
        length: Duration::from_secs(arguments.seconds),
        has_body: matches!(handler, Handler::BodyThenCpu),
    };
    let addresses: Vec<_> = servers.iter().map(|server| server.address).collect();
    let runtime = Builder::new_current_thread().enable_all().build()?;
    Ok(runtime.block_on(client::offer(&addresses, load)))
}

/// Prints an address, then serves on it until standard input closes.
fn serve<F>(multi_thread: bool, serve: impl FnOnce(TcpListener) -> F) -> io::Result<()>
where
    F: Future<Output = io::Result<()>>,
{
    let mut runtime = match multi_thread {
        true => Builder::new_multi_thread(),
        false => Builder::new_current_thread(),
    };
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(0);
    });
    runtime
        .worker_threads(1)
        .enable_all()
        .build()?
        .block_on(async {
            let socket = TcpSocket::new_v4()?;
            socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
            let listener = socket.listen(4096)?;
            println!("{}", listener.local_addr()?);
            serve(listener).await
        })
}

/// This program as a server or the pool, until it is dropped.
struct Process {
    child: Child,
    address: SocketAddr,
}

impl Process {
    fn start(command: &mut Command) -> io::Result<Self> {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut address = String::new();
        BufReader::new(child.stdout.take().expect("piped")).read_line(&mut address)?;
        let address = address.trim().parse().map_err(io::Error::other)?;
        Ok(Self { child, address })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Waiting closes its standard input, which ends it.
        let _ = self.child.wait();
    }
}

fn pin_to_second_core() -> bool {
    let mut taskset = Command::new("taskset");
    taskset.args(["-pc", "1", &process::id().to_string()]);
    taskset.output().is_ok_and(|output| output.status.success())
}

fn name(value: &impl ValueEnum) -> String {
    let value = value.to_possible_value().expect("no variant is skipped");
    value.get_name().to_owned()
}
