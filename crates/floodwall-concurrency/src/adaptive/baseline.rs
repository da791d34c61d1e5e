//! The service's latency when nothing queues inside it. Times are in seconds.
//!
//! A baseline that is too low costs a replica some of its share. One that is too high lets a queue
//! stand, and that queue then passes for the service's own latency. So any evidence lowers the
//! baseline, and only evidence that there was no queue raises it far.

use super::samples::Estimate;

/// The weight of an estimate that is good to 4%. Older evidence never counts for more.
const WELL_KNOWN: f64 = 625.0;
/// The variance of the service's drift from one probe to the next, as a share: 3% squared.
const DRIFT: f64 = 0.001;
/// How far probes that drained no queue can raise the baseline. They may have found a service with
/// no queue, but they look the same when the other replicas did not join them.
const UNPROVEN_RISE: f64 = 1.5;

#[derive(Clone, Debug)]
pub(super) struct Baseline {
    latency: f64,
    weight: f64,
    /// For how long it has followed latency, up to the time that it averages over.
    followed: f64,
    /// The last value that was surely measured with no queue.
    proven: f64,
    /// Latency during recent probes over latency before them, and the weight of that ratio.
    dip: f64,
    dip_weight: f64,
    /// What the last joint probe found, if that was well over the baseline.
    higher: Option<Estimate>,
}

/// What a probe found.
#[derive(Clone, Copy, Debug)]
pub(super) struct Finding {
    pub(super) during: Estimate,
    /// The most that latency during it is likely to have been.
    pub(super) at_most: f64,
    /// The latency before it.
    pub(super) before: f64,
    /// Whether it came at a time when replicas in an overload all probe.
    pub(super) is_routine: bool,
    pub(super) part: Part,
}

/// The part that a replica takes in a probe.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Part {
    /// It leaves its limit alone, and learns from those that cut theirs.
    Listens,
    /// It cuts its limit, but the others may not.
    Cuts,
    /// It cuts its limit when the others do, so the probe can raise the baseline.
    Joins,
    /// The same, when latency has only just risen. One such probe is enough.
    JoinsAtOnset,
}

impl Baseline {
    /// From the first window, which lasted for `span`. It may have a queue in it.
    pub(super) fn first(window: Estimate, span: f64) -> Self {
        Self {
            followed: span,
            ..Self::measured(window)
        }
    }

    /// From a time with no queue.
    pub(super) fn measured(estimate: Estimate) -> Self {
        Self {
            weight: estimate.weight.min(WELL_KNOWN),
            ..Self::known(estimate.latency)
        }
    }

    /// From a `latency` that was measured elsewhere.
    pub(super) fn known(latency: f64) -> Self {
        Self {
            latency,
            weight: WELL_KNOWN / 4.0,
            followed: f64::MAX,
            proven: latency,
            dip: 1.0,
            dip_weight: 0.0,
            higher: None,
        }
    }

    /// Takes `latency` as measured elsewhere, for other work than before.
    pub(super) fn rebase(&mut self, latency: f64) {
        (self.latency, self.proven, self.higher) = (latency, latency, None);
        self.weight = self.weight.min(WELL_KNOWN / 4.0);
    }

    #[inline]
    pub(super) fn latency(&self) -> f64 {
        self.latency
    }

    /// Whether it stands on more than the first moments after a start.
    pub(super) fn is_established(&self) -> bool {
        self.followed > 2.0
    }

    /// Whether probes lower latency, which means that there is a queue between them.
    pub(super) fn shows_queue(&self) -> bool {
        self.dip + 2.0 / self.dip_weight.sqrt() < 0.9
    }

    /// Takes in any window. The baseline is never above latency.
    pub(super) fn bound(&mut self, window: Estimate) {
        self.set(self.latency.min(window.at_most()));
    }

