use std::{hint, iter};

use super::sharding;

/// Marks a key that came after the table last had room for all. It replaces a bit that the shard
/// implies.
pub(super) const LATECOMER: u64 = 1 << sharding::SHARD_BIT;
/// Marks a free slot. No key has it, because [`stored`] sets a bit.
const FREE: u64 = 0;
const TAKEN: u64 = LATECOMER << 1;
/// The slots on one cache line.
pub(super) const GROUP: usize = 4;

/// A hash table of a fixed size, with linear probing by groups and no removal.
///
/// A large table is out of cache. Here a look-up misses the cache once, whereas a general-purpose
/// map first reads a control byte and then, with a second miss, the entry.
pub(super) struct Slots<V> {
    groups: Box<[Group<V>]>,
    len: usize,
}

/// It fills from the front.
#[derive(Default)]
#[repr(align(64))]
struct Group<V>([(u64, V); GROUP]);

impl<V: Default> Slots<V> {
    /// `size` must be zero or a power of two from [`GROUP`] up, and more than will be inserted.
    pub(super) fn new(size: usize) -> Self {
        let groups = iter::repeat_with(Group::default)
            .take(size / GROUP)
            .collect();
        Self { groups, len: 0 }
    }

    #[inline(always)]
    pub(super) fn get_mut(&mut self, fingerprint: u64) -> Option<&mut V> {
        let wanted = stored(fingerprint) | LATECOMER;
        let (index, place) = self.probe(fingerprint, |known| known | LATECOMER == wanted)?;
        Some(&mut self.groups[index].0[place].1)
    }

    pub(super) fn insert(&mut self, fingerprint: u64, value: V) {
        if let Some((index, place)) = self.probe(fingerprint, |known| known == FREE) {
            self.groups[index].0[place] = (stored(fingerprint), value);
            self.len += 1;
        }
    }

    /// The group and the place of the first slot on a key's way that is `wanted`.
    #[inline(always)]
    fn probe(&self, fingerprint: u64, wanted: impl Fn(u64) -> bool) -> Option<(usize, usize)> {
        let mask = self.groups.len().checked_sub(1)?;
        let mut index = (fingerprint as u32 as usize / GROUP) & mask;
        loop {
            let Group(group) = &self.groups[index];
            // A key's place in its group is random, so a branch on it would often be mispredicted.
            let place = (0..GROUP).rev().fold(GROUP, |later, place| {
                hint::select_unpredictable(wanted(group[place].0), place, later)
            });
            if place < GROUP {
                return Some((index, place));
            }
            if group[GROUP - 1].0 == FREE {
                return None;
            }
            index = (index + 1) & mask;
        }
    }
}

impl<V> Slots<V> {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn buckets(&self) -> usize {
        self.groups.len() * GROUP
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut (u64, V)> {
        let entries = self.groups.iter_mut().flat_map(|group| &mut group.0);
        entries.filter(|entry| entry.0 != FREE)
    }

    pub(super) fn into_entries(self) -> impl Iterator<Item = (u64, V)> {
        let entries = self.groups.into_iter().flat_map(|group| group.0);
        entries.filter(|entry| entry.0 != FREE)
    }
}

/// Like the latecomer's mark, this replaces a bit that the shard implies.
#[inline]
fn stored(fingerprint: u64) -> u64 {
    fingerprint | TAKEN
}
