//! Gathers what requests do between two changes of the limit. Times are in seconds.

use floodwall_core::Timestamp;

use super::samples::{Estimate, Samples};

pub(super) const FEWEST_SAMPLES: f64 = 3.0;

#[derive(Clone, Debug, Default)]
pub(super) struct Window {
    /// It can be in the future, to leave out what a large change of the limit disturbs.
    pub(super) opens: Timestamp,
    pub(super) samples: Samples,
    /// Requests that failed or were given up after longer than is normal.
    pub(super) timeouts: f64,
    timeout_time: f64,
    /// The sum of how many were in flight as each success or timeout started.
    in_flight: f64,
}

impl Window {
    pub(super) fn new(opens: Timestamp) -> Self {
        Self {
            opens,
            ..Self::default()
        }
    }

    #[inline]
    pub(super) fn succeeded(&mut self, time: f64, in_flight: usize) {
        self.samples.add(time);
        self.in_flight += in_flight as f64;
    }

    pub(super) fn timed_out(&mut self, time: f64, in_flight: usize) {
        // On a quiet replica, a few answers can be left over from long before the trouble.
        if self.timeouts == 0.0 && self.samples.successes < FEWEST_SAMPLES {
            *self = Self::new(self.opens);
        }
        self.timeouts += 1.0;
        self.timeout_time += time;
        self.in_flight += in_flight as f64;
    }

    /// How many were in flight as a typical request started, itself included.
    pub(super) fn in_flight(&self) -> f64 {
        (self.in_flight / (self.samples.successes + self.timeouts).max(1.0)).max(1.0)
    }

    /// How long a typical timeout took.
    pub(super) fn timeout(&self) -> f64 {
        self.timeout_time / self.timeouts.max(1.0)
    }

    /// If the successes are slow enough to have been in the same queue, the time lost to timeouts
    /// counts too. The queue is longer than those who got through it show.
    pub(super) fn estimate(&self, usual_spread: f64, baseline: f64) -> Option<Estimate> {
        let successes = self.samples.estimate(usual_spread)?;
        let is_queue = successes.latency > (1.5 * baseline).max(self.timeout() / 4.0);
        let lost = self.timeout_time / (successes.latency * self.samples.successes);
        Some(successes.scaled(if is_queue { 1.0 + lost } else { 1.0 }))
    }

    /// Whether most requests time out, and the rest nearly do. If a fair share are prompt, the
    /// timeouts come from something other than a queue. Where a `usual_share` do, it takes more.
    pub(super) fn is_timing_out(&self, usual_share: f64) -> bool {
        let mean = self.samples.mean_success();
        self.timeouts > self.samples.successes
            && self.timeouts
                >= (self.in_flight() / 4.0).clamp(FEWEST_SAMPLES + 30.0 * usual_share, 50.0)
            && (self.timeouts > 10.0 * self.samples.successes || mean > Some(self.timeout() / 4.0))
    }
}
