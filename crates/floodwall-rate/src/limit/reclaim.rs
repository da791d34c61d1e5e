//! Gives the memory of a limit's keys back, when another limit on the same budget needs it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use floodwall_core::__private::Reclaim;
use parking_lot::Mutex;

use super::Inner;

/// Which shards are asked next. Each is asked in turn, so they stay about one size.
#[derive(Default)]
pub(crate) struct ReclaimCursors {
    sweep: AtomicUsize,
    halve: AtomicUsize,
}

impl Reclaim for Inner {
    fn sweep_next(&self) -> Option<usize> {
        let (shards, cursor) = (self.store.keyed_shards(), &self.reclaim.sweep);
        let first = cursor.load(Relaxed);
        let mut in_turn = (first..first + shards).map(|index| index % shards);
        let (index, mut shard) =
            in_turn.find_map(|index| Some((index, self.store.keyed_shard(index)?.try_lock()?)))?;
        let keys = shard.forget_idle(self.now())?;
        cursor.store(index + 1, Relaxed);
        Some(keys)
    }

    fn halve_next(&self) -> bool {
        let (shards, now) = (self.store.keyed_shards(), self.now());
        (0..shards).any(|_| {
            let index = self.reclaim.halve.fetch_add(1, Relaxed) % shards;
            let shard = self.store.keyed_shard(index).and_then(Mutex::try_lock);
            shard.is_some_and(|mut shard| shard.halve(now))
        })
    }
}
