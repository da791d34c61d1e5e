//! How long a decision takes, in turns with a peer, on one thread and on two.

use std::time::Instant;

use clap::Parser;
use floodwall_benches::cases::rate::{address, limit, quota};
use floodwall_benches::cases::{self, Case, Contender, Instrument};
use floodwall_benches::{Filter, Report, interleave, median, verdict};
use governor::RateLimiter;

#[derive(Parser)]
struct Args {
    #[command(flatten)]
    filter: Filter,
}

struct Stopwatch {
    filter: Filter,
    report: Report<7>,
}

impl Instrument for Stopwatch {
    fn measure<A: Contender, B: Contender>(&mut self, case: Case, set_up: impl FnOnce() -> (A, B)) {
        if !self.filter.starts(case.name) {
            return;
        }
        let (ours, peer) = set_up();
        let [one, two] = [1, 2].map(|threads| {
            interleave(
                threads,
                |thread| ours.caller(thread),
                |thread| peer.caller(thread),
            )
        });
        self.report.row([
            case.name.into(),
            format!("{:.0} ns", one.ours),
            format!("{:.0} ns ({})", one.peer, case.peer),
            case.target.ratio(one),
            case.target.to_string(),
            case.target.is_met(one).map(verdict).unwrap_or_default(),
            format!("{:.0} and {:.0} ns", two.ours, two.peer),
        ]);
    }
}

impl Stopwatch {
    /// The median of five runs' slowest inserts, as the scheduler can stall any one run.
    fn slowest_insert(&mut self) {
        let name = "Slowest insert up to 1,000,000 keys";
        if !self.filter.starts(name) {
            return;
        }
        let run = |_| {
            let (ours, peer) = (limit(1), RateLimiter::keyed(quota(1)));
            (
                slowest(|key| ours.try_acquire_for(address(key)).is_ok()),
                slowest(|key| peer.check_key(&address(key)).is_ok()),
            )
        };
        let (ours, peer) = (0..5).map(run).unzip();
        let (ours, peer) = (median(ours), median(peer));
        self.report.row([
            name.into(),
            format!("{ours:.2} ms"),
            format!("{peer:.2} ms (governor)"),
            String::new(),
            "under 1 ms".into(),
            verdict(ours < 1.0),
            String::new(),
        ]);
    }
}

fn slowest(insert: impl Fn(u32) -> bool) -> f64 {
    let milliseconds = |key| {
        let start = Instant::now();
        assert!(insert(key));
        start.elapsed().as_secs_f64() * 1000.0
    };
    (0..1_000_000).map(milliseconds).fold(0.0, f64::max)
}

fn main() {
    let mut stopwatch = Stopwatch {
        filter: Args::parse().filter,
        report: Report::new([
            "Case",
            "floodwall",
            "Peer",
            "Ratio",
            "Target",
            "Result",
            "On two threads",
        ]),
    };
    cases::run(&mut stopwatch);
    stopwatch.slowest_insert();
    println!("{}", stopwatch.report);
}
