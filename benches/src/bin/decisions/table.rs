//! The key table's memory and its slowest insert, beside governor's.

use std::time::Instant;

use floodwall::rate::{Rate, RateLimit};
use floodwall_benches::{Results, median};
use governor::RateLimiter;

use crate::rate::{address, limit, quota, token};

const KIB: f64 = 1024.0;

pub(crate) fn run(results: &mut Results) {
    results.bound(
        "Memory, 640,000 keys of 24 bytes",
        "governor",
        (20.0, "MiB"),
        || memory(640_000, KIB * KIB),
    );
    results.bound(
        "Memory, 1,000 keys of 24 bytes",
        "governor",
        (256.0, "KiB"),
        || memory(1000, KIB),
    );
    results.bound(
        "Slowest insert up to 1,000,000 keys",
        "governor",
        (1.0, "ms"),
        slowest_inserts,
    );
}

/// The most heap that each limiter held on the way to this many keys.
fn memory(keys: u32, unit: f64) -> (f64, f64) {
    let ours = allocation_counter::measure(|| {
        let limit = RateLimit::new(Rate::per_hour(1));
        (0..keys).for_each(|key| assert!(limit.try_acquire_for(token(key)).is_ok()));
        assert_eq!(limit.stats().keys, keys as usize);
    });
    let peer = allocation_counter::measure(|| {
        let limiter = RateLimiter::keyed(quota(1));
        (0..keys).for_each(|key| assert!(limiter.check_key(&token(key)).is_ok()));
    });
    (ours.bytes_max as f64 / unit, peer.bytes_max as f64 / unit)
}

/// The median of five runs' slowest inserts, as the scheduler can stall any one run.
fn slowest_inserts() -> (f64, f64) {
    let run = |_| {
        let (ours, peer) = (limit(1), RateLimiter::keyed(quota(1)));
        (
            slowest(|key| ours.try_acquire_for(address(key)).is_ok()),
            slowest(|key| peer.check_key(&address(key)).is_ok()),
        )
    };
    let (ours, peer) = (0..5).map(run).unzip();
    (median(ours), median(peer))
}

fn slowest(insert: impl Fn(u32) -> bool) -> f64 {
    let milliseconds = |key| {
        let start = Instant::now();
        assert!(insert(key));
        start.elapsed().as_secs_f64() * 1000.0
    };
    (0..1_000_000).map(milliseconds).fold(0.0, f64::max)
}
