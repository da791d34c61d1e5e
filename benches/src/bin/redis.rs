//! Fleet limits on a real server: exact mode beside the plainest counter under `redis-benchmark`, and leases beside exact mode.
//!
//! It starts `redis-server` on a free loopback port, runs for under a minute, and stops it.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use comfy_table::Table;
use floodwall::rate::{Algorithm, RateLimit, RateLimitConfig};
use floodwall::redis::{OnError, RedisConfig, RedisStore};
use floodwall_benches::median;
use redis::{FromRedisValue, InfoDict};
use tokio::task::JoinSet;

const CONCURRENCY: usize = 50;
const KEYS: u32 = 100_000;
const ROUNDS: usize = 5;
const WINDOW: Duration = Duration::from_millis(700);
const LEASE: Duration = Duration::from_millis(100);
/// More than a node can ask for.
const AMPLE: &str = "100000000/s";
/// The least that a limiter's script can do.
const COUNTER: &str =
    "local n = redis.call('INCR', KEYS[1]) redis.call('PEXPIRE', KEYS[1], 60000) return n";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let server = Server::start().await?;
    exact_beside_redis_benchmark(&server).await?;
    leases_beside_exact(&server, AMPLE).await?;
    leases_beside_exact(&server, "20000/s").await?;
    cost_of_each_algorithm(&server).await
}

async fn exact_beside_redis_benchmark(server: &Server) -> Result<()> {
    let node = Node::new(server, None, "100/min", Algorithm::TokenBucket)?;
    let (mut ours, mut peer, mut calls) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let run = node.run(KEYS).await?;
        ours.push(run.per_second);
        calls.push(run.calls_each);
        peer.push(server.benchmark()?);
    }
    let (ours, peer) = (median(ours), median(peer));
    println!(
        "exact, {KEYS} keys, {CONCURRENCY} in flight: {ours:.0}/s, {:.1} in a call; \
         INCR and PEXPIRE under redis-benchmark {peer:.0}/s: {:.0}% (target 100%, {})",
        1.0 / median(calls),
        100.0 * ours / peer,
        verdict(ours >= peer),
    );
    Ok(())
}

async fn leases_beside_exact(server: &Server, rate: &str) -> Result<()> {
    let mut runs = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for (runs, lease) in runs.iter_mut().zip([None, Some(LEASE)]) {
            server.query::<()>(&["FLUSHALL"])?;
            runs.push(
                Node::new(server, lease, rate, Algorithm::TokenBucket)?
                    .run(1)
                    .await?,
            );
        }
    }
    let of = |field: fn(&Run) -> f64| {
        runs.each_ref()
            .map(|runs| median(runs.iter().map(field).collect()))
    };
    let (speed, calls, admitted) = (
        of(|run| run.per_second),
        of(|run| run.calls_each),
        of(|run| run.admitted),
    );
    println!("one key at {rate}:");
    for (index, mode) in ["exact", "leases"].into_iter().enumerate() {
        let (speed, calls, admitted) = (speed[index], calls[index], admitted[index]);
        println!(
            "  {mode}: {speed:.0}/s, {calls:.5} calls each, {admitted:.0} admitted in {WINDOW:?}"
        );
    }
    let (faster, fewer) = (speed[1] / speed[0], calls[0] / calls[1]);
    println!("  {faster:.1}× the decisions, with 1/{fewer:.0} of the calls for each");
    if rate == AMPLE {
        println!(
            "  (targets 20×, {}; 1/50, {})",
            verdict(faster >= 20.0),
            verdict(fewer >= 50.0)
        );
    }
    Ok(())
}

async fn cost_of_each_algorithm(server: &Server) -> Result<()> {
    let mut table = Table::new();
    table.set_header(["Limit", "Decisions/s", "Server CPU each", "Bytes a key"]);
    for (algorithm, rate) in [
        (Algorithm::TokenBucket, "100/h"),
        (Algorithm::LeakyBucket, "1/min"),
        (Algorithm::Smooth, "1/min"),
        (Algorithm::FixedWindow, "100/h"),
        (Algorithm::SlidingWindow, "100/h"),
        (Algorithm::SlidingWindow, "10/s, 200/min, 8000/h"),
    ] {
        server.query::<()>(&["FLUSHALL"])?;
        let node = Node::new(server, None, rate, algorithm)?;
        let (before, mut speeds, mut decided) = (server.usage()?, Vec::new(), 0.0);
        for _ in 0..3 {
            let run = node.run(KEYS).await?;
            speeds.push(run.per_second);
            decided += run.decided;
        }
        let (after, keys) = (server.usage()?, server.query::<f64>(&["DBSIZE"])?);
        table.add_row([
            format!("{} {rate}", algorithm.as_str()),
            format!("{:.0}", median(speeds)),
            format!(
                "{:.1} µs",
                1e6 * (after.0 - before.0) / (decided - node.store.stats().remembered as f64)
            ),
            format!("{:.0}", (after.1 - before.1) / keys),
        ]);
    }
    println!("{table}");
    Ok(())
}

fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "MISSED" }
}

struct Node {
    store: RedisStore,
    limit: RateLimit,
}

struct Run {
    decided: f64,
    per_second: f64,
    calls_each: f64,
    admitted: f64,
}

impl Node {
    fn new(
        server: &Server,
        lease: Option<Duration>,
        rate: &str,
        algorithm: Algorithm,
    ) -> Result<Self> {
        let config = RedisConfig::new(&server.url).timeout(Duration::from_secs(600));
        let store = config.on_error(OnError::Reject).lease(lease).build()?;
        let config = RateLimitConfig::allowing(rate.parse()?).name("bench");
        let limit = config.algorithm(algorithm).store(&store).build()?;
        Ok(Self { store, limit })
    }

    async fn run(&self, keys: u32) -> Result<Run> {
        let (started, calls) = (Instant::now(), self.store.stats().calls);
        let task = |_| {
            let limit = self.limit.clone();
            async move {
                let (mut decided, mut admitted) = (0_u32, 0_u32);
                while started.elapsed() < WINDOW {
                    admitted += u32::from(limit.spend_now(fastrand::u32(..keys), 1).await.is_ok());
                    decided += 1;
                    // As a server's tasks do, so that replies are read meanwhile.
                    tokio::task::consume_budget().await;
                }
                (f64::from(decided), f64::from(admitted))
            }
        };
        let counts = (0..CONCURRENCY)
            .map(task)
            .collect::<JoinSet<_>>()
            .join_all()
            .await;
        let (decided, stats) = (
            counts.iter().map(|count| count.0).sum::<f64>(),
            self.store.stats(),
        );
        ensure!(
            stats.fallbacks == 0,
            "the store failed: {:?}",
            stats.last_error
        );
        Ok(Run {
            decided,
            per_second: decided / started.elapsed().as_secs_f64(),
            calls_each: (stats.calls - calls) as f64 / decided,
            admitted: counts.iter().map(|count| count.1).sum(),
        })
    }
}

struct Server {
    process: Child,
    port: String,
    url: String,
}

impl Server {
    async fn start() -> Result<Self> {
        let port = TcpListener::bind("127.0.0.1:0")?
            .local_addr()?
            .port()
            .to_string();
        let mut command = Command::new("redis-server");
        command
            .args(["--bind", "127.0.0.1", "--save", "", "--port", &port])
            .stdout(Stdio::null());
        let server = Self {
            process: command.spawn().context("redis-server must be on PATH")?,
            url: format!("redis://127.0.0.1:{port}"),
            port,
        };
        for _ in 0..100 {
            if let Ok(info) = server.query::<InfoDict>(&["INFO", "server"]) {
                ensure!(
                    info.get("process_id") == Some(server.process.id()),
                    "another server has the port"
                );
                return Ok(server);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        bail!("redis-server does not start")
    }

    fn query<T: FromRedisValue>(&self, words: &[&str]) -> Result<T> {
        let mut connection = redis::Client::open(self.url.as_str())?.get_connection()?;
        Ok(redis::cmd(words[0])
            .arg(&words[1..])
            .query(&mut connection)?)
    }

    /// The seconds of processor time and the bytes of memory that it has used.
    fn usage(&self) -> Result<(f64, f64)> {
        let info: InfoDict = self.query(&["INFO"])?;
        let number = |name| info.get::<f64>(name).context(name);
        Ok((
            number("used_cpu_sys")? + number("used_cpu_user")?,
            number("used_memory")?,
        ))
    }

    /// The calls a second that `redis-benchmark` reaches with [`COUNTER`], on as many keys.
    fn benchmark(&self) -> Result<f64> {
        let hash: String = self.query(&["SCRIPT", "LOAD", COUNTER])?;
        let output = Command::new("redis-benchmark")
            .args(["-h", "127.0.0.1", "-p", &self.port, "-n", "50000", "--csv"])
            .args(["-c", &CONCURRENCY.to_string(), "-r", &KEYS.to_string()])
            .args(["EVALSHA", &hash, "1", "counter:__rand_int__"])
            .stderr(Stdio::inherit())
            .output()?;
        ensure!(output.status.success(), "redis-benchmark failed");
        let output = String::from_utf8_lossy(&output.stdout);
        // Six columns of latency follow the rate.
        let rate = output.trim().rsplit(',').nth(6).context("no rate")?;
        Ok(rate.trim_matches('"').parse()?)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
