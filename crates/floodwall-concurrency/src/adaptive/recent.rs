//! What the last few windows have shown. Times are in seconds.

use super::samples::{Estimate, LONG_TAIL};

/// The weight of an estimate that is good to 7%.
const MEMORY: f64 = 200.0;

#[derive(Clone, Debug)]
pub(super) struct Recent {
    pub(super) latency: Option<f64>,
    /// The mean number in flight.
    pub(super) in_flight: f64,
    /// The variance of latency over its squared mean.
    pub(super) spread: f64,
    /// The share of requests that time out while the others are prompt.
    pub(super) timeout_share: f64,
}

/// The latest windows in a row whose latency was well over the baseline.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct SlowSpell {
    pub(super) windows: u32,
    seconds: f64,
}

impl SlowSpell {
    pub(super) fn add(&mut self, is_slow: bool, span: f64) {
        *self = match is_slow {
            true => Self {
                windows: self.windows.saturating_add(1),
                seconds: self.seconds + span,
            },
            false => Self::default(),
        };
    }

    /// Whether it is more than a passing queue or a run of slow requests.
    pub(super) fn has_lasted(&self) -> bool {
        self.windows >= 3 && self.seconds > 1.0
    }
}

impl Recent {
    pub(super) fn new() -> Self {
        Self {
            latency: None,
            in_flight: 0.0,
            spread: 0.3,
            timeout_share: 0.0,
        }
    }

    /// Latency is averaged while it only wavers, and jumps when it has surely changed.
    pub(super) fn add(&mut self, window: Estimate, in_flight: f64) {
        let is_near = |old: &f64| (window.at_least()..window.at_most()).contains(old);
        let gain = window.weight / (window.weight + MEMORY);
        let averaged = |old: f64| old + gain * (window.latency - old);
        self.latency = Some(
            self.latency
                .filter(is_near)
                .map_or(window.latency, averaged),
        );
        self.in_flight = self.in_flight.midpoint(in_flight);
    }

    /// Takes in the spread of some `samples`. It takes many to meet the rare slow requests.
    pub(super) fn add_spread(&mut self, spread: f64, samples: f64) {
        let step = (samples / 1000.0).min(0.3) * (spread - self.spread);
        // One stall is not a long tail.
        self.spread += step.min(self.spread.max(0.3));
    }

    /// Whether rare, very slow requests make passing queues, and make most windows look too quick.
    pub(super) fn has_long_tail(&self) -> bool {
        self.spread > LONG_TAIL
    }

    /// Answers a second.
    pub(super) fn throughput(&self) -> f64 {
        self.latency.map_or(0.0, |latency| self.in_flight / latency)
    }
}
