//! Tells a call that hung from one whose caller was impatient.
//!
//! Both are dropped unanswered, so one call cannot show which it was. The circuit's other calls can:
//! how long its successes take, and whether any has come while the dropped ones waited.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use floodwall_core::Timestamp;
use parking_lot::Mutex;

use super::BreakerConfig;

/// How long a service may answer no one before it counts as hanging, if no setting says so.
const MAX_SILENCE: Duration = Duration::from_secs(10);
/// The same for probes. They are few, so it takes longer for a patient caller to be among them.
const MAX_PROBE_SILENCE: Duration = Duration::from_secs(30);
/// How long a slow success is remembered while only quicker ones follow.
const SLOWEST_LASTS: Duration = Duration::from_secs(5 * 60);
/// Successes this close together are noted once, so that threads seldom write here.
const RESOLUTION: Duration = Duration::from_millis(20);

/// Who decides how long a call is waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CallKind {
    /// The program's own call, under its own timeout.
    Outbound,
    /// A server's request, whose caller can leave whenever it likes.
    Inbound,
    Probe,
}

#[derive(Default)]
pub(super) struct HangDetector {
    /// When a success was last noted, and the longest that a recent one took, in nanoseconds.
    answered_at: AtomicU64,
    slowest: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    slowest_at: Timestamp,
    /// For how long, since the last success, at least one call that was later dropped has waited.
    silence: Duration,
    /// The time up to which `silence` is added up.
    counted_to: Timestamp,
}

impl HangDetector {
    /// Notes that a call which began at `started` has a good answer.
    #[inline]
    pub(super) fn succeeded(&self, started: Timestamp, now: Timestamp) {
        let took = now.as_nanos().saturating_sub(started.as_nanos());
        let since_last = now
            .as_nanos()
            .saturating_sub(self.answered_at.load(Relaxed));
        if since_last >= RESOLUTION.as_nanos() as u64 || took > self.slowest.load(Relaxed) {
            self.note_success(took, now);
        }
    }

    /// Notes that a call was dropped unanswered, and says whether it had hung.
    #[cold]
    pub(super) fn dropped(
        &self,
        kind: CallKind,
        started: Timestamp,
        config: &BreakerConfig,
        now: Timestamp,
    ) -> bool {
        let waited = now.since(started);
        if waited < config.shortest_hang() {
            return false;
        }
        let silence = {
            let mut state = self.state.lock();
            let more = now.since(started.max(state.counted_to));
            state.silence = state.silence.saturating_add(more);
            state.counted_to = state.counted_to.max(now);
            state.silence
        };
        let healthy = Duration::from_nanos(self.slowest.load(Relaxed).saturating_mul(2));
        let healthy = healthy.min(config.slow_call.unwrap_or(Duration::MAX));
        let (max_wait, max_silence) = match (config.hung_after.or(config.slow_call), kind) {
            (Some(limit), CallKind::Probe) => (limit, limit.max(MAX_PROBE_SILENCE)),
            (Some(limit), _) => (limit, limit),
            (None, CallKind::Outbound) => (MAX_SILENCE, config.shortest_hang()),
            (None, CallKind::Inbound) => (Duration::MAX, MAX_SILENCE),
            (None, CallKind::Probe) => (MAX_SILENCE, MAX_PROBE_SILENCE),
        };
        waited >= max_wait.max(healthy) || silence >= max_silence.max(healthy)
    }

    /// Forgets the silence so far, as each state of the circuit is judged by its own calls.
    pub(super) fn restart(&self, now: Timestamp) {
        self.state.lock().end_silence(now);
    }

    #[inline(never)]
    fn note_success(&self, took: u64, now: Timestamp) {
        let mut state = self.state.lock();
        state.end_silence(now);
        self.answered_at.store(now.as_nanos(), Relaxed);
        if took > self.slowest.load(Relaxed) || now.since(state.slowest_at) >= SLOWEST_LASTS {
            self.slowest.store(took, Relaxed);
            state.slowest_at = now;
        }
    }
}

impl State {
    fn end_silence(&mut self, now: Timestamp) {
        self.silence = Duration::ZERO;
        self.counted_to = self.counted_to.max(now);
    }
}
