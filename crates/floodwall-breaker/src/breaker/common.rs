use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arc_swap::ArcSwap;
use floodwall_core::__private::Counters;
use floodwall_core::Clock;
use parking_lot::Mutex;

use super::machine::Change;
use super::{BreakerConfig, Circuit, State, Transition};

pub(super) type Listener = Arc<dyn Fn(&Transition) + Send + Sync>;

/// What all the circuits of one breaker share.
pub(super) struct Common {
    pub(super) config: ArcSwap<BreakerConfig>,
    pub(super) clock: Clock,
    pub(super) counters: Counters<7>,
    pub(super) listeners: Mutex<Vec<Listener>>,
}

#[derive(Clone, Copy)]
pub(super) enum Count {
    Admitted,
    Refused,
    WouldRefuse,
    Failed,
    Slow,
    Opened,
    Unguarded,
}

impl Common {
    #[inline]
    pub(super) fn count(&self, count: Count) {
        self.counters.increment(count as usize);
    }

    pub(super) fn announce(&self, circuit: Circuit, Change { from, to, cause }: Change) {
        let config = self.config.load_full();
        let (breaker, mode) = (config.name.as_deref(), config.mode.as_str());
        // The key is a caller's text, so it is logged escaped.
        let key = circuit.key().map(tracing::field::debug);
        if to == State::Open {
            self.count(Count::Opened);
            tracing::warn!(breaker, key, mode, %from, %cause, "circuit is open");
        } else {
            tracing::info!(breaker, key, mode, %from, %cause, "circuit is {to}");
        }
        let transition = Transition {
            circuit,
            from,
            to,
            cause,
        };
        let listeners = self.listeners.lock().clone();
        for listener in listeners {
            // The listener runs inside some request, which is not to blame.
            if catch_unwind(AssertUnwindSafe(|| listener(&transition))).is_err() {
                tracing::error!(breaker, "a circuit's listener panicked");
            }
        }
    }
}
