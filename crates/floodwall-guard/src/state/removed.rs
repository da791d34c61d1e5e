//! The state of rules that a reload has removed.
//!
//! A file that is cut off can still be a valid policy, and an edit can be a mistake. Neither should
//! end bans or hand out new quota, so a rule that comes back soon finds its state.

use std::time::Duration;

use floodwall_core::{Name, Timestamp};
use indexmap::IndexMap;
use parking_lot::Mutex;

const KEPT_FOR: Duration = Duration::from_secs(600);
const MAX_RULES: usize = 10_000;

/// Mechanisms by their rules' names, with when each was removed. The oldest is first.
pub(crate) struct Removed<T>(Mutex<IndexMap<Name, (Timestamp, T)>>);

impl<T> Removed<T> {
    pub(super) fn keep(&self, name: Name, state: T, now: Timestamp) {
        self.0.lock().insert(name, (now, state));
    }

    pub(super) fn restore(&self, name: &str, now: Timestamp) -> Option<T> {
        let (removed, state) = self.0.lock().shift_remove(name)?;
        (now.since(removed) < KEPT_FOR).then_some(state)
    }

    /// Drops what has been kept long enough, and the oldest of too many.
    pub(crate) fn expire(&self, now: Timestamp) {
        let mut rules = self.0.lock();
        let expired = rules.partition_point(|_, (removed, _)| now.since(*removed) >= KEPT_FOR);
        let excess = rules.len().saturating_sub(MAX_RULES);
        rules.drain(..expired.max(excess));
    }
}

impl<T> Default for Removed<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}
