//! Gives the memory of a limit's keys back, when another limit on the same budget needs it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use floodwall_core::__private::Reclaim;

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
        let mut in_turn = (first..first + shards.len()).map(|index| index % shards.len());
        let (index, mut shard) =
            in_turn.find_map(|index| Some((index, shards[index].try_lock()?)))?;
        let keys = shard.forget_idle(self.now())?;
        cursor.store(index + 1, Relaxed);
        Some(keys)
    }

    fn halve_next(&self) -> bool {
        let (shards, now) = (self.store.keyed_shards(), self.now());
        (0..shards.len()).any(|_| {
            let index = self.reclaim.halve.fetch_add(1, Relaxed) % shards.len();
            (shards[index].try_lock()).is_some_and(|mut shard| shard.halve(now))
        })
    }
}
