//! How many keys each limit has in the store, so that `max_keys` bounds them there.
//!
//! The store keeps a sample of a limit's keys with their expiry times. Whether a key is in it follows
//! from its digest and a salt that only the fleet knows, so all nodes agree and no caller can choose.
//! Between two looks at the sample, a node adds the keys that it has made itself.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use floodwall_rate::__private::backend::{KeyBound, KeyRequest};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::address;
use crate::script::Answer;

/// A limit at its bound has about this many keys in its sample, which makes the count good to 3%.
const SAMPLE_SIZE: usize = 1000;
/// The most keys of one limit that wait to be reported.
const MAX_UNREPORTED: usize = 4 * SAMPLE_SIZE;
/// How often a sample is looked at while it gets new keys, or its limit is full.
const INTERVAL: Duration = Duration::from_secs(1);
/// How long a limit that writes no key is remembered.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(crate) struct KeyCounts {
    known: Mutex<Known>,
    any_is_full: AtomicBool,
}

#[derive(Default)]
struct Known {
    salt: Option<u64>,
    limits: HashMap<KeyBound, KeyCount>,
}

#[derive(Default)]
struct KeyCount {
    counted: usize,
    /// The keys that this node has made since.
    made: usize,
    /// The lives of the keys that were written since, and may belong in the sample.
    unreported: HashMap<u64, Duration>,
    looked: Option<Instant>,
}

/// What to tell one sample.
pub(crate) struct Report {
    pub(crate) bound: KeyBound,
    lives: HashMap<u64, Duration>,
    made: usize,
}

impl KeyCounts {
    /// Whether the entry's key may be put in the store if it is not there.
    pub(crate) fn has_room(&self, entry: &KeyRequest) -> bool {
        let is_full =
            |bound| (self.known.lock().limits.get(bound)).is_some_and(|count| count.is_full(bound));
        !self.any_is_full.load(Relaxed) || !entry.bound.as_ref().is_some_and(is_full)
    }

    pub(crate) fn note(&self, entry: &KeyRequest, answer: &Answer) {
        let (Some(bound), Some(life)) = (&entry.bound, answer.life) else {
            return;
        };
        let digest = address::short_digest(&entry.address).unwrap_or_default();
        let Known { salt, limits } = &mut *self.known.lock();
        let count = match limits.get_mut(bound) {
            Some(count) => count,
            None => limits.entry(bound.clone()).or_default(),
        };
        count.made += usize::from(answer.is_new);
        if salt.is_none_or(|salt| is_sampled(digest, salt, bound))
            && count.unreported.len() < MAX_UNREPORTED
        {
            count.unreported.insert(digest, life);
        }
        if count.is_full(bound) {
            self.any_is_full.store(true, Relaxed);
        }
    }

    /// The samples that are to be looked at now.
    pub(crate) fn due(&self, now: Instant) -> Vec<Report> {
        let mut reports = Vec::new();
        self.known.lock().limits.retain(|bound, count| {
            let age = count.looked.map_or(INTERVAL, |looked| now - looked);
            // Close to the bound, what the other nodes make matters too.
            let is_filling = count.made > 0 && count.counted + count.made >= bound.max_keys / 2;
            if is_filling
                || (age >= INTERVAL && (count.is_full(bound) || !count.unreported.is_empty()))
            {
                count.looked = Some(now);
                reports.push(Report {
                    bound: bound.clone(),
                    lives: std::mem::take(&mut count.unreported),
                    made: count.made,
                });
                return true;
            }
            age < FORGOTTEN_AFTER
        });
        reports
    }

    pub(crate) fn salt(&self) -> Option<u64> {
        self.known.lock().salt
    }

    /// Takes over that the sample had `sampled` keys after `report`.
    pub(crate) fn counted(&self, report: &Report, salt: u64, sampled: u64) {
        let mut known = self.known.lock();
        known.salt = Some(salt);
        if let Some(count) = known.limits.get_mut(&report.bound) {
            count.counted = sampled.saturating_mul(one_in(&report.bound)) as usize;
            count.made = count.made.saturating_sub(report.made);
        }
        let any_is_full = known
            .limits
            .iter()
            .any(|(bound, count)| count.is_full(bound));
        self.any_is_full.store(any_is_full, Relaxed);
    }

    pub(crate) fn forget(&self, bound: &KeyBound) {
        self.known.lock().limits.remove(bound);
    }

    /// The limits that have as many keys as they may.
    pub(crate) fn full(&self) -> Vec<KeyBound> {
        let known = self.known.lock();
        let full = known
            .limits
            .iter()
            .filter(|(bound, count)| count.is_full(bound));
        full.map(|(bound, _)| bound.clone()).collect()
    }
}

impl KeyCount {
    fn is_full(&self, bound: &KeyBound) -> bool {
        self.counted.saturating_add(self.made) >= bound.max_keys
    }
}

impl Report {
    /// The digests that belong in the sample, each with its key's life.
    pub(crate) fn sampled(&self, salt: u64) -> impl Iterator<Item = (&u64, &Duration)> {
        (self.lives.iter()).filter(move |(digest, _)| is_sampled(**digest, salt, &self.bound))
    }
}

/// The sample of this limit has one in so many of its keys.
pub(crate) fn one_in(bound: &KeyBound) -> u64 {
    (bound.max_keys / SAMPLE_SIZE).max(1) as u64
}

fn is_sampled(digest: u64, salt: u64, bound: &KeyBound) -> bool {
    digest.wrapping_mul(salt | 1) <= u64::MAX / one_in(bound)
}
