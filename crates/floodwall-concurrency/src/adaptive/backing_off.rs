//! How the limit begins, follows and ends a [`Backoff`].

use floodwall_core::Timestamp;

use super::backoff::{Backoff, Step};
use super::baseline::Baseline;
use super::samples::Estimate;
use super::target::FAR;
use super::window::Window;
use super::{AdaptiveLimit, CUT};

/// Replicas that have finished backing off hold latency at up to this multiple of the baseline.
const ORDINARY: f64 = 2.1;
/// This many answers in a row, each within this multiple of the baseline, end an outage.
const PROMPT_ANSWERS: u32 = 5;
const PROMPT: f64 = 1.7;

impl AdaptiveLimit {
    /// Begins a backoff with this window, or goes on with one.
    pub(super) fn back_off(&mut self, window: Estimate, in_flight: f64, now: Timestamp) {
        let mut backoff = self.take_backoff();
        if let Some(baseline) = &mut self.baseline {
            baseline.bound(window);
        }
        let step = backoff.step(window, in_flight, now);
        let ordinary = match self.operators_target() {
            Some(target) => FAR * target,
            None => ORDINARY * self.steering_baseline(),
        };
        let is_over = |target: &f64| window.latency * (1.0 + window.error) < target.max(ordinary);
        if let Some(target) = backoff
            .target
            .filter(is_over)
            .filter(|_| !window.misses_tail)
        {
            // The service may have lost capacity, so the usual throughput is not taken whole.
            let throughput = backoff.best_throughput.max(0.6 * backoff.usual_throughput);
            return self.resume(throughput * target, &backoff);
        }
        // What would be in flight if this were the service's own latency.
        let full = backoff.best_throughput * window.latency;
        match step {
            Step::Cut => self.limit = (CUT * in_flight).max(CUT * CUT * full).min(self.limit),
            Step::Hold => {}
            Step::Level(latency) => {
                self.baseline = Some(self.baseline_from_level(latency, &backoff));
                // Doubling back leaves time to see latency fall, in case the others were only slow.
                // Rough windows would take too long for that.
                self.resume((3.0 * latency.error).clamp(CUT, 1.0) * full, &backoff);
                (self.is_unsure, self.run) = (true, 2.0);
                return;
            }
        }
        self.backoff = Some(backoff);
    }

    /// The limit need not be full for this: callers who give up keep the number in flight down, while
    /// the work that they left behind piles up.
    pub(super) fn back_off_from_timeouts(&mut self, in_flight: f64) {
        let backoff = self.take_backoff();
        // A target this near the timeout may be what caused it.
        let target = backoff
            .target
            .filter(|target| *target < self.window.timeout() / 2.0);
        self.backoff = Some(Backoff {
            target,
            best_throughput: backoff.best_throughput.max(backoff.usual_throughput),
            last: None,
            prompt_answers: Some(0),
            ..backoff
        });
        self.limit = CUT * in_flight;
    }

    /// A limit that an outage has cut to almost nothing ends windows too slowly to come back in good
    /// time. So a few prompt answers in a row end the backoff.
    pub(super) fn watch_for_recovery(&mut self, success_time: Option<f64>, now: Timestamp) {
        let longest = PROMPT * self.baseline_seconds().unwrap_or(0.0);
        let is_prompt = success_time.is_some_and(|time| time < longest);
        let Some(backoff) = &mut self.backoff else {
            return;
        };
        backoff.prompt_answers = backoff
            .prompt_answers
            .map(|run| if is_prompt { run + 1 } else { 0 });
        if let (Some(PROMPT_ANSWERS), Some(target)) = (backoff.prompt_answers, backoff.target) {
            let backoff = self.take_backoff();
            self.resume(backoff.best_throughput * target, &backoff);
            self.recent.latency = Some(target);
            (self.window, self.next_tick) = (Window::new(now), now);
        }
    }

    /// The backoff that is under way, or a new one.
    fn take_backoff(&mut self) -> Backoff {
        self.backoff.take().unwrap_or_else(|| Backoff {
            target: self.target().filter(|_| self.has_trusted_target()),
            usual_throughput: self.recent.throughput(),
            ..Backoff::default()
        })
    }

    /// If the others have not backed off, the level is their target. Taken whole as a baseline, it
    /// would set this replica's target above theirs, and they would do the same in turn.
    fn baseline_from_level(&self, level: Estimate, backoff: &Backoff) -> Baseline {
        if self.recent.has_long_tail() {
            return Baseline::measured(level.scaled(1.0 + 2.0 * level.error));
        }
        let share = match (backoff.target, self.target_latency) {
            (Some(target), None) => 1.2 * self.steering_baseline() / target,
            _ => 1.0,
        };
        Baseline::measured(level.scaled(share.clamp(0.85, 1.0)))
    }

    fn resume(&mut self, limit: f64, backoff: &Backoff) {
        // If demand has not grown it was no surge, and a few slots can do no harm.
        let is_same_demand = self.demand.rate() < 1.5 * backoff.usual_throughput;
        let least = if is_same_demand { 2.0 } else { 0.0 };
        self.limit = self.limit.max(limit).max(least).min(self.max);
        (self.recent.in_flight, self.run) = (self.limit, 1.0);
    }
}
