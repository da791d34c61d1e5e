//! What the limit does when latency is far too high or callers time out: it falls until latency is
//! ordinary again, or stops falling with it. Times are in seconds.
//!
//! This needs no clock. Replicas on one bottleneck all see the latency, so all of them back off, and
//! a latency that still stays level is the service's own.

use floodwall_core::Timestamp;

use super::samples::Estimate;

/// Latency has followed a cut if it is less than this share of what it was.
const FALLEN: f64 = 0.6;

#[derive(Clone, Debug, Default)]
pub(super) struct Backoff {
    /// The target when it began. With none, the baseline is in doubt and has to be measured anew.
    pub(super) target: Option<f64>,
    /// Answers a second before it began, and the most since.
    pub(super) usual_throughput: f64,
    pub(super) best_throughput: f64,
    pub(super) plateau: Plateau,
    pub(super) last: Option<Estimate>,
    pub(super) lowest: Option<Estimate>,
    /// While callers time out, how many answers in a row have been prompt.
    pub(super) prompt_answers: Option<u32>,
}

/// The windows since latency last fell.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Plateau {
    began: Timestamp,
    highest: f64,
    windows: u32,
}

/// What to do after a window.
pub(super) enum Step {
    Cut,
    Hold,
    /// Latency has stayed at this.
    Level(Estimate),
}

impl Backoff {
    pub(super) fn target(&self) -> Option<f64> {
        self.target
    }

    /// Whether the last answer after some timeouts was prompt.
    #[inline]
    pub(super) fn is_recovering(&self) -> bool {
        self.prompt_answers > Some(0) && self.target.is_some()
    }

    pub(super) fn step(&mut self, window: Estimate, in_flight: f64, now: Timestamp) -> Step {
        self.best_throughput = self.best_throughput.max(in_flight / window.latency);
        let last = self.last.replace(window);
        // The first window after an outage is of requests that sat through it.
        self.prompt_answers = self.prompt_answers.filter(|_| last.is_none());
        // The first window can be from before the service turned slower.
        if last.is_some()
            && self
                .lowest
                .is_none_or(|lowest| window.at_most() < lowest.at_most())
        {
            self.lowest = Some(window);
        }
        let has_fallen = window.latency * (1.0 + window.error) < FALLEN * self.plateau.highest;
        let Some(last) = last.filter(|_| !has_fallen) else {
            self.plateau = Plateau {
                began: now,
                highest: window.latency,
                windows: 0,
            };
            return Step::Cut;
        };
        self.plateau.highest = self.plateau.highest.max(window.latency);
        self.plateau.windows += 1;
        // One cut proves nothing, and nor does a moment: the others may not have made theirs yet.
        if self.plateau.windows < 2 {
            return Step::Cut;
        }
        let has_lasted = now.since(self.plateau.began).as_secs_f64()
            > (0.5 + 7.0 * window.latency).min(3.0 + 3.0 * window.latency);
        if !has_lasted || !window.is_level_with(last) {
            return Step::Hold;
        }
        let level = last.pooled_with(window);
        let lower = self
            .lowest
            .filter(|lowest| lowest.at_most() < level.latency);
        Step::Level(lower.unwrap_or(level))
    }
}
