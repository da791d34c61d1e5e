//! A circuit's states, as a plain state machine that is handed the time.
//!
//! Each change of state starts a new epoch. A call carries the epoch in which it was admitted, and
//! its result counts only in that one.

use std::mem;
use std::time::Duration;

use floodwall_core::__private::Expiring;
use floodwall_core::Timestamp;

use super::probes::Probes;
use super::window::Sample;
use super::{BreakerConfig, Cause, Force, ManualOverride, State};

/// The share of calls that a ramp starts with.
const RAMP_START: f64 = 0.1;

#[derive(Debug, Default)]
pub(super) struct Machine {
    phase: Phase,
    epoch: u64,
    /// How often it has opened since it was last fully closed.
    openings: u32,
    /// When it became half-open, or was last asked for a probe.
    last_active: Timestamp,
    changes: Vec<Change>,
}

#[derive(Debug, Default)]
pub(super) enum Phase {
    #[default]
    Closed,
    Ramping {
        since: Timestamp,
        credit: f64,
    },
    Open {
        until: Timestamp,
    },
    HalfOpen(Probes),
    Forced(Forced),
}

/// An override, with the time at which it ends.
#[derive(Clone, Copy, Debug)]
pub(super) struct Forced(Expiring<Force>);

#[derive(Clone, Copy, Debug)]
pub(super) struct Change {
    pub(super) from: State,
    pub(super) to: State,
    pub(super) cause: Cause,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Verdict {
    Counted { epoch: u64 },
    Probe { epoch: u64, id: u64 },
    Unrecorded,
    Refused { retry_after: Option<Duration> },
}

impl Machine {
    pub(super) fn phase(&self) -> &Phase {
        &self.phase
    }

    pub(super) fn epoch(&self) -> u64 {
        self.epoch
    }

    pub(super) fn state(&self) -> State {
        match self.phase {
            Phase::Closed | Phase::Ramping { .. } => State::Closed,
            Phase::Open { .. } => State::Open,
            Phase::HalfOpen(_) => State::HalfOpen,
            Phase::Forced(hold) => hold.0.value.into(),
        }
    }

    /// Whether it is worth its place in a full table: it is forced, or open and still asked for.
    pub(super) fn must_be_kept(&self, config: &BreakerConfig, now: Timestamp) -> bool {
        let wanted_since = |time| now.since(time) < config.longest_open();
        match self.phase {
            Phase::Closed | Phase::Ramping { .. } => false,
            Phase::Open { until } => wanted_since(until),
            Phase::HalfOpen(_) => wanted_since(self.last_active),
            Phase::Forced(hold) => hold.at(now).is_some(),
        }
    }

    /// The changes of state since this was last called.
    pub(super) fn take_changes(&mut self) -> Vec<Change> {
        mem::take(&mut self.changes)
    }

    /// Does what the passing of time, or the last probe, calls for.
    pub(super) fn advance(&mut self, config: &BreakerConfig, now: Timestamp) {
        match &mut self.phase {
            Phase::Ramping { since, .. } if now >= *since + config.ramp.unwrap_or_default() => {
                self.phase = Phase::Closed;
                self.openings = 0;
            }
            Phase::Open { until } if now >= *until => {
                self.last_active = *until;
                self.enter(Phase::HalfOpen(Probes::default()), Cause::OpenTimeEnded);
            }
            Phase::HalfOpen(probes) => {
                probes.expire(config, now);
                match probes.verdict(config) {
                    Some(Cause::ProbesSucceeded) => self.recover(config, now),
                    Some(cause) => self.open(cause, config, now),
                    None => {}
                }
            }
            Phase::Forced(hold) if hold.at(now).is_none() => self.close(Cause::OverrideEnded),
            _ => {}
        }
    }

