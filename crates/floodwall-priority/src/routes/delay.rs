//! How much longer a route takes than it does with no queue. Times are in seconds.

use floodwall_core::Timestamp;

use super::cohorts::Cohorts;
use super::moments::Moments;

/// How many samples each mean remembers.
const RECENT: f64 = 400.0;
const DRAINED: f64 = 200.0;
/// The baseline remembers at least this many, and those of this many seconds.
const BASELINE: (f64, f64) = (300.0, 20.0);
/// A baseline of fewer samples goes on learning during an overload.
const FEW: f64 = 30.0;
/// No limit holds latency at this multiple of the baseline.
const FAR_SLOWER: f64 = 2.2;
/// A route that has been slower for this long with no overload has a new baseline.
const SETTLES_AFTER: f64 = 10.0;

#[derive(Debug, Default)]
pub(super) struct Delay {
    cohorts: Cohorts,
    baseline: Moments,
    recent: Moments,
    recent_at: Timestamp,
    /// The requests of the present probe, and of earlier ones.
    probing: Moments,
    drained: Moments,
    /// How many probes in a row have agreed.
    probes: u32,
    /// The delay at the bottleneck while the baseline was measured, which it may have taken in.
    doubt: f64,
    /// The most of that delay that the requests now ending can have met.
    exposure: f64,
    /// The mean of that delay over the requests in `recent`.
    met: f64,
    /// The mean of the last few dozen answers.
    running: f64,
    /// How many samples in a row have been far over the baseline.
    streak: f64,
    /// The timeouts since the last cohort was read.
    timeouts: f64,
    /// Since when it has been slower than its baseline, with no overload to explain that.
    slower_since: Option<Timestamp>,
}

/// What the service as a whole is doing.
#[derive(Clone, Copy, Debug)]
pub(super) struct Climate {
    pub(super) is_contended: bool,
    /// The delay at the bottleneck, if a route shows one.
    pub(super) queue_delay: Option<f64>,
}

/// The delay that a route has gained, and its standard error.
#[derive(Clone, Copy, Debug)]
pub(super) struct Added {
    pub(super) mean: f64,
    pub(super) error: f64,
}

impl Delay {
    #[inline]
    pub(super) fn start(&mut self, now: Timestamp) {
        self.cohorts.start(now);
    }

    #[inline]
    pub(super) fn succeeded(&mut self, started: Timestamp, time: f64, is_in_probe: bool) {
        self.cohorts.end(started, Some(time));
        self.running += (time - self.running) / 32.0;
        if is_in_probe {
            self.probing.add(time, 1.0);
        }
    }

    /// Returns whether it has timed out. How long any other failure takes says little about a queue.
    pub(super) fn failed(&mut self, started: Timestamp, time: f64, is_abandoned: bool) -> bool {
        let spread = if is_abandoned {
            0.0
        } else {
            3.0 * self.variance().sqrt()
        };
        let is_timeout = self.baseline().is_some_and(|usual| time > usual + spread);
        self.cohorts.end(started, is_timeout.then_some(time));
        self.timeouts += f64::from(u8::from(is_timeout));
        is_timeout
    }

    /// A request has ended with nothing to say about the route.
    pub(super) fn withdraw(&mut self, started: Timestamp) {
        self.cohorts.end(started, None);
    }

    pub(super) fn baseline(&self) -> Option<f64> {
        (!self.baseline.is_empty()).then(|| self.baseline.mean())
    }

    #[inline]
    pub(super) fn usual_wait(&self) -> f64 {
        self.baseline()
            .map_or(0.0, |usual| (self.running - usual).max(0.0))
    }

    pub(super) fn met(&self) -> f64 {
        self.met
    }

    pub(super) fn doubt(&self) -> f64 {
        self.doubt
    }

    pub(super) fn least_latency(&self, now: Timestamp) -> f64 {
        self.cohorts.least_latency(now)
    }

    pub(super) fn variance(&self) -> f64 {
        self.baseline.variance()
    }

    pub(super) fn latency(&self) -> Option<f64> {
        (!self.recent.is_empty()).then(|| self.recent.mean())
    }

    /// Whether it has been measured lately.
    pub(super) fn is_fresh(&self, now: Timestamp) -> bool {
        now.since(self.recent_at).as_secs_f64() < 2.0 + 5.0 * self.recent.mean()
    }

    /// One slow request among quick ones proves nothing, so the recent variance counts too, unless
    /// request after request has been slow.
    pub(super) fn added(&self) -> Option<Added> {
        let variance = match self.streak >= 3.0 {
            true => self.variance(),
            false => self.variance().max(self.recent.variance()),
        };
        Some(Added {
            mean: self.latency()? - self.baseline()?,
            error: self.recent.error_beside(self.baseline, variance),
        })
    }

