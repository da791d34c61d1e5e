//! The last cohort of sessions that an overloaded rank serves.
//!
//! Each time it falls, journeys that were under way are lost. It therefore moves slowly, and the queue
//! takes up chance and probes. Waits are counted as shares of the longest that is allowed.

use std::time::Duration;

use floodwall_core::Timestamp;

/// A `max_wait` beyond this does not make the usual wait longer.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
const STEPS_IN_A_WAIT: f64 = 50.0;
/// The wait that it steers to.
const USUAL_WAIT: f64 = 0.27;
const NEARLY_EMPTY: f64 = 0.05;
const NEARLY_FULL: f64 = 0.9;
const PROPORTIONAL_GAIN: f64 = 0.4;
const INTEGRAL_GAIN: f64 = 0.05;

#[derive(Debug)]
pub(super) struct Cutoff {
    /// The logarithm of the share of the cohorts that is served at the usual wait.
    level: f64,
    /// The number of cohorts that is served at the present wait.
    cohorts: f64,
    steered: Timestamp,
}

impl Cutoff {
    pub(super) fn new(now: Timestamp) -> Self {
        Self {
            level: 0.0,
            cohorts: 256.0,
            steered: now,
        }
    }

    pub(super) fn is_needed(waited: Duration, max_wait: Duration) -> bool {
        waited.div_duration_f64(max_wait.min(LONGEST_WAIT)) > USUAL_WAIT
    }

    pub(super) fn is_open(&self) -> bool {
        self.cohorts > 256.0
    }

    pub(super) fn excludes(&self, draw: u8) -> bool {
        f64::from(draw) >= self.cohorts
    }

    pub(super) fn steer(&mut self, waited: Duration, max_wait: Duration, now: Timestamp) {
        let share = |time: Duration| time.div_duration_f64(max_wait.min(LONGEST_WAIT));
        let (elapsed, wait) = (share(now.since(self.steered)), share(waited).min(1.0));
        if elapsed * STEPS_IN_A_WAIT < 1.0 {
            return;
        }
        let error = wait - USUAL_WAIT;
        // Near either end of the queue, demand or capacity has changed, and the cutoff must follow faster.
        let urgency = 3.0 * (wait - NEARLY_FULL).max(0.0) - (NEARLY_EMPTY - wait).max(0.0);
        self.level =
            (self.level - elapsed * (INTEGRAL_GAIN * error + urgency)).clamp(-256_f64.ln(), 0.0);
        self.cohorts = 256.0 * (self.level - PROPORTIONAL_GAIN * error).exp();
        self.steered = now;
    }
}
