//! What the limit does with each window's reading.

use super::window::Reading;
use super::{AdaptiveLimit, HEADROOM, PROBE_RARELY, PROBE_SOON, Phase};

impl AdaptiveLimit {
    pub(super) fn step(&mut self, reading: Reading) {
        if let Phase::Probing {
            before,
            limit,
            deep,
        } = self.phase
        {
            return self.judge_probe(before, limit, deep, reading);
        }
        if !self.window.binds() {
            return match self.is_losing(0.1) {
                true => self.probe(reading),
                false => self.follow(reading),
            };
        }
        self.until_probe = self.until_probe.saturating_sub(1);
        match self.baseline {
            Some(baseline) => self.steer(baseline, reading),
            None => self.probe(reading),
        }
    }

    /// Lets the baseline follow latency: slowly upward, since a rise may be the start of a queue.
    fn follow(&mut self, reading: Reading) {
        self.phase = Phase::Steady;
        // Scattered busy moments must not add up to a probe.
        self.until_probe = (self.until_probe + 1).min(self.probe_interval);
        let baseline = self.baseline.get_or_insert(reading.latency);
        if reading.at_most() < *baseline {
            *baseline = reading.at_most();
        } else if reading.latency < *baseline || !self.window.held_any_back() {
            *baseline += 0.1 * (reading.latency.min(3.0 * *baseline) - *baseline);
        }
    }

    fn steer(&mut self, mut baseline: f64, reading: Reading) {
        let no_queue = reading.latency < 1.2 * baseline;
        baseline = baseline.min(reading.at_most());
        if let Phase::Easing(before) = self.phase
            && reading.in_flight < 0.7 * before.in_flight
            && queued_share(before, reading) < 0.3
            && is_surely_not_all_queue(before, reading)
        {
            baseline = reading.latency;
        }
        self.baseline = Some(baseline);

        let in_force = self.limit.min(self.ceiling);
        let target = target(in_force, baseline, reading);
        if target < 0.6 * in_force || (self.until_probe == 0 && !no_queue) {
            self.probe(reading);
        } else if no_queue {
            self.limit = match self.phase {
                Phase::Growing => 2.0 * self.limit,
                _ => target.max(self.limit),
            };
            self.phase = Phase::Growing;
        } else if target < in_force {
            self.limit = (in_force + target) / 2.0;
            if !matches!(self.phase, Phase::Easing(_)) {
                self.phase = Phase::Easing(reading);
            }
        } else {
            self.limit = self.limit.max((in_force + target) / 2.0);
            self.phase = Phase::Steady;
        }
    }

    fn probe(&mut self, before: Reading) {
        // Halving slots that are not in use would show nothing.
        let limit = self.limit.min(self.ceiling).min(1.25 * before.in_flight);
        let deep = matches!(self.phase, Phase::Probing { .. });
        self.phase = Phase::Probing {
            before,
            limit,
            deep,
        };
        self.limit = (limit.round() / 2.0).floor();
    }

    fn judge_probe(&mut self, before: Reading, limit_before: f64, deep: bool, reading: Reading) {
        let tolerance = (2.5 * reading.error).clamp(0.16, 0.3);
        let expected = |baseline: &f64| (reading.latency / baseline).ln().abs() < tolerance;
        let confirmed = self.baseline.filter(expected);
        let can_halve = self.limit.round() > self.min && self.window.binds();
        let was_all_queue = can_halve && queued_share(before, reading) >= 0.75;
        // Noise can make a good baseline look like queue, but hardly three times running.
        self.doubts = if was_all_queue { self.doubts + 1 } else { 0 };
        if was_all_queue && (confirmed.is_none() || self.doubts >= 3) {
            self.doubts = 0;
            return self.probe(reading);
        }
        let found = match deep && queued_share(before, reading) < 0.3 {
            true => before.pooled_with(reading),
            false => reading.latency,
        };
        let baseline = confirmed.map_or(found, |old| (old + found) / 2.0);
        self.probe_interval = match confirmed {
            Some(_) if was_all_queue => self.probe_interval,
            Some(_) => (2 * self.probe_interval).min(PROBE_RARELY),
            None => PROBE_SOON,
        };
        self.until_probe = self.probe_interval;
        self.baseline = Some(baseline);
        self.phase = Phase::Steady;
        self.limit = target(limit_before, baseline, before)
            .max(target(self.limit, baseline, reading))
            .min(2.0 * limit_before);
    }
}

/// The share of `limit` that was really at work, plus headroom. Only whole slots were in use.
fn target(limit: f64, baseline: f64, reading: Reading) -> f64 {
    HEADROOM * limit.round() * (baseline / reading.latency).min(1.0) + 0.5
}

/// Whether latency stayed further above what a queue would have given than noise can explain.
fn is_surely_not_all_queue(before: Reading, after: Reading) -> bool {
    let if_queue = before.latency * after.in_flight / before.in_flight;
    (after.latency / if_queue).ln() > 3.0 * before.error.hypot(after.error)
}

/// How much of a cut in concurrency came back as lower latency: 1 if it was all queue, 0 if none.
fn queued_share(before: Reading, after: Reading) -> f64 {
    (before.latency / after.latency).ln() / (before.in_flight / after.in_flight).ln().max(0.2)
}
