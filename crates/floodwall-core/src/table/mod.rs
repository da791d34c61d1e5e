//! Per-key state in bounded memory.

mod cut;
mod memory;
mod sharding;
mod slots;

use std::{fmt, mem};

use self::cut::Cut;
pub use self::memory::{KeyMemory, Reclaim};
pub use self::sharding::Sharding;
use self::slots::{GROUP, LATECOMER, Slots};

const MIN_BUCKETS: usize = GROUP;
/// A table may grow to this size whatever is left of its [`KeyMemory`].
const GRANTED_BUCKETS: usize = 32;

/// A bounded map from the [fingerprints](crate::__private::Fingerprinter) of keys to their state.
///
/// It needs no clean-up call. Whenever it runs out of room it forgets the keys whose state is like
/// a new key's, and then grows if it may. If it may not, it evicts the lightest eighth, and among
/// equals those that came late. So a flood of new keys pushes out its own kind.
///
/// Use one for each shard of a [`Sharding`].
// The slots come first, so that its owner can have them on a cache line with what else it reads.
#[repr(C)]
pub struct KeyTable<V> {
    slots: Slots<V>,
    /// The length at which the table is tidied.
    room: usize,
    max_keys: usize,
    memory: Option<KeyMemory>,
    reserved: usize,
    /// The bytes that its owner needs for it, however few keys it has.
    overhead: usize,
    evicted: u64,
    /// How many more times it runs out of room before it asks other tables for memory again.
    backoff: usize,
}

/// Tells a [`KeyTable`] which values matter.
pub trait EvictionPolicy<V> {
    /// How much would be lost with `value`: 0 if it is like a new key's.
    fn weight(&self, value: &V) -> u32;

    /// Takes a value that the table has dropped.
    fn forget(&mut self, _value: V) {}

    /// The bytes that all values together hold outside the table.
    fn outside_bytes(&self) -> usize {
        0
    }
}

impl<V: Default> KeyTable<V> {
    /// An empty table for up to `max_keys` keys, and at least one. It allocates nothing yet.
    pub fn new(max_keys: usize, memory: Option<KeyMemory>) -> Self {
        Self {
            slots: Slots::new(0),
            room: 0,
            max_keys: max_keys.max(1),
            memory,
            reserved: 0,
            overhead: 0,
            evicted: 0,
            backoff: 0,
        }
    }

    /// Counts `bytes` against its [`KeyMemory`] for as long as the table lives.
    #[must_use]
    pub fn with_overhead(mut self, bytes: usize) -> Self {
        if let Some(memory) = &self.memory {
            memory.exchange(self.overhead, bytes);
        }
        self.overhead = bytes;
        self
    }

    /// The state of a key.
    #[inline(always)]
    pub fn get_mut(&mut self, fingerprint: u64) -> Option<&mut V> {
        self.slots.get_mut(fingerprint)
    }

    /// Adds a key that is not in the table, making room if need be.
    pub fn insert(&mut self, fingerprint: u64, value: V, policy: &mut impl EvictionPolicy<V>) {
        if self.slots.len() >= self.room {
            self.tidy(policy, None);
        }
        self.slots.insert(fingerprint | LATECOMER, value);
    }

