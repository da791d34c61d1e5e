//! Gives the memory of a limit's keys back, when another limit on the same budget needs it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::algorithm::Now;
use crate::store::Store;

/// Which shards are asked next. Each is asked in turn, so they stay about one size.
#[derive(Default)]
pub(crate) struct ReclaimCursors {
    sweep: AtomicUsize,
    halve: AtomicUsize,
}

impl ReclaimCursors {
    pub(super) fn sweep_next(&self, store: &Store, now: Now) -> Option<usize> {
        let (first, shards) = (self.sweep.load(Relaxed), store.keyed_shards());
        let mut in_turn = (first..first + shards).map(|index| index % shards);
        let (index, mut shard) =
            in_turn.find_map(|index| Some((index, store.keyed_shard(index)?.try_lock()?)))?;
        let keys = shard.forget_idle(now)?;
        self.sweep.store(index + 1, Relaxed);
        Some(keys)
    }

    pub(super) fn halve_next(&self, store: &Store, now: Now) -> bool {
        (0..store.keyed_shards()).any(|_| {
            let index = self.halve.fetch_add(1, Relaxed) % store.keyed_shards();
            let shard = store.keyed_shard(index).and_then(Mutex::try_lock);
            shard.is_some_and(|mut shard| shard.halve(now))
        })
    }
}
