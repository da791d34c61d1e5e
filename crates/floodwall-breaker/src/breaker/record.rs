//! What a circuit remembers about one call, and how it judges the call's end.

use floodwall_core::__private::PermitData;
use floodwall_core::{Outcome, Report, Side, Timestamp};

use super::BreakerConfig;
use super::hangs::{CallKind, HangDetector};
use super::window::Sample;

const ANSWERED: u64 = 1;
const SLOW: u64 = 2;
const SETTLED: u64 = 4;
const INBOUND: u64 = 8;
const FLAG_BITS: u32 = 4;

/// The contents of a [`PermitData`].
#[derive(Clone, Copy, Debug)]
pub(super) struct CallRecord {
    pub(super) epoch: u64,
    started: Timestamp,
    /// The probe's id, or 0, above the flags.
    marks: u64,
}

impl CallRecord {
    #[inline]
    pub(super) fn new(epoch: u64, probe: Option<u64>, side: Side, started: Timestamp) -> Self {
        let side = if side == Side::Server { INBOUND } else { 0 };
        Self {
            epoch,
            started,
            marks: probe.unwrap_or(0) << FLAG_BITS | side,
        }
    }

    pub(super) fn restarted(self, started: Timestamp) -> Self {
        Self { started, ..self }
    }

    #[inline]
    pub(super) fn probe(self) -> Option<u64> {
        Some(self.marks >> FLAG_BITS).filter(|&id| id != 0)
    }

    /// Whether the call has been counted before its end.
    #[inline]
    pub(super) fn is_settled(self) -> bool {
        self.marks & SETTLED != 0
    }

    /// Notes the head of the answer. No body redeems a failure or gives meaning to an ignored
    /// answer, so those settle the call.
    #[inline]
    pub(super) fn note_head(&mut self, sample: Option<Sample>) {
        self.marks |= match sample {
            None | Some(Sample { failed: true, .. }) => SETTLED,
            Some(Sample { slow: true, .. }) => ANSWERED | SLOW,
            Some(_) => ANSWERED,
        };
    }

    /// What `report` says about the service, if anything. `hangs` hears of it too.
    #[inline]
    pub(super) fn classify(
        self,
        report: &Report,
        config: &BreakerConfig,
        hangs: &HangDetector,
        now: Timestamp,
    ) -> Option<Sample> {
        let answered = self.marks & ANSWERED != 0;
        let failed = match (report.outcome(), report.code(), &config.failures) {
            (Outcome::Ignored, ..) => return None,
            (Outcome::Abandoned, ..) if answered => false,
            (Outcome::Abandoned, ..) if hangs.dropped(self.kind(), self.started, config, now) => {
                true
            }
            (Outcome::Abandoned, ..) => return None,
            (_, Some(code), Some(failures)) => failures.iter().any(|kind| kind.matches(code)),
            (outcome, ..) => outcome == Outcome::Failure,
        };
        if !failed && !answered {
            hangs.succeeded(self.started, now);
        }
        let slow = match answered {
            true => self.marks & SLOW != 0,
            false => (config.slow_call).is_some_and(|limit| now.since(self.started) > limit),
        };
        Some(Sample { failed, slow })
    }

    fn kind(self) -> CallKind {
        match (self.probe(), self.marks & INBOUND) {
            (Some(_), _) => CallKind::Probe,
            (None, INBOUND) => CallKind::Inbound,
            (None, _) => CallKind::Outbound,
        }
    }
}

impl From<PermitData> for CallRecord {
    #[inline]
    fn from([epoch, started, marks]: PermitData) -> Self {
        Self {
            epoch,
            started: Timestamp::from_nanos(started),
            marks,
        }
    }
}

impl From<CallRecord> for PermitData {
    #[inline]
    fn from(record: CallRecord) -> Self {
        [record.epoch, record.started.as_nanos(), record.marks]
    }
}