    /// Every key's state.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.slots.iter_mut().map(|(_, value)| value)
    }

    /// Changes the bounds, and evicts what no longer fits.
    pub fn set_bounds(
        &mut self,
        max_keys: usize,
        memory: Option<KeyMemory>,
        policy: &mut impl EvictionPolicy<V>,
    ) {
        if (max_keys.max(1), &memory) == (self.max_keys, &self.memory) {
            return;
        }
        self.set_memory(memory);
        (self.max_keys, self.room) = (max_keys.max(1), 0);
        if !self.is_empty() {
            self.tidy(policy, None);
        }
    }

    /// Forgets every key, and frees the memory.
    pub fn clear(&mut self) {
        self.release();
        (self.slots, self.room) = (Slots::new(0), 0);
    }

    /// Forgets the idle keys, if that makes the table smaller.
    pub fn forget_idle(&mut self, policy: &mut impl EvictionPolicy<V>) {
        let live = (self.slots.iter_mut()).filter(|(_, value)| policy.weight(value) > 0);
        let live = live.count();
        if live == 0 {
            let idle = mem::replace(&mut self.slots, Slots::new(0));
            (idle.into_entries()).for_each(|(_, value)| policy.forget(value));
            self.clear();
        } else if self.buckets_for(live) < self.slots.buckets() {
            self.tidy(policy, Some(self.buckets_for(live)));
        }
    }

    /// Gives up half of its memory and the lightest keys, unless it has only what it is granted.
    pub fn halve(&mut self, policy: &mut impl EvictionPolicy<V>) -> bool {
        let can_shrink = self.slots.buckets() > GRANTED_BUCKETS;
        if can_shrink {
            self.tidy(policy, Some(self.slots.buckets() / 2));
        }
        can_shrink
    }

    /// The number of keys held, including idle ones that are not yet forgotten.
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// Whether no key is held.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many keys were forgotten for lack of room while their state still mattered.
    pub fn evicted(&self) -> u64 {
        self.evicted
    }

    /// Moves the keys worth keeping into a table with room for more, or of this many buckets.
    #[cold]
    fn tidy(&mut self, policy: &mut impl EvictionPolicy<V>, shrink_to: Option<usize>) {
        let outside = policy.outside_bytes() / self.slots.len().max(1);
        let rank = |(marked, value): &mut (u64, V)| match policy.weight(value) {
            0 => 0,
            weight => u64::from(weight) << 1 | u64::from(*marked & LATECOMER == 0),
        };
        let ranks: Vec<u64> = self.slots.iter_mut().map(rank).collect();
        let live = ranks.iter().filter(|&&rank| rank > 0).count();
        let buckets = self.reserve(live, outside, shrink_to);

        let keep = live.min(self.room - self.room.div_ceil(8));
        self.evicted += (live - keep) as u64;
        let mut cut = Cut::new(&ranks, keep, live);
        let unmarked = if keep == live { LATECOMER } else { 0 };
        let old = mem::replace(&mut self.slots, Slots::new(buckets));
        for (slot, rank) in old.into_entries().zip(ranks) {
            if cut.keeps(rank) {
                self.slots.insert(slot.0 & !unmarked, slot.1);
            } else {
                policy.forget(slot.1);
            }
        }
    }

    /// Sets memory aside for half as many again as `live` keys, or for as many as the bounds allow,
    /// and gives the number of buckets.
    fn reserve(&mut self, live: usize, outside: usize, shrink_to: Option<usize>) -> usize {
        let mut buckets = shrink_to.unwrap_or_else(|| self.buckets_for(live));
        let mut may_reclaim = self.backoff == 0;
        self.backoff = self.backoff.saturating_sub(1);
        loop {
            let room = (buckets * 3 / 4).min(self.max_keys);
            let bytes = buckets * size_of::<(u64, V)>() + room * outside;
            let is_granted = buckets <= GRANTED_BUCKETS || shrink_to.is_some();
            match &self.memory {
                Some(memory) if is_granted => memory.exchange(self.reserved, bytes),
                Some(memory) if !memory.try_exchange(self.reserved, bytes) => {
                    let asks = mem::take(&mut may_reclaim);
                    if !(asks && memory.reclaim(self.reserved, bytes)) {
                        // Asking takes longer the more owners there are.
                        self.backoff += usize::from(asks) * (memory.owners() / 32);
                        buckets /= 2;
                        continue;
                    }
                }
                _ => {}
            }
            (self.reserved, self.room) = (bytes, room);
            return buckets;
        }
    }

    fn buckets_for(&self, live: usize) -> usize {
        let wanted = (live + live / 2 + 1).min(self.max_keys);
        let buckets = (wanted * 4).div_ceil(3).next_power_of_two();
        buckets.max(MIN_BUCKETS)
    }
}

impl<V> KeyTable<V> {
    /// Gives all back to the old budget, and charges the overhead to the new one.
    fn set_memory(&mut self, memory: Option<KeyMemory>) {
        self.release();
        if let Some(new) = &memory {
            new.exchange(0, self.overhead);
        }
        if let Some(old) = mem::replace(&mut self.memory, memory) {
            old.exchange(self.overhead, 0);
        }
    }

