//! The bounded table of per-key state.
//!
//! Upstreams are few and looked up often, so each shard is a sorted list that is copied to be
//! changed. Finding a key then takes no lock, and adding one copies 1/1024 of the table.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use arc_swap::ArcSwap;
use floodwall_core::__private::Fingerprinter;
use floodwall_core::{ConfigError, Key, Timestamp};
use parking_lot::Mutex;

pub(crate) const DEFAULT_MAX_KEYS: usize = 10_000;
const MOST_KEYS: usize = 100_000;
const SHARDS: usize = 1024;
/// How many entries are compared to find one to forget.
const SAMPLE: usize = 64;
const LABEL_CHARS: usize = 256;

pub(crate) trait Evictable {
    /// How much is lost by forgetting this, with ties broken by when it was last used. `None` if it
    /// must be kept.
    fn worth(&self, now: Timestamp) -> Option<(u64, Timestamp)>;
}

type Shard<T> = Vec<(u64, Arc<T>)>;

pub(crate) struct Table<T> {
    fingerprinter: Fingerprinter,
    shards: Box<[ArcSwap<Shard<T>>; SHARDS]>,
    len: AtomicUsize,
    evicted: AtomicU64,
    /// Held by whoever changes a shard. It guards the shard at which the next sample starts.
    writer: Mutex<usize>,
}

impl<T: Evictable> Table<T> {
    pub(crate) fn new() -> Self {
        let empty = Arc::new(Vec::new());
        Self {
            fingerprinter: Fingerprinter::default(),
            shards: Box::new(std::array::from_fn(|_| ArcSwap::new(empty.clone()))),
            len: AtomicUsize::new(0),
            evicted: AtomicU64::new(0),
            writer: Mutex::new(0),
        }
    }

    #[inline]
    pub(crate) fn get(&self, key: &Key<'_>) -> Option<Arc<T>> {
        let print = self.fingerprinter.fingerprint(key.parts());
        let shard = self.shard(print).load();
        let found = shard.binary_search_by_key(&print, |entry| entry.0).ok()?;
        Some(shard[found].1.clone())
    }

    /// The entry for `key`, or `None` if it is new and no room can be made.
    pub(crate) fn get_or_insert(
        &self,
        key: &Key<'_>,
        max_keys: usize,
        now: Timestamp,
        new: impl FnOnce() -> Arc<T>,
    ) -> Option<Arc<T>> {
        let mut cursor = self.writer.lock();
        if let Some(entry) = self.get(key) {
            return Some(entry);
        }
        if self.len() >= max_keys {
            self.evict(&mut cursor, now);
        }
        if self.len() >= max_keys {
            return None;
        }
        let (print, entry) = (self.fingerprinter.fingerprint(key.parts()), new());
        let old = self.shard(print).load_full();
        let (before, after) = old.split_at(old.partition_point(|entry| entry.0 < print));
        let shard = [before, &[(print, entry.clone())], after].concat();
        self.shard(print).store(Arc::new(shard));
        self.len.fetch_add(1, Relaxed);
        Some(entry)
    }

    /// Forgets entries until `max_keys` are left, or only those that must be kept.
    pub(crate) fn shrink_to(&self, max_keys: usize, now: Timestamp) {
        let _writer = self.writer.lock();
        let excess = self.len().saturating_sub(max_keys);
        if excess == 0 {
            return;
        }
        let mut spare = Vec::new();
        for shard in self.shards.iter() {
            let worth = |(print, entry): &(u64, Arc<T>)| Some((entry.worth(now)?, *print));
            spare.extend(shard.load().iter().filter_map(worth));
        }
        spare.sort_unstable();
        spare.truncate(excess);
        spare.into_iter().for_each(|(_, print)| self.remove(print));
    }

    pub(crate) fn entries(&self) -> Vec<Arc<T>> {
        let mut entries = Vec::with_capacity(self.len());
        for shard in self.shards.iter() {
            entries.extend(shard.load().iter().map(|entry| entry.1.clone()));
        }
        entries
    }

    pub(crate) fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    pub(crate) fn evicted(&self) -> u64 {
        self.evicted.load(Relaxed)
    }

    #[inline]
    fn shard(&self, print: u64) -> &ArcSwap<Shard<T>> {
        &self.shards[print as usize % SHARDS]
    }

    fn evict(&self, cursor: &mut usize, now: Timestamp) {
        let (mut seen, mut least) = (0, None);
        for _ in 0..SHARDS {
            *cursor = (*cursor + 1) % SHARDS;
            let shard = self.shards[*cursor].load();
            let worth = |(print, entry): &(u64, Arc<T>)| Some((entry.worth(now)?, *print));
            least = shard.iter().filter_map(worth).chain(least).min();
            seen += shard.len();
            if seen >= SAMPLE {
                break;
            }
        }
        if let Some((_, print)) = least {
            self.remove(print);
        }
    }

    fn remove(&self, print: u64) {
        let mut shard = Shard::clone(&self.shard(print).load());
        shard.retain(|entry| entry.0 != print);
        self.shard(print).store(Arc::new(shard));
        self.len.fetch_sub(1, Relaxed);
        self.evicted.fetch_add(1, Relaxed);
    }
}

/// `key` as text, cut so that a long key costs a bounded amount of memory.
pub(crate) fn label(key: &Key<'_>) -> Box<str> {
    key.to_string().chars().take(LABEL_CHARS).collect()
}

pub(crate) fn check_max_keys(max_keys: usize) -> Result<(), ConfigError> {
    if (1..=MOST_KEYS).contains(&max_keys) {
        return Ok(());
    }
    let problem = format!("{max_keys} is not from 1 to {MOST_KEYS}");
    Err(ConfigError::new("max_keys", problem))
}
