//! How long answers take: what a caller with a deadline can expect, and what is a long poll.

use std::time::Duration;

use floodwall_core::Timestamp;

use crate::routes::LONG_POLL;

/// The quickest answer is remembered for one to two of these periods.
const PERIOD: Duration = Duration::from_secs(10);
/// How many answers the mean follows.
const MEMORY: u32 = 32;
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
    /// How many answers have been prompt, and how many long. They fade at each `fades_at`.
    prompt: u64,
    long: u64,
    fades_at: Timestamp,
}

impl Latency {
    #[inline]
    pub(super) fn record(&mut self, latency: Duration, now: Timestamp) {
        self.age(now);
        let nanos = u64::try_from(latency.as_nanos()).unwrap_or(u64::MAX);
        let mean = |weight: u64| self.mean_nanos - self.mean_nanos / weight + nanos / weight;
        // Dividing by the constant is far quicker.
        self.mean_nanos = match self.answers < MEMORY {
            true => mean(u64::from(self.answers) + 1),
            false => mean(MEMORY.into()),
        };
        self.answers = (self.answers + 1).min(MEMORY);
        self.prompt += 1;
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

    pub(super) fn fade_counts(&mut self, now: Timestamp) {
        if now >= self.fades_at {
            (self.prompt, self.long) = (self.prompt * 3 / 4, self.long * 3 / 4);
            self.fades_at = now + PERIOD;
        }
    }

    /// Whether an overdue request has waited for an event. If most take as long, that is no long
    /// poll but the service's own latency.
    pub(super) fn is_long_poll(&mut self, latency: Duration) -> bool {
        self.long += u64::from(latency >= LONG_POLL);
        latency >= LONG_POLL && self.prompt > self.long
    }

    /// Other routes count from now on, whose latency is this many `seconds` if that is known.
    pub(super) fn rebase(&mut self, seconds: f64) {
        if seconds > 0.0 {
            self.mean_nanos = (seconds * 1e9) as u64;
        }
        (self.prompt, self.long) = (0, 0);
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