    fn release(&mut self) {
        let reserved = mem::take(&mut self.reserved);
        if let Some(memory) = &self.memory {
            memory.exchange(reserved, 0);
        }
    }
}

impl<V> Drop for KeyTable<V> {
    fn drop(&mut self) {
        self.set_memory(None);
    }
}

impl<V> fmt::Debug for KeyTable<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyTable")
            .field("len", &self.slots.len())
            .field("max_keys", &self.max_keys)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::hash::BuildHasher;

    use super::*;

    struct ByValue;

    impl EvictionPolicy<u32> for ByValue {
        fn weight(&self, value: &u32) -> u32 {
            *value
        }
    }

    fn fingerprint(key: u64) -> u64 {
        foldhash::quality::FixedState::with_seed(1).hash_one(key)
    }

    fn fill(table: &mut KeyTable<u32>, keys: std::ops::Range<u64>, weight: u32) {
        keys.for_each(|key| table.insert(fingerprint(key), weight, &mut ByValue));
    }

    #[test]
    fn idle_keys_are_forgotten_before_the_table_grows() {
        let mut table = KeyTable::new(1000, None);
        fill(&mut table, 0..10_000, 0);
        assert!(table.len() < MIN_BUCKETS);
        assert_eq!(table.evicted(), 0);
    }

    #[test]
    fn a_flood_evicts_neither_heavier_keys_nor_earlier_equals() {
        let mut table = KeyTable::new(1000, None);
        fill(&mut table, 0..100, 1);
        fill(&mut table, 100..5000, 1);
        fill(&mut table, 5000..5100, 2);
        fill(&mut table, 5100..20_000, 1);
        assert!(table.len() <= 1000);
        assert_eq!(table.evicted(), 20_000 - table.len() as u64);
        let mut kept = (0..100).chain(5000..5100);
        assert!(kept.all(|key| table.get_mut(fingerprint(key)).is_some()));
    }

    #[test]
    fn earlier_equals_also_outlast_a_second_flood() {
        let mut table = KeyTable::new(1000, None);
        fill(&mut table, 0..10_000, 1);
        table.values_mut().for_each(|weight| *weight = 0);
        fill(&mut table, 10_000..30_000, 1);
        assert!((10_000..10_100).all(|key| table.get_mut(fingerprint(key)).is_some()));
    }

    #[test]
    fn earlier_equals_also_outlast_a_flood_that_memory_bounds() {
        let mut table = KeyTable::new(usize::MAX, Some(KeyMemory::new(40_000)));
        fill(&mut table, 0..20_000, 1);
        assert!((0..100).all(|key| table.get_mut(fingerprint(key)).is_some()));
    }

    #[test]
    fn the_keys_that_outlast_a_flood_are_spread_over_the_table() {
        let mut table = KeyTable::new(4000, None);
        fill(&mut table, 0..40_000, 1);
        // Keys that crowd into one part would make each look-up there walk past them all.
        let mut eighths = [0; 8];
        for (marked, _) in table.slots.iter_mut() {
            eighths[*marked as usize % 8192 / 1024] += 1;
        }
        assert!(eighths.iter().all(|&keys| keys < 600), "{eighths:?}");
    }

    #[test]
    fn tables_share_a_budget_and_give_it_back() {
        let memory = KeyMemory::new(40_000);
        let mut tables = [(); 2].map(|()| KeyTable::new(usize::MAX, Some(memory.clone())));
        let flood = || {
            tables
                .iter_mut()
                .for_each(|table| fill(table, 0..10_000, 1))
        };
        let allocated = allocation_counter::measure(flood).bytes_current;
        assert!((20_000..=40_000).contains(&allocated), "{allocated}");
        drop(tables);
        assert_eq!(memory.used(), 0);
    }

    #[test]
    fn lowering_the_bound_keeps_the_heaviest() {
        let mut table = KeyTable::new(1000, None);
        fill(&mut table, 0..500, 1);
        fill(&mut table, 500..501, 9);
        table.set_bounds(10, None, &mut ByValue);
        assert!(table.len() <= 10);
        assert_eq!(table.get_mut(fingerprint(500)), Some(&mut 9));
    }
}