    /// Takes in a window of `span` in which nothing was held back. It follows slowly, since a rise
    /// may be the start of a queue.
    pub(super) fn follow(&mut self, window: Estimate, span: f64) {
        if self.shows_queue() {
            return;
        }
        self.followed = (self.followed + span).min((100.0 * self.latency).max(10.0));
        let gain = self.gain(window).min(span / self.followed);
        let most = self.latency * (1.5 + 2.0 * window.error);
        self.latency += gain * (window.latency.min(most) - self.latency);
        self.weight = (self.weight + window.weight).min(WELL_KNOWN);
        // Latency that stays ahead of it may be other replicas' target, which follows this one's.
        if !self.is_established() || window.latency < (1.1 + window.error) * self.latency {
            self.proven = self.latency;
        }
        self.set(self.latency.min(UNPROVEN_RISE * self.proven));
    }

    /// Takes in a probe. With `has_room`, the limit was not what held latency steady before it.
    pub(super) fn probed(&mut self, finding: Finding, has_room: bool) {
        let found = finding.during;
        self.note_dip(finding);
        if finding.at_most < 0.85 * self.latency {
            self.higher = None;
            return self.replace(found);
        }
        let has_dipped = found.latency < 0.9 * finding.before;
        match finding.part {
            Part::Joins | Part::JoinsAtOnset => self.joined(finding, has_room),
            Part::Cuts if has_dipped => self.blend(found),
            _ if finding.at_most < self.latency => self.blend(found),
            _ => {}
        }
    }

    fn joined(&mut self, finding: Finding, has_room: bool) {
        let found = finding.during;
        // A probe can fail because too few joined it, so it takes two to say that much has changed.
        let earlier = self.higher.take();
        self.higher = Some(found).filter(|found| found.latency > 1.25 * self.latency);
        let both = earlier
            .zip(self.higher)
            .map(|(earlier, found)| earlier.pooled_with(found));
        // With no dip and an ordinary latency, a leap would only take the others' shares.
        let has_dipped = found.latency < 0.85 * finding.before;
        let both = both.filter(|_| has_dipped || finding.before > 2.2 * self.latency);
        let alone = self
            .higher
            .filter(|_| has_room || finding.part == Part::JoinsAtOnset);
        match both
            .or(alone)
            .filter(|higher| higher.at_least() > self.latency)
        {
            Some(higher) => self.replace(higher),
            None => {
                self.weight = (self.weight.recip() + DRIFT).recip();
                let most = self.latency * (1.1 + 2.0 * found.error);
                self.blend(found.scaled((most / found.latency).min(1.0)));
            }
        }
        if has_room || (self.shows_queue() && has_dipped) {
            self.proven = self.latency;
        }
        self.set(self.latency.min(UNPROVEN_RISE * self.proven));
    }

    fn note_dip(&mut self, finding: Finding) {
        let is_news = finding.at_most < self.latency.min(finding.before);
        if finding.is_routine || is_news {
            let (found, kept) = (finding.during, if is_news { 0.0 } else { 0.8 });
            self.dip_weight = kept * self.dip_weight + found.weight;
            self.dip +=
                found.weight / self.dip_weight * (found.latency / finding.before - self.dip);
        }
    }

    /// Goes most of the way to `estimate`, since older evidence is out of date.
    fn replace(&mut self, estimate: Estimate) {
        self.weight = self.weight.min(estimate.weight / 4.0);
        self.blend(estimate);
    }

    fn blend(&mut self, estimate: Estimate) {
        self.set(self.latency + self.gain(estimate) * (estimate.latency - self.latency));
        self.weight = (self.weight + estimate.weight).min(WELL_KNOWN);
        self.followed = f64::MAX;
    }

    fn gain(&self, estimate: Estimate) -> f64 {
        estimate.weight / (estimate.weight + self.weight)
    }

    fn set(&mut self, latency: f64) {
        self.latency = latency;
        self.proven = self.proven.min(latency);
    }
}
