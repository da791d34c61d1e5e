use std::sync::Arc;

use arc_swap::ArcSwap;
use floodwall_core::__private::{Counters, PermitData, PermitOwner};
use floodwall_core::{
    Clock, Code, Mode, Outcome, Permit, Rank, Reason, Rejection, Report, Timestamp, Until,
};
use parking_lot::Mutex;

use super::ThrottleConfig;
use super::history::History;
use crate::table;

const UNAVAILABLE: u8 = 14;

/// What all the upstreams of one throttle share.
pub(super) struct Common {
    pub(super) config: ArcSwap<ThrottleConfig>,
    pub(super) clock: Clock,
    pub(super) counters: Counters<4>,
}

#[derive(Clone, Copy)]
pub(super) enum Count {
    Admitted,
    Refused,
    WouldRefuse,
    RefusedUpstream,
}

/// The calls of one key.
pub(super) struct Upstream {
    history: Mutex<History>,
    common: Arc<Common>,
}

impl Upstream {
    pub(super) fn new(common: Arc<Common>, now: Timestamp) -> Arc<Self> {
        let history = Mutex::new(History::new(now));
        Arc::new(Self { history, common })
    }

    pub(super) fn admit(
        self: Arc<Self>,
        rank: Rank,
        config: &ThrottleConfig,
        now: Timestamp,
    ) -> Result<Permit, Rejection> {
        let mut history = self.history.lock();
        let count = match (
            history.admit(rank, fastrand::f64(), config, now),
            config.mode,
        ) {
            (true, _) => Count::Admitted,
            (false, Mode::Enforce) => {
                history.record(rank, false, config, now);
                self.count(Count::Refused);
                return Err(Rejection::new(Reason::Throttled).with_rule(config.name.clone()));
            }
            (false, _) => Count::WouldRefuse,
        };
        drop(history);
        self.count(count);
        let data = [rank.level().into(), rank.priority().into(), 0];
        Ok(Permit::new(self, data, Until::Body))
    }

    pub(super) fn refusing(&self, now: Timestamp) -> f64 {
        (self.history.lock()).refusing(&self.common.config.load(), now)
    }

    fn count(&self, count: Count) {
        self.common.counters.increment(count as usize);
    }

    fn record(&self, [level, priority, _]: PermitData, report: &Report) {
        let config = self.common.config.load();
        let Some(refused) = is_refusal(report, &config) else {
            return;
        };
        if refused {
            self.count(Count::RefusedUpstream);
        }
        let (rank, now) = (
            Rank::clamped(level as u8, priority as u8),
            self.common.clock.now(),
        );
        self.history.lock().record(rank, !refused, &config, now);
    }
}

/// The last word of a permit's data: how far the call has got.
const STREAMING: u64 = 1;
const COUNTED: u64 = 2;

impl PermitOwner for Upstream {
    fn answered(&self, data: &mut PermitData, report: &Report) {
        // A head with no status is gRPC's, whose verdict is in the trailers.
        if report.code().is_none() && report.outcome() == Outcome::Success {
            data[2] = STREAMING;
        } else if data[2] != COUNTED {
            self.record(*data, report);
            data[2] = COUNTED;
        }
    }

    fn finish(&self, data: PermitData, report: &Report) {
        match (data[2], report.outcome()) {
            (COUNTED, _) => {}
            (STREAMING, Outcome::Abandoned) => self.record(data, &Outcome::Success.into()),
            _ => self.record(data, report),
        }
    }
}

impl table::Evictable for Upstream {
    fn worth(&self, now: Timestamp) -> Option<(u64, Timestamp)> {
        let percent = (100.0 * self.refusing(now)).ceil() as u64;
        Some((percent, self.history.lock().last_sent()))
    }
}

/// Whether the upstream refused the call; `None` if it gave no answer to tell by.
fn is_refusal(report: &Report, config: &ThrottleConfig) -> Option<bool> {
    match (report.outcome(), report.code(), &config.refusals) {
        (Outcome::Ignored | Outcome::Abandoned, ..) => None,
        (_, Some(code), Some(listed)) if listed.iter().any(|kind| kind.matches(code)) => Some(true),
        (Outcome::Overloaded, None, _) | (Outcome::Overloaded, _, None) => Some(true),
        (Outcome::Failure, Some(Code::Http(503) | Code::Grpc(UNAVAILABLE)), None) => Some(true),
        (Outcome::Failure, None | Some(Code::Transport), _) => None,
        _ => Some(false),
    }
}