    pub(super) fn admit(&mut self, config: &BreakerConfig, now: Timestamp) -> Verdict {
        const NOT_NOW: Verdict = Verdict::Refused { retry_after: None };
        let epoch = self.epoch;
        match &mut self.phase {
            Phase::Closed => Verdict::Counted { epoch },
            Phase::Ramping { since, credit } => {
                let ramp = config.ramp.unwrap_or(Duration::MAX);
                *credit +=
                    RAMP_START + (1.0 - RAMP_START) * now.since(*since).div_duration_f64(ramp);
                if *credit < 1.0 {
                    return NOT_NOW;
                }
                *credit -= 1.0;
                Verdict::Counted { epoch }
            }
            Phase::Open { until } => Verdict::Refused {
                retry_after: Some(until.since(now)),
            },
            Phase::HalfOpen(probes) => {
                self.last_active = now;
                let id = probes.start(config, now);
                id.map_or(NOT_NOW, |id| Verdict::Probe { epoch, id })
            }
            Phase::Forced(hold) => hold.entry(now),
        }
    }

    /// The calls that were counted in `epoch` call for opening.
    pub(super) fn trip(
        &mut self,
        epoch: u64,
        cause: Cause,
        config: &BreakerConfig,
        now: Timestamp,
    ) {
        if epoch == self.epoch {
            self.open(cause, config, now);
        }
    }

    /// The probes of `epoch`, if that has not ended.
    pub(super) fn probes(&mut self, epoch: u64) -> Option<&mut Probes> {
        match &mut self.phase {
            Phase::HalfOpen(probes) if epoch == self.epoch => Some(probes),
            _ => None,
        }
    }

    /// A probe has ended. With no sample it told nothing, and only frees its place.
    pub(super) fn probe_ended(
        &mut self,
        (epoch, id): (u64, u64),
        sample: Option<Sample>,
        config: &BreakerConfig,
        now: Timestamp,
    ) {
        let Some(probes) = self.probes(epoch) else {
            return;
        };
        match sample {
            None => probes.gave_up(id, config, now),
            Some(Sample { failed: true, .. }) => self.open(Cause::ProbeFailed, config, now),
            Some(Sample { slow, .. }) => {
                probes.passed(id, slow);
                self.advance(config, now);
            }
        }
    }

    /// Cuts an open time that new settings no longer allow.
    pub(super) fn cap_open_time(&mut self, config: &BreakerConfig, now: Timestamp) {
        if let Phase::Open { until } = &mut self.phase {
            *until = (*until).min(now + config.longest_open());
        }
    }

    pub(super) fn force(&mut self, hold: Forced) {
        self.enter(Phase::Forced(hold), Cause::Forced);
    }

    pub(super) fn clear_force(&mut self) {
        if let Phase::Forced(_) = self.phase {
            self.close(Cause::OverrideEnded);
        }
    }

    pub(super) fn close(&mut self, cause: Cause) {
        self.openings = 0;
        self.enter(Phase::Closed, cause);
    }

    fn recover(&mut self, config: &BreakerConfig, now: Timestamp) {
        if config.ramp.is_none() {
            return self.close(Cause::ProbesSucceeded);
        }
        let ramping = Phase::Ramping {
            since: now,
            credit: 1.0 - RAMP_START,
        };
        self.enter(ramping, Cause::ProbesSucceeded);
    }

    fn open(&mut self, cause: Cause, config: &BreakerConfig, now: Timestamp) {
        let doubled = (config.open_for).saturating_mul(2_u32.saturating_pow(self.openings));
        let mut time = doubled.min(config.longest_open());
        if self.openings > 0 {
            time = time.saturating_sub(time.mul_f64(config.jitter * fastrand::f64()));
        }
        self.openings = self.openings.saturating_add(1);
        self.enter(Phase::Open { until: now + time }, cause);
    }

    fn enter(&mut self, phase: Phase, cause: Cause) {
        let from = self.state();
        self.phase = phase;
        self.epoch += 1;
        let to = self.state();
        if from != to {
            self.changes.push(Change { from, to, cause });
        }
    }
}

impl Forced {
    pub(super) fn new(force: Force, ttl: Option<Duration>, now: Timestamp) -> Self {
        Self(Expiring::new(force, ttl, now))
    }

    /// The override, unless it has ended.
    pub(super) fn at(self, now: Timestamp) -> Option<ManualOverride> {
        (!self.0.has_expired(now)).then(|| ManualOverride {
            force: self.0.value,
            expires_in: self.0.expires_in(now),
        })
    }

    pub(super) fn entry(self, now: Timestamp) -> Verdict {
        match self.0.value {
            Force::Closed => Verdict::Unrecorded,
            Force::Open => Verdict::Refused {
                retry_after: self.0.expires_in(now),
            },
        }
    }
}
