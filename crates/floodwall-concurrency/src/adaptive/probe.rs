//! A short cut of the limit that all replicas make at once, to measure latency with no queue. Times
//! are in seconds.
//!
//! One replica cannot drain a queue that it shares. So probes start when the wall clock reaches a
//! multiple of their period. The period is a power of two that follows latency, which replicas on
//! one bottleneck all see. Two that round it differently still meet on the longer period.
//!
//! A replica that cannot wait for the next period probes at the next quarter, and all listen then.

use std::ops::Range;

use floodwall_core::Timestamp;

use super::baseline::{Finding, Part};
use super::samples::{CERTAIN, Samples};
use super::window::Window;
use super::{AdaptiveLimit, CUT, seconds};

/// A probe lasts this many latencies, and at least long enough to cover clocks that differ a little.
const LATENCIES: f64 = 3.5;
const SHORTEST: f64 = 0.125;
/// The period is at least this many times the length, which bounds what probes cost.
const RARITY: f64 = 16.0;
/// Requests that start in this first share of a probe still meet the queue.
const DRAINING: f64 = 0.35;

#[derive(Clone, Debug)]
pub(super) struct Probe {
    starts: Timestamp,
    samples_from: Timestamp,
    ends: Timestamp,
    /// When its slow requests have ended too.
    is_read: Timestamp,
    /// The quarter that it starts in, counted over two periods.
    quarter: u64,
    before: f64,
    samples: Samples,
    /// Once it has started.
    part: Option<Part>,
    limit: Option<f64>,
}

/// A moment by the replica's own clock and by the wall clock.
#[derive(Clone, Copy, Debug)]
pub(super) struct WallClock {
    pub(super) now: Timestamp,
    pub(super) utc: Timestamp,
}

impl AdaptiveLimit {
    /// While a probe is under way, the times at which a request that starts should meet no queue,
    /// and whether this replica cuts its own limit for it.
    #[doc(hidden)]
    pub fn drained_times(&self) -> Option<(Range<Timestamp>, bool)> {
        let probe = self.probe.as_ref()?;
        let is_routine = probe.part.is_some() && probe.quarter.is_multiple_of(4);
        let has_cut = probe.limit.is_some();
        (has_cut || is_routine).then_some((probe.samples_from..probe.ends, has_cut))
    }

    /// Plans the next probe afresh, unless one is under way. A backoff leaves nothing to probe.
    pub(super) fn plan_probe(&mut self, now: Timestamp) {
        if self.backoff.is_some() {
            self.probe = None;
        } else if self.probe.as_ref().is_none_or(|probe| probe.part.is_none()) {
            let next = |latency| Probe::next(latency, self.recent.spread, now, self.wall_clock);
            self.probe = self.recent.latency.map(next);
        }
    }

    /// Starts or reads the probe, if it is time.
    pub(super) fn advance_probe(&mut self, now: Timestamp) {
        let Some(mut probe) = self.probe.take() else {
            return;
        };
        if probe.part.is_none() && now >= probe.starts {
            self.start_probe(&mut probe, now);
        }
        if now < probe.is_read {
            self.probe = Some(probe);
            return;
        }
        if let Some((finding, baseline)) = probe
            .finding(self.recent.spread)
            .zip(self.baseline.as_mut())
        {
            let old = baseline.latency();
            // A slot or two are often full by chance.
            let is_chance = self.limit < 3.0 && self.demand.admitted_share() > 0.7;
            baseline.probed(finding, is_chance || !self.demand.fills_limit());
            let is_unchecked = self.is_unsure && finding.part == Part::Listens;
            self.is_unsure = is_unchecked || baseline.latency() < 0.8 * old;
        }
        self.plan_probe(now);
    }

    fn start_probe(&mut self, probe: &mut Probe, now: Timestamp) {
        let has_no_queue = probe.before < 1.15 * self.baseline_seconds().unwrap_or(0.0);
        let is_held_down = has_no_queue && self.limit >= self.ceiling.min(self.max);
        // After a quiet spell, the time for it may be long past.
        let may_be_queue = now < probe.ends
            && (self.demand.is_overload(now) || self.slow.has_lasted())
            && !self.demand.is_bursty(now)
            && !is_held_down
            && self.operators_target().is_none();
        let part = match probe.quarter {
            _ if !may_be_queue => Part::Listens,
            0 => Part::Joins,
            _ if self.is_onset(now) => Part::JoinsAtOnset,
            4 => Part::Cuts,
            _ if self.is_unsure => Part::Cuts,
            _ => Part::Listens,
        };
        probe.part = Some(part);
        if part == Part::Listens {
            return;
        }
        // Below one slot requests are refused instead of delayed, so that must have begun already.
        let least = if self.demand.is_refused() { 0.0 } else { 1.0 };
        let in_flight = self.recent.in_flight.min(self.limit).min(self.ceiling);
        probe.limit = Some((CUT * in_flight).max(least));
        let refilled = probe.ends + seconds(1.5 * probe.before);
        (self.window, self.run) = (Window::new(refilled), 1.0);
    }

    /// Whether an overload has only just begun. It may be a service that has turned slower, and all
    /// replicas ask that at the same time, so they need not wait for the routine probe.
    fn is_onset(&self, now: Timestamp) -> bool {
        let latency = self.recent.latency.unwrap_or(0.0);
        let lasts = seconds((30.0 * latency).max(1.0));
        self.calm_at.is_some_and(|calm| now < calm + lasts)
            && self.demand.is_overload(now)
            && self.target().is_some_and(|target| 1.1 * latency > target)
            && !self.probes_show_queue()
    }
}

impl Probe {
    /// The first probe after `now`, for a service with this `latency` and `spread`.
    fn next(latency: f64, spread: f64, now: Timestamp, wall: WallClock) -> Self {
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
    fn finding(&self, usual_spread: f64) -> Option<Finding> {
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
