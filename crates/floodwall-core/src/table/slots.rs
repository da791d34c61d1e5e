use std::iter;

use super::LATECOMER;

/// Marks a free slot. No key has it, because [`stored`] sets a bit.
const FREE: u64 = 0;
const TAKEN: u64 = LATECOMER << 1;

/// A hash table of a fixed size, with linear probing and no removal.
///
/// A large table is out of cache. Here a look-up misses the cache once, whereas a general-purpose
/// map first reads a control byte and then, with a second miss, the entry.
pub(super) struct Slots<V> {
    entries: Box<[(u64, V)]>,
    len: usize,
}

impl<V: Default> Slots<V> {
    /// `size` must be zero or a power of two, and more than will be inserted.
    pub(super) fn new(size: usize) -> Self {
        let entries = iter::repeat_with(Default::default).take(size).collect();
        Self { entries, len: 0 }
    }

    #[inline]
    pub(super) fn get_mut(&mut self, fingerprint: u64) -> Option<&mut V> {
        let wanted = stored(fingerprint) | LATECOMER;
        let index = self.probe(fingerprint, |known| known | LATECOMER == wanted)?;
        let (known, value) = &mut self.entries[index];
        (*known != FREE).then_some(value)
    }

    pub(super) fn insert(&mut self, fingerprint: u64, value: V) {
        if let Some(index) = self.probe(fingerprint, |_| false) {
            self.entries[index] = (stored(fingerprint), value);
            self.len += 1;
        }
    }

    /// The first slot on a key's way that is free or `wanted`.
    #[inline]
    fn probe(&self, fingerprint: u64, wanted: impl Fn(u64) -> bool) -> Option<usize> {
        let mask = self.entries.len().checked_sub(1)?;
        let mut index = fingerprint as u32 as usize & mask;
        while !wanted(self.entries[index].0) && self.entries[index].0 != FREE {
            index = (index + 1) & mask;
        }
        Some(index)
    }
}

impl<V> Slots<V> {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn buckets(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut (u64, V)> {
        self.entries.iter_mut().filter(|entry| entry.0 != FREE)
    }

    pub(super) fn into_entries(self) -> impl Iterator<Item = (u64, V)> {
        self.entries.into_iter().filter(|entry| entry.0 != FREE)
    }
}

/// Like the latecomer's mark, this replaces a bit that the shard implies.
#[inline]
fn stored(fingerprint: u64) -> u64 {
    fingerprint | TAKEN
}
