//! What memory knows of the file's contents. It changes only after the file has.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::mem;

use floodwall_core::{Clock, Timestamp};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use super::backlog::Backlog;
use super::notice::Subjects;
use super::store::RowSummary;
use crate::JournalStats;
use crate::journal::storage::Oldest;
use crate::journal::write::{State, Write};

/// The most bytes of writes that wait in memory for the disk. One write always may.
const MAX_UNWRITTEN: u64 = 64 << 20;

#[derive(Debug)]
pub(super) struct JournalIndex {
    contents: Mutex<Contents>,
    pub(super) clock: Clock,
    /// Told when a lane may have become due.
    pub(super) changed: Notify,
}

#[derive(Debug, Default)]
pub(super) struct Contents {
    pub(super) backlog: Backlog,
    pub(super) stats: JournalStats,
    pub(super) subjects: Subjects,
    /// Whether this process has the file, so that the rest is the truth.
    pub(super) is_current: bool,
    /// The bytes of each caller's writes, with those on their way to the disk.
    callers: HashMap<u64, u64>,
    unwritten: u64,
    is_retired: bool,
    is_refusing: bool,
}

impl JournalIndex {
    pub(super) fn new(clock: Clock) -> Self {
        let mut contents = Contents::default();
        contents.stats.durability = "synced";
        Self {
            contents: Mutex::new(contents),
            clock,
            changed: Notify::new(),
        }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock()
    }

    /// It is `None` unless this process has the file.
    pub(super) fn oldest(&self, subjects: &[u64]) -> Option<Vec<Oldest>> {
        let contents = self.lock();
        let oldest = subjects.iter().flat_map(|&it| contents.backlog.oldest(it));
        contents.is_current.then(|| oldest.collect())
    }

    /// Follows one transaction.
    pub(super) fn committed(&self, change: impl FnOnce(&mut Contents, Timestamp)) {
        let mut contents = self.lock();
        change(&mut contents, self.clock.now());
        contents.stats.commits += 1;
    }

    /// Takes no more writes from now on, unless some are waiting: then it says how many.
    pub(super) fn retire(&self) -> Result<(), u64> {
        let mut contents = self.lock();
        contents.is_retired = contents.stats.waiting == 0 && contents.unwritten == 0;
        let waiting = contents.stats.waiting.max(1);
        contents.is_retired.then_some(()).ok_or(waiting)
    }

    /// Makes room for a write, which [`Contents::unreserve`] must follow.
    pub(super) fn reserve(&self, write: &Write) -> bool {
        let (mut contents, size) = (self.lock(), write.size());
        let used = contents.stats.bytes + contents.unwritten;
        let free = contents.stats.capacity.saturating_sub(used);
        let held = contents.callers.get(&write.caller).copied().unwrap_or(0);
        let fits = size.max(held) <= free
            && (contents.unwritten + size <= MAX_UNWRITTEN || contents.unwritten == 0)
            && !contents.is_retired;
        if fits {
            contents.unwritten += size;
            *contents.callers.entry(write.caller).or_default() += size;
            // One write fitting is no recovery while the journal hovers at a limit.
            contents.is_refusing &= used > contents.stats.capacity / 4;
        } else if contents.refuse() {
            drop(contents);
            tracing::warn!(
                "the journal, or a caller's share of it, is full, so writes are refused"
            );
        }
        fits
    }
}

impl Contents {
    pub(super) fn unreserve(&mut self, write: &Write) {
        self.unwritten -= write.size();
        self.free(write.caller, write.size());
    }

    /// If the row starts a lane, that is due at `due`.
    pub(super) fn add(&mut self, row: &RowSummary, due: Timestamp) {
        self.stats.bytes += row.size;
        *self.callers.entry(row.caller).or_default() += row.size;
        if row.state == State::Waiting {
            self.stats.waiting += 1;
            row.subjects().for_each(|it| self.subjects.add(it));
        } else {
            self.stats.set_aside += 1;
        }
        self.backlog.add(row, due);
    }

    pub(super) fn remove(&mut self, row: &RowSummary, now: Timestamp) {
        self.stats.bytes -= row.size;
        self.free(row.caller, row.size);
        if row.state == State::Waiting {
            self.stats.waiting -= 1;
            row.subjects().for_each(|it| self.subjects.remove(it));
        } else {
            self.stats.set_aside -= 1;
        }
        self.backlog.remove(row, now);
    }

    /// Counts a refusal, and says if it is the first of a run.
    pub(super) fn refuse(&mut self) -> bool {
        self.stats.refused += 1;
        !mem::replace(&mut self.is_refusing, true)
    }

    fn free(&mut self, caller: u64, size: u64) {
        if let Entry::Occupied(mut held) = self.callers.entry(caller) {
            *held.get_mut() -= size;
            if *held.get() == 0 {
                held.remove();
            }
        }
    }
}
