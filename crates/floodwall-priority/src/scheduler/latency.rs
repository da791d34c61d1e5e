//! What a caller with a deadline can expect.

use std::time::Duration;

use floodwall_core::Timestamp;

/// The quickest answer is remembered for one to two of these periods.
const PERIOD: Duration = Duration::from_secs(10);
/// Fewer answers than this say too little to refuse anyone on.
const ENOUGH: u32 = 3;
/// One in this many hopeless requests is started all the same, if a slot is free. It may be for a
/// quick method that has not been called lately, and there is no other way to learn that.
const TRIAL_INTERVAL: u32 = 16;

#[derive(Debug, Default)]
pub(super) struct Latency {
    answers: u32,
    mean_nanos: u64,
    /// The quickest answers of this period and the last.
    quickest: [Option<Duration>; 2],
    period_ends: Timestamp,
    hopeless: u32,
}

impl Latency {
    #[inline]
    pub(super) fn record(&mut self, latency: Duration, now: Timestamp) {
        self.age(now);
        let nanos = u64::try_from(latency.as_nanos()).unwrap_or(u64::MAX);
        self.answers = (self.answers + 1).min(32);
        let weight = u64::from(self.answers);
        self.mean_nanos = self.mean_nanos - self.mean_nanos / weight + nanos / weight;
        self.quickest[0] = Some(self.quickest[0].map_or(latency, |known| known.min(latency)));
    }

    #[inline]
    pub(super) fn age(&mut self, now: Timestamp) {
        if now >= self.period_ends {
            let last = self.quickest[0].filter(|_| now < self.period_ends + PERIOD);
            self.quickest = [None, last];
            self.period_ends = now + PERIOD;
        }
    }

    pub(super) fn mean(&self) -> Option<Duration> {
        (self.answers > 0).then(|| Duration::from_nanos(self.mean_nanos))
    }

    /// Whether to refuse a caller who will wait for `timeout`, although a slot is free.
    pub(super) fn rules_out(&mut self, timeout: Duration) -> bool {
        let quickest = self.quickest.into_iter().flatten().min();
        if self.answers < ENOUGH || quickest.is_none_or(|quickest| timeout >= quickest) {
            return timeout.is_zero();
        }
        self.hopeless = (self.hopeless + 1) % TRIAL_INTERVAL;
        self.hopeless != 0 || timeout.is_zero()
    }
}
