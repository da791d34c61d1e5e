//! Turns the latencies of some requests into a mean and its uncertainty. Times are in seconds.

use std::time::Duration;

/// How many standard errors make a difference certain enough to act on.
pub(super) const CERTAIN: f64 = 2.5;
/// A spread above this comes from rare, very slow requests.
pub(super) const LONG_TAIL: f64 = 2.0;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Samples {
    pub(super) successes: f64,
    success_time: f64,
    success_time_squared: f64,
}

/// What some [`Samples`] say about latency.
#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    /// The mean time of a success.
    pub(super) latency: f64,
    /// The standard error of `latency`, as a share of it.
    pub(super) error: f64,
    /// The part of `error` that shows in the samples themselves.
    own_error: f64,
    /// Whether the service has rare, very slow requests, and the samples hold none of them.
    pub(super) misses_tail: bool,
    /// How much it counts for in a weighted mean. That goes by the usual spread, or samples that
    /// hold a slow request would count for less.
    pub(super) weight: f64,
}

impl Samples {
    /// Only successes count. How long a failure takes says little about a queue.
    #[inline]
    pub(super) fn add(&mut self, time: f64) {
        self.successes += 1.0;
        self.success_time += time;
        self.success_time_squared += time * time;
    }

    pub(super) fn mean_success(&self) -> Option<f64> {
        (self.successes > 0.0).then(|| self.success_time / self.successes)
    }

    /// The variance of latency over its squared mean.
    pub(super) fn spread(&self) -> f64 {
        let squared_mean = self.success_time.powi(2) / self.successes;
        (self.success_time_squared / squared_mean - 1.0).max(0.0)
    }

    /// Few samples can miss the rare slow requests, so the spread is at least `usual_spread`.
    pub(super) fn estimate(&self, usual_spread: f64) -> Option<Estimate> {
        let error = |spread: f64| (spread / self.successes).sqrt();
        (self.successes > 0.0).then(|| Estimate {
            latency: (self.success_time / self.successes).max(1e-9),
            error: error(self.spread().max(usual_spread)).max(0.02),
            own_error: error(self.spread()),
            misses_tail: usual_spread > LONG_TAIL
                && error(usual_spread) > 0.1
                && self.spread() < usual_spread / 5.0,
            weight: error(usual_spread).max(0.02).powi(-2),
        })
    }
}

impl Estimate {
    /// The most that the true latency is likely to be.
    pub(super) fn at_most(&self) -> f64 {
        match self.misses_tail {
            true => f64::INFINITY,
            false => self.latency / (1.0 - CERTAIN * self.error).max(0.0),
        }
    }

    /// The least that it is likely to be. A few slow requests among quick ones prove nothing.
    pub(super) fn at_least(&self) -> f64 {
        let share = (1.0 + CERTAIN * self.error).recip();
        self.latency * share.min(1.0 - CERTAIN * self.own_error)
    }

    /// Whether the two differ by little more than chance would make them.
    pub(super) fn is_level_with(&self, other: Self) -> bool {
        (self.latency / other.latency).ln().abs() < 0.1 + self.error.hypot(other.error)
    }

    /// The same, as if every request had taken `factor` times as long.
    pub(super) fn scaled(self, factor: f64) -> Self {
        Self {
            latency: factor * self.latency,
            ..self
        }
    }

    /// Two estimates of the same thing as one.
    pub(super) fn pooled_with(self, other: Self) -> Self {
        let weight = self.weight + other.weight;
        let pool = |a: f64, b: f64| (self.weight * a).hypot(other.weight * b) / weight;
        Self {
            latency: (self.weight * self.latency + other.weight * other.latency) / weight,
            error: pool(self.error, other.error),
            own_error: pool(self.own_error, other.own_error),
            misses_tail: self.misses_tail && other.misses_tail,
            weight,
        }
    }
}

pub(super) fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
}