    /// Takes in the requests that have ended. `rate` is how many usually start in a second.
    pub(super) fn review(&mut self, climate: Climate, rate: f64, elapsed: f64, now: Timestamp) {
        let patience = self.baseline().map(|_| self.longest_usual());
        let kept = patience.map_or(1.0, |time| time / (time + elapsed));
        let delay = climate.queue_delay.filter(|_| climate.is_contended);
        self.exposure = (kept * self.exposure).max(delay.unwrap_or(0.0));
        let Some(cohort) = self.cohorts.read(patience, now) else {
            return;
        };
        self.add_recent(cohort);
        self.recent_at = now;
        self.met += (delay.unwrap_or(0.0) - self.met) * cohort.count / self.recent.count;
        let added = self.added();
        let is_slower = added.is_some_and(|added| added.mean > 3.0 * added.error);
        // How long callers wait before they give up is no baseline.
        let is_timing_out = std::mem::take(&mut self.timeouts) > 0.25 * cohort.count;
        let is_unexplained = is_slower && !climate.is_contended && !is_timing_out;
        self.slower_since = self.slower_since.or(Some(now)).filter(|_| is_unexplained);
        let slower_for = self
            .slower_since
            .map_or(0.0, |since| now.since(since).as_secs_f64());
        let wanted = match (climate.is_contended, climate.queue_delay) {
            (false, _) => f64::INFINITY,
            (true, None) => BASELINE.0,
            (true, Some(_)) => FEW,
        };
        let doubt = self.exposure;
        // Samples that met less of a queue push out those that met more.
        let is_cleaner = doubt < 0.7 * self.doubt && self.doubt > 0.05 * self.baseline.mean();
        if added.is_some_and(|added| added.mean < -4.0 * added.error) {
            (self.baseline, self.doubt) = (self.recent, self.doubt.min(doubt));
        } else if slower_for > SETTLES_AFTER.max(5.0 * self.recent.mean()) {
            (self.baseline, self.drained, self.streak) = (self.recent, Moments::default(), 0.0);
        } else if !is_slower && !is_timing_out && (is_cleaner || self.baseline.count < wanted) {
            let memory = match is_cleaner {
                true => self.baseline.count - cohort.count.min(self.baseline.count / 2.0),
                false => BASELINE.0.max(BASELINE.1 * rate),
            };
            self.baseline.merge(cohort, memory);
            self.doubt += (doubt - self.doubt) * cohort.count / self.baseline.count;
        }
    }

    /// Takes in a probe that ended `ago`, once its slow requests have ended too. If this replica has
    /// not cut its limit, nobody may have, and the probe can only lower the baseline.
    pub(super) fn read_probe(&mut self, ago: f64, has_cut: bool) {
        if self.probing.is_empty() || self.baseline.is_empty() || ago < self.longest_usual() {
            return;
        }
        let probe = std::mem::take(&mut self.probing);
        let variance = self.variance().max(probe.variance());
        let rise = |old: Moments, new: Moments| {
            (new.mean() - old.mean()) / new.error_beside(old, variance)
        };
        if !has_cut && rise(self.baseline, probe) > -3.0 {
            return;
        }
        if self.drained.is_empty() || rise(self.drained, probe).abs() > 4.0 {
            (self.drained, self.probes) = (Moments::default(), 0);
        }
        self.drained.merge(probe, DRAINED);
        self.probes = self.probes.saturating_add(1);
        let rise = rise(self.baseline, self.drained);
        if self.drained.count < 5.0 {
            return;
        }
        // A probe that too few replicas joined leaves part of the queue, so it takes much to rise.
        let has_risen = rise > 3.0 && self.drained.mean() > FAR_SLOWER * self.baseline.mean();
        let is_surer = rise < 1.0 && self.drained.count > self.baseline.count;
        if rise < -3.0 || (self.probes >= 2 && (has_risen || is_surer)) {
            self.baseline = self.drained;
        }
        let taken_in = (self.baseline.mean() - self.drained.mean()).max(0.0);
        self.doubt = self.doubt.min(taken_in);
    }

    /// Drops what a probe has left unread. It would lack the slow requests.
    pub(super) fn forget_probe(&mut self) {
        self.probing = Moments::default();
    }

    /// The recent mean is averaged while latency only wavers, and jumps when it has surely changed.
    fn add_recent(&mut self, cohort: Moments) {
        let far = self.baseline.mean() + 3.0 * self.variance().sqrt();
        let was_far = self.streak > 0.0;
        self.streak = match cohort.mean() > far && self.baseline.count >= 8.0 {
            true => self.streak + cohort.count.min(2.0),
            false => 0.0,
        };
        let error = cohort.error_beside(self.recent, self.variance());
        let memory = match (cohort.mean() - self.recent.mean()).abs() > 3.5 * error {
            true if was_far && self.streak > 0.0 => 2.0,
            true => 0.0,
            false => RECENT,
        };
        self.recent.merge(cohort, memory);
    }

    /// Nearly all requests end within this time.
    fn longest_usual(&self) -> f64 {
        2.0 * self.baseline.mean().max(self.recent.mean()) + 2.0 * self.variance().sqrt()
    }
}
