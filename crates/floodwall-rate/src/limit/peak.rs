use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use floodwall_core::Timestamp;

use crate::rate::SECOND;
use crate::store::Store;

/// Finds the busiest second. The first request of each second totals the one before.
#[derive(Default)]
pub(crate) struct Peak {
    second_ends: AtomicU64,
    admitted_before: AtomicU64,
    highest: AtomicU64,
}

impl Peak {
    /// Call it before each request, holding no shard's lock.
    #[inline]
    pub(crate) fn observe(&self, store: &Store, now: Timestamp) {
        if now.as_nanos() >= self.second_ends.load(Relaxed) {
            self.start_second(store, now.as_nanos());
        }
    }

    #[cold]
    fn start_second(&self, store: &Store, now: u64) {
        let ends = (now - now % SECOND).saturating_add(SECOND);
        if self.second_ends.fetch_max(ends, Relaxed) < ends {
            let admitted = store.shards().map(|shard| shard.lock().admitted()).sum();
            let before = self.admitted_before.fetch_max(admitted, Relaxed);
            self.highest
                .fetch_max(admitted.saturating_sub(before), Relaxed);
        }
    }

    pub(super) fn highest(&self, admitted: u64) -> u64 {
        let this_second = admitted.saturating_sub(self.admitted_before.load(Relaxed));
        self.highest.load(Relaxed).max(this_second)
    }
}
