//! Gathers requests until they say something about latency. Times are in seconds.

use floodwall_core::Timestamp;

/// What one window found.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    /// The time that requests spent in flight, for each one that succeeded.
    pub(super) latency: f64,
    /// How many were in flight when a typical one started.
    pub(super) in_flight: f64,
    /// The standard error of `latency`, as a share of it.
    pub(super) error: f64,
}

impl Reading {
    /// The latency by two readings of the same thing, in which the more exact counts for more.
    pub(super) fn pooled_with(self, other: Self) -> f64 {
        let [mine, theirs] = [self, other].map(|reading| reading.error.max(0.01).powi(-2));
        (mine * self.latency + theirs * other.latency) / (mine + theirs)
    }

    /// Whether it may have missed the rare slow requests, or met far more than its share.
    pub(super) fn is_rough(&self) -> bool {
        self.error > 0.15
    }

    /// The most that the true latency is likely to be.
    pub(super) fn at_most(&self) -> f64 {
        match self.is_rough() {
            true => f64::MAX,
            false => self.latency * (1.0 + 2.5 * self.error),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Window {
    pub(super) opened: Timestamp,
    pub(super) successes: f64,
    /// Requests that failed or were given up after longer than is normal.
    pub(super) lost: f64,
    success_time: f64,
    success_time_squared: f64,
    wasted_time: f64,
    lost_in_flight: f64,
    in_flight: f64,
    arrived: u64,
    held_back: u64,
    refused: u64,
}

impl Window {
    pub(super) fn new(opened: Timestamp) -> Self {
        Self {
            opened,
            ..Self::default()
        }
    }

    pub(super) fn arrived(&mut self, found_slot: bool) {
        self.arrived += 1;
        self.held_back += u64::from(!found_slot);
    }

    pub(super) fn refused(&mut self) {
        self.refused += 1;
    }

    pub(super) fn succeeded(&mut self, time: f64, in_flight: usize) {
        self.successes += 1.0;
        self.success_time += time;
        self.success_time_squared += time * time;
        self.in_flight += in_flight as f64;
    }

    /// Only a failure's time counts, so an instant error changes nothing.
    pub(super) fn failed(&mut self, time: f64, in_flight: usize, normal: f64) {
        self.wasted_time += time;
        if time > normal {
            self.lost += 1.0;
            self.lost_in_flight += in_flight as f64;
        }
    }

    /// How many were in flight when a typical lost request started.
    pub(super) fn lost_among(&self) -> f64 {
        self.lost_in_flight / self.lost.max(1.0)
    }

    /// Whether the successes, if any, took more than `normal` too. If they were prompt, the losses
    /// come from something other than a queue.
    pub(super) fn all_are_slow(&self, normal: f64) -> bool {
        self.success_time >= normal * self.successes
    }

    /// Whether the limit, rather than demand, set how much was in flight.
    pub(super) fn binds(&self) -> bool {
        4 * self.held_back > self.arrived || 200 * self.refused > self.arrived
    }

    pub(super) fn arrival_rate(&self, span: f64) -> f64 {
        self.arrived as f64 / span
    }

    pub(super) fn held_any_back(&self) -> bool {
        self.held_back > 0
    }

    /// The variance of latency over its squared mean.
    pub(super) fn spread(&self) -> f64 {
        let squared_mean = self.success_time.powi(2) / self.successes;
        (self.success_time_squared / squared_mean - 1.0).max(0.0)
    }

    /// A short window can miss the rare slow requests, so the spread is at least `usual_spread`.
    pub(super) fn reading(&self, usual_spread: f64) -> Option<Reading> {
        (self.successes > 0.0).then(|| Reading {
            latency: ((self.success_time + self.wasted_time) / self.successes).max(1e-9),
            in_flight: (self.in_flight / self.successes).max(1.0),
            error: (self.spread().max(usual_spread) / self.successes).sqrt(),
        })
    }
}
