//! Allocations for each decision, and the key table's memory.
//!
//! This is a program of its own because the counting allocator would slow a timed one.

use clap::Parser;
use floodwall::prelude::*;
use floodwall_benches::cases::rate::{quota, token};
use floodwall_benches::cases::{self, Case, Contender, Instrument};
use floodwall_benches::{Filter, Report, verdict};
use governor::RateLimiter;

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
}
