//! When the limit joins a [`Probe`], and what it learns from one.

use std::ops::Range;

use floodwall_core::Timestamp;

use super::baseline::Part;
use super::probe::Probe;
use super::samples::seconds;
use super::window::Window;
use super::{AdaptiveLimit, CUT};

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
