//! Time and memory for each key, rule, waiter and cached response, at one size and at ten times that.
//!
//! A job whose cost is linear shows 1×, and one that is quadratic 10×. Times include the counting
//! allocator, at both sizes alike.

use std::convert::Infallible;
use std::future::ready;
use std::pin::Pin;
use std::time::{Duration, Instant};

use axum::body::Body;
use clap::Parser;
use floodwall::core::{Outcome, Permit};
use floodwall::prelude::*;
use floodwall_benches::cases::rate::{address, limit};
use floodwall_benches::cases::serve;
use floodwall_benches::{Filter, Report, median, verdict};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use http::{Request, Response};
use http_body_util::BodyExt;
use tokio::runtime::Handle;
use tower::{Layer, service_fn};

const RUNS: usize = 5;
const HOUR: Duration = Duration::from_secs(3600);
/// The larger size no longer fits the processor's caches.
const MOST_TIME: f64 = 3.0;
/// A table that doubles can be half empty.
const MOST_MEMORY: f64 = 2.0;

type Job = fn(u32);

const JOBS: [(&str, u32, Job); 8] = [
    ("Keys of a rate limit", 100_000, rate_keys),
    ("Keys with work in flight", 10_000, keys_in_flight),
    ("Circuits of a breaker", 10_000, circuits),
    ("Rules, loaded", 1000, rules),
    ("Waiters for a rate limit", 10_000, rate_waiters),
    ("Waiters for a concurrency limit", 10_000, slot_waiters),
    ("Waiters for admission", 10_000, admission_waiters),
    ("Cached responses", 10_000, cached_responses),
];

#[derive(Parser)]
struct Args {
    #[command(flatten)]
    filter: Filter,
}

fn rate_keys(keys: u32) {
    let limit = limit(2);
    for key in (0..keys).chain(0..keys) {
        assert!(limit.try_acquire_for(address(key)).is_ok());
    }
    assert_eq!(limit.stats().keys, keys as usize);
}

fn keys_in_flight(keys: u32) {
    let limit = ConcurrencyLimit::new(1);
    let take = |key| limit.try_acquire_for(address(key)).unwrap();
    let _held: Vec<_> = (0..keys).map(take).collect();
    assert_eq!(limit.stats().keys, keys as usize);
}

fn circuits(keys: u32) {
    let breaker = BreakerConfig::default().max_keys(keys as usize);
    let breaker = breaker.build().unwrap();
    for key in (0..keys).chain(0..keys) {
        let permit = breaker.try_acquire_for(address(key)).unwrap();
        permit.finish(Outcome::Success);
    }
    assert_eq!(breaker.stats().closed, keys as usize);
}

fn rules(rules: u32) {
    let rule = |n| format!("[limit.r{n}]\nwhen.path = '/things{n}/{{id}}'\nrate = '10/s'\n");
    let policy = format!("version = 1\n{}", (0..rules).map(rule).collect::<String>());
    let guard = Guard::from_toml(&policy).unwrap();
    assert_eq!(guard.stats().limits.len(), rules as usize);
}

/// Starts the waiters, and then has every other one give up.
fn line_up<F: Future>(waiters: u32, wait: impl Fn(u32) -> F) -> Vec<Pin<Box<F>>> {
    let start = |number| {
        let mut waiter = Box::pin(wait(number));
        assert!(waiter.as_mut().now_or_never().is_none());
        waiter
    };
    let line: Vec<_> = (0..waiters).map(start).collect();
    line.into_iter().step_by(2).collect()
}

/// Passes the one slot down the line.
fn pass_down<F>(held: Permit, line: Vec<Pin<Box<F>>>)
where
    F: Future<Output = Result<Permit, Rejection>>,
{
    let turns = FuturesUnordered::from_iter(line).for_each(|turn| async { drop(turn.unwrap()) });
    drop(held);
    Handle::current().block_on(turns);
}

fn rate_waiters(waiters: u32) {
    let limit = RateLimit::new(Rate::per_minute(1));
    assert!(limit.try_acquire().is_ok());
    let _first = line_up(waiters, |_| limit.acquire());
    // These take the turns that were given up.
    let _second = line_up(waiters / 2, |_| limit.acquire());
}

fn slot_waiters(waiters: u32) {
    let limit = ConcurrencyLimitConfig::new(1).queue(waiters as usize);
    let limit = limit.build().unwrap();
    let held = limit.try_acquire().unwrap();
    pass_down(held, line_up(waiters, |_| limit.acquire()));
}

fn admission_waiters(waiters: u32) {
    let admission = AdmissionConfig::default().limit(1).queue(waiters as usize);
    let admission = admission.max_wait(HOUR).build().unwrap();
    let held = admission.try_acquire().unwrap();
    pass_down(held, line_up(waiters, |key| admission.acquire_for(key)));
}

/// Records a response for each URI, and then answers each from the cache.
fn cached_responses(responses: u32) {
    let tier = Tier::new("pages", 3).reads([Reads::Cache]);
    let degrade = DegradeConfig::new().tier(tier).cache_size(1 << 30);
    let degrade = degrade.build().unwrap();
    let page = |_| ready(Ok::<_, Infallible>(Response::new(Body::from("a page"))));
    let service = degrade.for_server().layer(service_fn(page));
    let fetch = |number| {
        let request = Request::get(format!("/pages/{number}")).body(Body::empty());
        let body = serve(&service, request.unwrap()).into_body().collect();
        assert_eq!(body.now_or_never().unwrap().unwrap().to_bytes(), "a page");
    };
    (0..responses).for_each(fetch);
    degrade.set_keep(2, None).unwrap();
    (0..responses).for_each(fetch);
    assert_eq!(degrade.stats().cache.hits, u64::from(responses));
}

/// The nanoseconds and the most bytes that one run takes for each item.
fn cost(job: Job, size: u32) -> [f64; 2] {
    let start = Instant::now();
    let memory = allocation_counter::measure(|| job(size));
    [start.elapsed().as_nanos() as f64, memory.bytes_max as f64].map(|all| all / f64::from(size))
}

fn main() {
    let Args { filter } = Args::parse();
    // Waiters need its timers.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    let _inside = runtime.enter();

    let mut report = Report::new([
        "Growth",
        "Sizes",
        "Time for each",
        "Memory for each",
        "Result",
    ]);
    for (name, size, job) in JOBS.into_iter().filter(|job| filter.starts(job.0)) {
        let runs = [(); RUNS].map(|()| [cost(job, size), cost(job, 10 * size)]);
        let [time, memory] = [0, 1].map(|measure| {
            [0, 1].map(|large| median(runs.iter().map(|run| run[large][measure]).collect()))
        });
        let ratio = |[small, large]: [f64; 2]| large / small;
        let cell = |pair: [f64; 2], unit| {
            format!(
                "{:.0} and {:.0} {unit}: {:.1}×",
                pair[0],
                pair[1],
                ratio(pair)
            )
        };
        report.row([
            name.into(),
            format!("{size} and {}", 10 * size),
            cell(time, "ns"),
            cell(memory, "bytes"),
            verdict(ratio(time) <= MOST_TIME && ratio(memory) <= MOST_MEMORY),
        ]);
    }
    println!("{report}");
}
