//! A rate is the same once it is written and read again, and any algorithm can enforce it.

#![no_main]

use std::time::Duration;

use floodwall_core::ManualClock;
use floodwall_rate::Algorithm::{FixedWindow, LeakyBucket, SlidingWindow, Smooth, TokenBucket};
use floodwall_rate::{Allowance, RateLimitConfig};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(allowance) = text.parse::<Allowance>() else {
        return;
    };
    assert_eq!(allowance.to_string().parse(), Ok(allowance.clone()));
    let Allowance::Rates(rates) = &allowance else {
        return;
    };
    let admits = rates.iter().all(|rate| rate.count() > 0);
    for algorithm in [TokenBucket, LeakyBucket, FixedWindow, SlidingWindow, Smooth] {
        let clock = ManualClock::new();
        let config = RateLimitConfig::allowing(allowance.clone()).algorithm(algorithm);
        let Ok(limit) = config.build_with_clock(&clock) else {
            continue;
        };
        assert_eq!(limit.try_acquire().is_ok(), admits, "{algorithm:?}");
        for pause in [0, 1, 1 << 30, 1 << 56] {
            clock.advance(Duration::from_nanos(pause));
            if let Some(wait) = limit.try_acquire().err().and_then(|why| why.retry_after()) {
                clock.advance(wait);
                assert!(limit.try_acquire().is_ok(), "{algorithm:?} after {wait:?}");
            }
        }
    }
});
