//! The breaker and the throttle, on a manual clock.

mod control;
mod events;
mod opening;
mod probing;
mod throttle;

use std::time::Duration;

use floodwall_breaker::{Breaker, BreakerConfig};
use floodwall_core::{ManualClock, Report};

const SECOND: Duration = Duration::from_secs(1);

fn build(config: BreakerConfig) -> (Breaker, ManualClock) {
    let clock = ManualClock::new();
    (config.build_with_clock(&clock).unwrap(), clock)
}

fn calls(breaker: &Breaker, count: usize, report: impl Into<Report> + Copy) {
    (0..count).for_each(|_| breaker.try_acquire().unwrap().finish(report));
}
