//! A short cut of the limit that all replicas make at once, to measure latency with no queue. Times
//! are in seconds.
//!
//! One replica cannot drain a queue that it shares. So probes start when the wall clock reaches a
//! multiple of their period. The period is a power of two that follows latency, which replicas on
//! one bottleneck all see. Two that round it differently still meet on the longer period.
//!
//! A replica that cannot wait for the next period probes at the next quarter, and all listen then.

use floodwall_core::Timestamp;

use super::baseline::{Finding, Part};
use super::samples::{CERTAIN, Samples, seconds};

/// A probe lasts this many latencies, and at least long enough to cover clocks that differ a little.
const LATENCIES: f64 = 3.5;
const SHORTEST: f64 = 0.125;
/// The period is at least this many times the length, which bounds what probes cost.
const RARITY: f64 = 16.0;
/// Requests that start in this first share of a probe still meet the queue.
const DRAINING: f64 = 0.35;

#[derive(Clone, Debug)]
pub(super) struct Probe {
    pub(super) starts: Timestamp,
    pub(super) samples_from: Timestamp,
    pub(super) ends: Timestamp,
    /// When its slow requests have ended too.
    pub(super) is_read: Timestamp,
    /// The quarter that it starts in, counted over two periods.
    pub(super) quarter: u64,
    pub(super) before: f64,
    samples: Samples,
    /// Once it has started.
    pub(super) part: Option<Part>,
    pub(super) limit: Option<f64>,
}

/// A moment by the replica's own clock and by the wall clock.
#[derive(Clone, Copy, Debug)]
pub(super) struct WallClock {
    pub(super) now: Timestamp,
    pub(super) utc: Timestamp,
}

impl Probe {
    /// The first probe after `now`, for a service with this `latency` and `spread`.
    pub(super) fn next(latency: f64, spread: f64, now: Timestamp, wall: WallClock) -> Self {
        let length = (LATENCIES * latency).clamp(SHORTEST, 1e6);
        let quarter_nanos = ((RARITY * length * 1e9) as u64).next_power_of_two() / 4;
        let utc = (wall.utc + now.since(wall.now)).as_nanos();
        let wait = quarter_nanos - utc % quarter_nanos;
        let starts = Timestamp::from_nanos(now.as_nanos().saturating_add(wait));
        let ends = starts + seconds(length);
        let until_next = 0.9 * quarter_nanos as f64 / 1e9 - length;
        Self {
            starts,
            samples_from: starts + seconds(DRAINING * length),
            ends,
            is_read: ends + seconds((latency * (2.0 + 4.0 * spread)).min(until_next)),
            quarter: (utc / quarter_nanos + 1) % 8,
            before: latency,
            samples: Samples::default(),
            part: None,
            limit: None,
        }
    }

    /// The limit that it imposes at `now`, if any.
    pub(super) fn limit_at(&self, now: Timestamp) -> Option<f64> {
        self.limit.filter(|_| now < self.ends)
    }

    /// When it next starts, ends or is read.
    pub(super) fn next_edge(&self, now: Timestamp) -> Timestamp {
        let mut edges = [self.starts, self.ends].into_iter();
        edges.find(|edge| *edge > now).unwrap_or(self.is_read)
    }

    /// Takes in a success, if it started while the queue was drained.
    #[inline]
    pub(super) fn sample(&mut self, started: Timestamp, time: f64) {
        if (self.samples_from..self.ends).contains(&started) {
            self.samples.add(time);
        }
    }

    /// A queue adds to the mean and not to the variance. So the spread is wider in a probe, and a
    /// sample that happens to hold only quick requests is no surer for it.
    pub(super) fn finding(&self, usual_spread: f64) -> Option<Finding> {
        let during = self.samples.estimate((2.0 * usual_spread).max(0.2))?;
        let deviation = self.before * (usual_spread / self.samples.successes).sqrt();
        Some(Finding {
            during,
            at_most: during.at_most().max(during.latency + CERTAIN * deviation),
            before: self.before,
            is_routine: self.quarter.is_multiple_of(4),
            part: self.part?,
        })
    }
}
