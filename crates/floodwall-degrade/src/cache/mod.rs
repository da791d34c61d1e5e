//! The last good response to each read.
//!
//! A copy is filed under a digest of all that could make two answers differ, so nothing lists the
//! copies of one URI. Each URI has a generation instead, which its copies carry: a write forgets
//! the generation, and with that outdates every caller's copy at once.

mod address;
mod caller;
mod coalesce;
mod flight;
mod flights;
mod key;
mod lookup;
mod read_ahead;
mod recorder;
mod rules;
mod validation;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use floodwall_core::__private::Counters;
use floodwall_core::{Clock, Timestamp};
use http::{HeaderMap, HeaderName};
use parking_lot::Mutex;
use quick_cache::{OptionsBuilder, Weighter};

pub(crate) use self::address::{CacheKey, Resource};
pub(crate) use self::coalesce::{CoalescedRead, Turn};
use self::flights::Flights;
pub(crate) use self::lookup::Lookup;
use crate::CacheStats;
use crate::digest::{Digest, Fields};
use crate::substitute::Substitute;

/// The most responses to one request that differ by `Vary`.
const MAX_VARIANTS: usize = 16;
/// The most headers or trailers that a stored response has.
const MAX_FIELDS: usize = 256;
/// What the tables spend on an entry, a copy and a header, beyond their contents.
const ENTRY_OVERHEAD: u64 = 192;
const COPY_OVERHEAD: u64 = 384;
const HEADER_OVERHEAD: usize = 160;
const STAMPS: usize = 16 * 1024;

const RECORDED: usize = 0;
const HITS: usize = 1;
const MISSES: usize = 2;

pub(crate) struct Cache {
    clock: Clock,
    table: quick_cache::sync::Cache<Digest, Entry, ByBytes>,
    /// Counts the times that URIs were outdated, so that a response which was under way meanwhile
    /// is not stored. URIs share stamps, which at worst skips a recording.
    stamps: Box<[AtomicU64]>,
    /// The last generation given out. Whoever changes the table holds this lock.
    generation: Mutex<u64>,
    capacity: AtomicU64,
    max_entry: AtomicU64,
    /// The bytes of the responses that are being recorded.
    recording: AtomicU64,
    flights: Flights,
    counts: Counters<3>,
}

#[derive(Clone)]
enum Entry {
    /// Filed under a [`Resource`].
    Generation(u64),
    /// Filed under a [`CacheKey`], the newest first.
    Copies(u64, Arc<[Arc<Stored>]>),
}

/// A response, and what decides whether it may be reused.
struct Stored {
    response: Substitute,
    varies_by: Vec<HeaderName>,
    variant: Digest,
    received: Timestamp,
    age_when_received: Duration,
    oldest_allowed: Duration,
    /// The time from which a request may record its successor.
    renew_at: AtomicU64,
}

impl Cache {
    pub(crate) fn new(clock: Clock, capacity: u64, max_entry: u64) -> Self {
        // One shard, so that a response of any size up to the capacity fits.
        let options = OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(16 * 1024)
            .weight_capacity(capacity)
            .build()
            .expect("the options are complete");
        let (hasher, lifecycle) = Default::default();
        Self {
            clock,
            table: quick_cache::sync::Cache::with_options(options, ByBytes, hasher, lifecycle),
            stamps: (0..STAMPS).map(|_| AtomicU64::new(0)).collect(),
            generation: Mutex::new(0),
            capacity: AtomicU64::new(capacity),
            max_entry: AtomicU64::new(max_entry),
            recording: AtomicU64::new(0),
            flights: Flights::default(),
            counts: Counters::default(),
        }
    }

    pub(crate) fn resize(&self, capacity: u64, max_entry: u64) {
        self.max_entry.store(max_entry, Ordering::Relaxed);
        if self.capacity.swap(capacity, Ordering::Relaxed) != capacity {
            self.table.set_capacity(capacity);
        }
    }

    pub(crate) fn clear(&self) {
        let _changing = self.generation.lock();
        for stamp in &self.stamps {
            stamp.fetch_add(1, Ordering::AcqRel);
        }
        self.table.clear();
    }

    /// Outdates every caller's copies of a URI.
    pub(crate) fn outdate_all(&self, resource: &Resource) {
        self.remove(resource, &resource.0);
    }

    /// Keeps the copies of a URI, but has no read that is under way recorded or joined.
    pub(crate) fn note_write(&self, resource: &Resource) {
        self.stamp(resource).fetch_add(1, Ordering::AcqRel);
    }

