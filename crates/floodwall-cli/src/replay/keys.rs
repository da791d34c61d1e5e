//! The keys that a limit hits hardest, in bounded memory.

use std::cmp::Reverse;

use floodwall_core::__private::Fingerprinter;
use floodwall_core::{Key, KeyPart};
use foldhash::HashMap;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::Counts;
use crate::text::{names_a_secret, printable, shortened};

/// The most bytes that are kept of one part of a key.
const MAX_PART: usize = 400;

pub(super) struct Keys {
    selectors: Vec<String>,
    fingerprinter: Fingerprinter,
    seen: HashMap<u64, KeyCounts>,
    capacity: usize,
    has_forgotten: bool,
}

struct KeyCounts {
    key: Key<'static>,
    counts: Counts,
    /// Breaks ties the same way in every run.
    arrival: u64,
}

#[derive(Debug, Serialize)]
pub(crate) struct KeyReport {
    pub(crate) key: String,
    pub(crate) requests: u64,
    #[serde(flatten)]
    pub(crate) counts: Counts,
}

impl Keys {
    pub(super) fn new(selectors: Vec<String>, capacity: usize) -> Self {
        Self {
            selectors,
            fingerprinter: Fingerprinter::default(),
            seen: HashMap::default(),
            capacity,
            has_forgotten: false,
        }
    }

    /// Makes sure that `key` has an entry, and returns what [`add`](Self::add) finds it by.
    pub(super) fn enter(&mut self, key: &Key<'_>, arrival: u64) -> u64 {
        let id = self.fingerprinter.fingerprint(key.parts());
        if self.seen.len() >= self.capacity && !self.seen.contains_key(&id) {
            self.keep_hardest(self.capacity / 2);
            self.has_forgotten = true;
        }
        self.seen.entry(id).or_insert_with(|| KeyCounts {
            key: kept(key, &self.selectors),
            counts: Counts::default(),
            arrival,
        });
        id
    }

    pub(super) fn add(&mut self, id: u64, counts: Counts) {
        self.seen.entry(id).and_modify(|seen| seen.counts += counts);
    }

    /// Whether no key was ever forgotten. If one was, its counts started again.
    pub(super) fn are_exact(&self) -> bool {
        !self.has_forgotten
    }

    pub(super) fn hardest(&self, count: usize) -> Vec<KeyReport> {
        let mut all: Vec<_> = self
            .seen
            .values()
            .filter(|_| !self.selectors.is_empty())
            .collect();
        all.sort_unstable_by_key(|seen| seen.rank());
        let report = |seen: &KeyCounts| KeyReport {
            key: show(&seen.key),
            requests: seen.counts.total(),
            counts: seen.counts,
        };
        all.into_iter().take(count).map(report).collect()
    }

    fn keep_hardest(&mut self, count: usize) {
        let mut all: Vec<_> = self.seen.drain().collect();
        all.select_nth_unstable_by_key(count, |(_, seen)| seen.rank());
        self.seen.extend(all.into_iter().take(count));
    }
}

impl KeyCounts {
    fn rank(&self) -> impl Ord + use<> {
        (
            Reverse((
                self.counts.refused,
                self.counts.delayed,
                self.counts.total(),
            )),
            self.arrival,
        )
    }
}

/// The key with its credentials masked and its long parts cut.
fn kept(key: &Key<'_>, selectors: &[String]) -> Key<'static> {
    let mut kept = Key::new();
    for (part, selector) in key.parts().iter().zip(selectors) {
        kept.push(match part.as_bytes() {
            Some(bytes) if !bytes.is_empty() && names_a_secret(selector) => mask(bytes).into(),
            Some(bytes) if bytes.len() > MAX_PART => bytes[..MAX_PART].to_vec().into(),
            _ => part.clone().into_owned(),
        });
    }
    kept
}

fn show(key: &Key<'_>) -> String {
    let show = |part: &KeyPart<'_>| match part.as_bytes() {
        Some([]) => "(empty)".to_owned(),
        _ => shortened(printable(&part.to_string())),
    };
    match key.parts() {
        [] => "(no key)".to_owned(),
        parts => parts.iter().map(show).collect::<Vec<_>>().join(" / "),
    }
}

/// Enough of a digest for someone who holds the credential to recognise it.
fn mask(secret: &[u8]) -> String {
    let digest = Sha256::digest(secret);
    format!(
        "sha256:{:08x}",
        u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]])
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_new_keys_does_not_hide_a_refused_one() {
        let mut keys = Keys::new(vec!["ip".to_owned()], 64);
        let id = keys.enter(&Key::from("busy"), 0);
        keys.add(
            id,
            Counts {
                refused: 1,
                ..Counts::default()
            },
        );
        for number in 1..10_000_u64 {
            let id = keys.enter(&Key::from(number), number);
            keys.add(
                id,
                Counts {
                    admitted: 2,
                    ..Counts::default()
                },
            );
            assert!(keys.seen.len() <= 64);
        }
        assert_eq!(keys.hardest(1)[0].key, "busy");
        assert!(!keys.are_exact());
    }
}
