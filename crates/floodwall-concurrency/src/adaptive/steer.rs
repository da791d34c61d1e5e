//! What the limit does with each window. Times are in seconds.

use floodwall_core::Timestamp;

use super::AdaptiveLimit;
use super::baseline::Baseline;
use super::samples::{Estimate, seconds};
use super::target::FAR;
use super::window::{FEWEST_SAMPLES, Window};

/// While the limit has room, a wait shorter than this is not worth holding anyone back for.
const HARMLESS_WAIT: f64 = 0.025;
/// Steps take no more than this share off the limit between two probes. If that has not brought
/// latency down, the baseline may be out of date, and more would only idle the service.
const LONGEST_DESCENT: f64 = 0.5;
/// A limit of less than one slot admits at least this share of arrivals, or it would stop learning.
const TRICKLE: f64 = 0.025;

impl AdaptiveLimit {
    /// Ends the window and moves the limit, if the window says enough.
    pub(super) fn review_window(&mut self, now: Timestamp) {
        let span = now.since(self.window.opens).as_secs_f64();
        let baseline = self.baseline_seconds().unwrap_or(0.0);
        let estimate = self.window.estimate(self.recent.spread, baseline);
        let old = self.limit;
        let latency = if self.window.is_timing_out(self.recent.timeout_share) {
            let timeout = self.window.timeout();
            self.demand.update(now);
            self.back_off_from_timeouts(self.in_flight(timeout, span));
            (self.window, self.stale_before) = (Window::new(now), now);
            timeout
        } else if let Some(window) = estimate.filter(|window| self.is_enough(window, span)) {
            self.demand.update(now);
            let in_flight = self.in_flight(window.latency, span);
            match self.backoff.is_some() {
                true => self.back_off(window, in_flight, now),
                false => self.steer(window, in_flight, span, now),
            }
            self.remember(window, in_flight, span, now);
            // After a large change, the requests that end first are not typical ones.
            let is_large = !(0.6..1.4).contains(&(self.limit / old));
            let disturbed = window.latency * (0.75 + self.recent.spread);
            self.window = Window::new(now + seconds(if is_large { disturbed } else { 0.0 }));
            window.latency
        } else {
            return;
        };
        let least = (TRICKLE * self.demand.rate() * latency).min(1.0);
        let most = old.max(self.most_under_ceiling());
        self.limit = self.limit.min(most).max(least).clamp(self.min, self.max);
        self.plan_probe(now);
    }

    fn steer(&mut self, window: Estimate, in_flight: f64, span: f64, now: Timestamp) {
        self.learn_baseline(window, span);
        let Some(target) = self.target() else {
            return;
        };
        let (is_full, is_overload) = (self.demand.fills_limit(), self.demand.is_overload(now));
        if self.demand.is_bursty(now) {
            if window.latency < 1.15 * self.baseline_seconds().unwrap_or(0.0) {
                self.grow(window, target, in_flight);
            }
        } else if is_overload && !self.has_trusted_target() {
            self.back_off(window, in_flight, now);
        } else if window.latency < target {
            if !is_full && !is_overload {
                self.calm_at = Some(now);
                self.leave_room(in_flight, window.at_most() < target);
            }
            self.grow(window, target, in_flight);
        } else if self.is_full_of_queue(window) || self.is_queueing(window, target) {
            let may_pass = self.recent.has_long_tail() && !is_overload;
            match self.is_far_above(window, target) && !may_pass {
                true => self.back_off(window, in_flight, now),
                false => self.shrink(window, target, in_flight),
            }
        }
    }

    fn learn_baseline(&mut self, window: Estimate, span: f64) {
        let Some(baseline) = &mut self.baseline else {
            self.baseline = Some(Baseline::first(window, span));
            return;
        };
        // While the number in flight grows, the quick requests among them end first.
        let (is_growing, old) = (self.run > 1.3, baseline.latency());
        baseline.bound(window.scaled(if is_growing { 1.5 } else { 1.0 }));
        self.is_unsure |= baseline.latency() < 0.8 * old;
        if !is_growing && !self.demand.touches_limit() {
            baseline.follow(window, span);
        }
    }

    /// Keeps the limit well over demand, so that a service which turns a little slower loses nothing.
    fn leave_room(&mut self, in_flight: f64, is_sure: bool) {
        let step = (1.5 * self.limit + 0.5).min(4.0);
        self.limit = self.limit.max(if is_sure {
            step.max(2.0 * in_flight)
        } else {
            step
        });
    }

    fn grow(&mut self, window: Estimate, target: f64, in_flight: f64) {
        if !self.demand.touches_limit() {
            self.run = 1.0;
            return;
        }
        let mut step = step(window, target);
        // While more in flight brings no more latency, the steps compound until they double.
        let no_queue = (1.15 * self.baseline_seconds().unwrap_or(0.0)).max(0.75 * target);
        if window.latency < no_queue && window.at_most() < target {
            step = step.max(self.run.min(2.0));
        } else if window.latency < no_queue && self.run > 1.25 {
            // No one window of a quiet replica is sure, but several in a row are.
            step = step.max(self.run.min(1.4));
        }
        self.run = self.run.max(1.0) * step;
        let most = match self.demand.fills_limit() {
            true => f64::MAX,
            false => self.limit.max(2.0 * in_flight + 4.0),
        };
        self.limit = (self.limit * step).min(most);
    }

