//! Allocations for each decision, and the memory of keys and of waiting requests.
//!
//! This is a program of its own because the counting allocator would slow a timed one.

use std::task::{Context, Waker};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use clap::Parser;
use floodwall::prelude::*;
use floodwall_benches::cases::rate::{quota, token};
use floodwall_benches::cases::{self, Case, Contender, Instrument};
use floodwall_benches::{Filter, Report, verdict};
use futures_util::FutureExt;
use governor::RateLimiter;
use http::Request;
use tower::{Layer, Service};

const CALLS: u32 = 10_000;
const KIB: f64 = 1024.0;

#[derive(Parser)]
struct Args {
    #[command(flatten)]
    filter: Filter,
}

struct Allocations {
    filter: Filter,
    report: Report<3>,
}

impl Instrument for Allocations {
    fn measure<A: Contender, B: Contender>(&mut self, case: Case, set_up: impl FnOnce() -> (A, B)) {
        if self.filter.starts(case.name) {
            let (ours, peer) = set_up();
            let (ours, peer) = (allocations(&ours), allocations(&peer));
            self.report.row([
                case.name.into(),
                format!("{ours:.1}"),
                format!("{peer:.1} ({})", case.peer),
            ]);
        }
    }
}

fn allocations(contender: &impl Contender) -> f64 {
    let mut call = contender.caller(0);
    call();
    let counted = allocation_counter::measure(|| (0..CALLS).for_each(|_| call()));
    counted.count_total as f64 / f64::from(CALLS)
}

/// The most heap that each limiter held on the way to this many keys, in KiB.
fn memory(keys: u32) -> (f64, f64) {
    let ours = allocation_counter::measure(|| {
        let limit = RateLimit::new(Rate::per_hour(1));
        (0..keys).for_each(|key| assert!(limit.try_acquire_for(token(key)).is_ok()));
        assert_eq!(limit.stats().keys, keys as usize);
    });
    let peer = allocation_counter::measure(|| {
        let limiter = RateLimiter::keyed(quota(1));
        (0..keys).for_each(|key| assert!(limiter.check_key(&token(key)).is_ok()));
    });
    (ours.bytes_max as f64 / KIB, peer.bytes_max as f64 / KIB)
}

/// The bytes that each of many requests holds while it waits in `layer`, with its future.
fn waiter<L>(layer: L) -> f64
where
    L: Layer<Router>,
    L::Service: Service<Request<Body>> + Clone,
{
    let service = layer.layer(Router::new());
    let start = |_| {
        let mut service = service.clone();
        let ready = service.poll_ready(&mut Context::from_waker(Waker::noop()));
        assert!(ready.is_ready());
        let mut answer = Box::pin(service.call(Request::new(Body::empty())));
        let waits = answer.as_mut().now_or_never().is_none();
        waits.then_some(answer)
    };
    assert!(start(0).is_none(), "the first request takes the quota");
    let mut waiters = Vec::with_capacity(CALLS as usize);
    let held = allocation_counter::measure(|| waiters.extend((0..CALLS).filter_map(start)));
    assert_eq!(waiters.len(), CALLS as usize);
    held.bytes_current as f64 / f64::from(CALLS)
}

fn waiters() -> Report<4> {
    const MOST: f64 = 1500.0;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    let _inside = runtime.enter();
    let limit = RateLimitConfig::new(Rate::per_second(1)).max_wait(Duration::from_secs(86_400));
    let policy = "version = 1\nlimit.all = { rate = '1/s', max_wait = '24h' }";
    let mut report = Report::new([
        "A request that waits for quota",
        "Memory",
        "Target",
        "Result",
    ]);
    for (name, bytes) in [
        (
            "in a plain layer",
            waiter(limit.build().unwrap().for_server()),
        ),
        (
            "in Guard",
            waiter(Guard::from_toml(policy).unwrap().for_server()),
        ),
    ] {
        report.row([
            name.into(),
            format!("{bytes:.0} bytes"),
            format!("{MOST} bytes"),
            verdict(bytes <= MOST),
        ]);
    }
    report
}

fn main() {
    let mut allocations = Allocations {
        filter: Args::parse().filter,
        report: Report::new([
            "Allocations, with building the request",
            "floodwall",
            "Peer",
        ]),
    };
    cases::run(&mut allocations);
    println!("{}", allocations.report);

    let mut report = Report::new(["Memory", "floodwall", "governor", "Target", "Result"]);
    for (keys, most) in [(1, 4.0), (1000, 256.0), (640_000, 20.0 * KIB)] {
        let (ours, peer) = memory(keys);
        let [ours_text, peer, target] = [ours, peer, most].map(|size| format!("{size:.1} KiB"));
        report.row([
            format!("{keys} key{} of 24 bytes", if keys == 1 { "" } else { "s" }),
            ours_text,
            peer,
            target,
            verdict(ours <= most),
        ]);
    }
    println!("{report}");
    println!("{}", waiters());
}