    pub(crate) fn stats(&self) -> CacheStats {
        let [recorded, hits, misses] = self.counts.totals();
        let copies = (self.table.iter()).filter(|(_, entry)| matches!(entry, Entry::Copies(..)));
        CacheStats {
            entries: copies.count() as u64,
            bytes: self.table.weight(),
            capacity: self.capacity.load(Ordering::Relaxed),
            recorded,
            hits,
            misses,
        }
    }

    /// Adds `length` to the bytes that one recording has `reserved`. Returns whether they fit.
    fn reserve(&self, reserved: &mut u64, length: usize) -> bool {
        let length = length as u64;
        *reserved += length;
        let by_all = self.recording.fetch_add(length, Ordering::Relaxed) + length;
        *reserved <= self.max_entry.load(Ordering::Relaxed)
            && by_all <= self.capacity.load(Ordering::Relaxed)
    }

    /// Outdates the copies of one request.
    fn outdate(&self, key: &CacheKey) {
        self.remove(&key.resource, &key.digest);
    }

    fn remove(&self, resource: &Resource, digest: &Digest) {
        let _changing = self.generation.lock();
        self.stamp(resource).fetch_add(1, Ordering::AcqRel);
        self.table.remove(digest);
    }

    /// The copies of a request that nothing has outdated.
    fn copies(&self, key: &CacheKey) -> Option<Arc<[Arc<Stored>]>> {
        match (
            self.table.get(&key.digest)?,
            self.table.get(&key.resource.0)?,
        ) {
            (Entry::Copies(theirs, copies), Entry::Generation(current)) if theirs == current => {
                Some(copies)
            }
            _ => None,
        }
    }

    /// Stores `copy`, unless its URI has been outdated since its stamp read `stamp`.
    fn store(&self, key: &CacheKey, stamp: u64, copy: Stored) {
        let mut last = self.generation.lock();
        let capacity = self.capacity.load(Ordering::Relaxed);
        if self.stamp(&key.resource).load(Ordering::Acquire) != stamp || copy.weight() > capacity {
            return;
        }
        let mut room = (capacity / 2).saturating_sub(copy.weight());
        let earlier = self.copies(key).unwrap_or_default();
        let others = (earlier.iter())
            .filter(|other| other.varies_by == copy.varies_by && other.variant != copy.variant)
            .take(MAX_VARIANTS - 1)
            .take_while(|other| {
                room.checked_sub(other.weight())
                    .map(|left| room = left)
                    .is_some()
            });
        let mut copies: Vec<_> = others.cloned().collect();
        copies.insert(0, Arc::new(copy));
        let generation = match self.table.get(&key.resource.0) {
            Some(Entry::Generation(current)) => current,
            _ => {
                *last += 1;
                self.table.insert(key.resource.0, Entry::Generation(*last));
                *last
            }
        };
        (self.table).insert(key.digest, Entry::Copies(generation, copies.into()));
        self.counts.increment(RECORDED);
    }

    fn stamp(&self, resource: &Resource) -> &AtomicU64 {
        let [low, high, ..] = resource.0;
        &self.stamps[usize::from(u16::from_le_bytes([low, high])) % STAMPS]
    }
}

impl Stored {
    fn age(&self, now: Timestamp) -> Duration {
        (self.age_when_received).saturating_add(now.since(self.received))
    }

    fn weight(&self) -> u64 {
        let trailers = self.response.trailers.iter().flatten();
        let fields = self.response.headers.iter().chain(trailers);
        let sizes = fields.map(|(name, value)| name.as_str().len() + value.len() + HEADER_OVERHEAD);
        COPY_OVERHEAD + (sizes.sum::<usize>() + self.response.body.len()) as u64
    }
}

/// A digest of the request's values for the headers that a response varies by.
fn variant(varies_by: &[HeaderName], request: &HeaderMap) -> Digest {
    if varies_by.is_empty() {
        return Digest::default();
    }
    let mut fields = Fields::default();
    for name in varies_by {
        fields.add(name).header(request, name);
    }
    fields.finish()
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<Digest, Entry> for ByBytes {
    fn weight(&self, _: &Digest, entry: &Entry) -> u64 {
        match entry {
            Entry::Generation(_) => ENTRY_OVERHEAD,
            Entry::Copies(_, copies) => {
                ENTRY_OVERHEAD + copies.iter().map(|copy| copy.weight()).sum::<u64>()
            }
        }
    }
}
