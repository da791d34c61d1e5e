//! Carries the limit over when the work that it counts changes.

use floodwall_core::Timestamp;

use super::baseline::Baseline;
use super::window::Window;
use super::{AdaptiveLimit, INITIAL_LIMIT};

/// The work that a limit counts from now on. Times are in seconds.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    /// The share of what is in flight that still counts.
    pub kept_share: f64,
    /// The slots that newly counted work needs.
    pub added_slots: f64,
    /// How much of the work has been seen in flight with no queue.
    pub usual_slots: f64,
    /// Whether it has shown a queue. If not, the limit has no reason to be narrow.
    pub is_in_trouble: bool,
    /// Its latency with no queue, if that is known.
    pub baseline: Option<f64>,
    /// Its latency of late.
    pub latency: f64,
    /// The variance of its latency over the squared mean.
    pub spread: f64,
}

impl AdaptiveLimit {
    /// Has a new limit start from what was seen of the `workload` while there was none.
    #[doc(hidden)]
    pub fn start_from(&mut self, workload: Workload, now: Timestamp) {
        self.limit = self.limit.max(2.0 * workload.usual_slots);
        self.baseline = workload.baseline.map(Baseline::known);
        self.recent.latency = workload.baseline;
        self.rebase(workload, now);
    }

    /// Goes on with another `workload`. What was learnt of the old one would pass for a queue, or
    /// hide one.
    #[doc(hidden)]
    pub fn rebase(&mut self, workload: Workload, now: Timestamp) {
        let limit = self.limit * workload.kept_share + workload.added_slots;
        let least = (1.3 * workload.usual_slots).max(match workload.is_in_trouble {
            true => self.limit.min(1.0),
            false => INITIAL_LIMIT,
        });
        self.limit = limit.max(least).clamp(self.min, self.max);
        if let Some(latency) = workload.baseline {
            self.baseline.iter_mut().for_each(|it| it.rebase(latency));
            self.recent.latency = self.recent.latency.map(|_| workload.latency);
            self.recent.spread = workload.spread;
        }
        (self.recent.in_flight, self.in_force, self.run) = (self.limit, self.limit, 1.0);
        (self.backoff, self.probe, self.is_unsure) = (None, None, true);
        (self.window, self.next_tick) = (Window::new(now), now);
    }
}