    fn shrink(&mut self, window: Estimate, target: f64, in_flight: f64) {
        let step = step(window, target).max(LONGEST_DESCENT / self.run.min(1.0));
        self.run = self.run.min(1.0) * step;
        // Taking away slots that are not in use would change nothing.
        self.limit = self.limit.min(self.ceiling).min(1.25 * in_flight + 0.5) * step;
    }

    /// A first burst fills a new replica's limit too, but with a short wait.
    fn is_full_of_queue(&self, window: Estimate) -> bool {
        let is_long = window.latency > self.steering_baseline() + 2.0 * HARMLESS_WAIT;
        self.demand.fills_limit() && (is_long || self.has_trusted_target())
    }

    /// Whether latency over the target is a queue, though this replica's limit has room. It may be
    /// a service that has only become slower, and then holding requests back would do harm.
    fn is_queueing(&self, window: Estimate, target: f64) -> bool {
        let (least, before) = (window.at_least(), self.recent.latency.unwrap_or(0.0));
        // A step up in latency also rises for two windows, but then as many end as arrive. A new
        // replica may be what causes the queue, and cannot wait to see that.
        let is_no_step = self.slow.windows >= 2 || (before > target && self.demand.is_piling_up());
        let is_new = !self.has_trusted_target();
        // Rare slow requests make passing queues, and so does a first burst.
        let harmless = HARMLESS_WAIT * (1.0 + self.recent.spread + f64::from(is_new));
        let keeps_rising = (is_no_step || is_new)
            && least > before.max(FAR * target)
            && least > self.steering_baseline() + harmless;
        least > target
            && (keeps_rising || self.probes_show_queue() || self.operators_target().is_some())
    }

    /// In a narrow pool one slow request delays the next few, so a window of a few samples is not
    /// enough. Several such windows are.
    fn is_far_above(&self, window: Estimate, target: f64) -> bool {
        let far = self.far_above(target);
        let was_far = self.recent.latency > Some(far);
        let is_sure = window.at_least() > far && (was_far || self.window.samples.successes >= 8.0);
        is_sure || (window.latency > far && was_far && self.slow.windows >= 3)
    }

    /// The mean number in flight. A request always sees itself, so the last slot's use is reckoned
    /// from the rate and the `latency`.
    fn in_flight(&self, latency: f64, span: f64) -> f64 {
        let by_rate = (self.window.samples.successes + self.window.timeouts) / span * latency;
        let in_flight = self.window.in_flight() - 1.0 + by_rate.min(1.0);
        in_flight.min(self.limit).min(self.ceiling)
    }

    fn remember(&mut self, window: Estimate, in_flight: f64, span: f64, now: Timestamp) {
        let samples = &self.window.samples;
        self.recent.add_spread(samples.spread(), samples.successes);
        self.recent.add(window, in_flight);
        // In a surge, the timeouts say nothing about what is usual.
        if window.latency < 1.5 * self.baseline_seconds().unwrap_or(0.0)
            && !self.demand.is_overload(now)
            && self.backoff.is_none()
        {
            let ended = self.window.timeouts + samples.successes;
            let share = &mut self.recent.timeout_share;
            *share += (self.window.timeouts - ended * *share) / (ended + 100.0);
        }
        let is_slow = |baseline: f64| window.latency > baseline + baseline.max(HARMLESS_WAIT);
        self.slow
            .add(self.baseline_seconds().is_some_and(is_slow), span);
    }

    /// A ceiling is a share of this limit, so the limit must be able to follow demand past it, or
    /// slight pressure would freeze both. A share under a half does freeze them.
    fn most_under_ceiling(&self) -> f64 {
        let demand = self.demand.rate() * self.recent.latency.unwrap_or(0.0);
        match self.run > 1.2 {
            true => self.ceiling.max(demand.min(2.0 * self.ceiling)),
            false => self.ceiling,
        }
    }

    /// Whether a window that has been open for `span` can end. The longer it has taken, the less
    /// exact it has to be, and one that is clearly off the target need not be exact.
    fn is_enough(&self, window: &Estimate, span: f64) -> bool {
        let is_under = |target| window.at_most() < target;
        let is_off = |target| is_under(target) || window.at_least() > self.far_above(target);
        // A backoff compares windows, so it needs better ones.
        let (is_clear, fair_error, longest) = match &self.backoff {
            Some(backoff) => (backoff.target().is_some_and(is_under), 0.12, 2.0),
            // The first window should end before a queue has had time to form.
            None if self.recent.latency.is_none() => (window.error < 0.2, 0.15, 1.0),
            None => (self.target().is_some_and(is_off), 0.15, 1.0),
        };
        let is_exact = window.error < if span > 0.25 { fair_error } else { 0.06 };
        span >= window.latency
            && self.window.samples.successes >= FEWEST_SAMPLES
            && (span > 5.0 || (window.error < 0.4 && (is_clear || is_exact || span > longest)))
    }
}

/// What to multiply the limit by: at most 60% of the way to the target, and less on a rough window.
fn step(window: Estimate, target: f64) -> f64 {
    let gain = 0.6 * window.weight / (window.weight + 30.0);
    (gain * (1.0 - window.latency / target).max(-1.0)).exp()
}
