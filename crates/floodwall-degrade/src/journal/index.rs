//! What memory knows of the journal's contents. It changes only after the file has.

use std::mem;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::backlog::{Backlog, OrderingKey};
use super::store::{AttemptResult, RowSummary};
use crate::JournalStats;

/// The most bytes of writes that wait in memory for the disk. One write always may.
const MAX_UNWRITTEN: u64 = 64 << 20;

#[derive(Debug, Default)]
pub(crate) struct JournalIndex {
    state: Mutex<State>,
    /// Told when a turn may have become due.
    pub(crate) changed: Notify,
}

#[derive(Debug, Default)]
struct State {
    backlog: Backlog,
    stats: JournalStats,
    unwritten: u64,
    retired: bool,
    refusing: bool,
}

impl JournalIndex {
    pub(crate) fn stats(&self) -> JournalStats {
        self.state.lock().stats
    }

    pub(crate) fn set_capacity(&self, bytes: u64) {
        self.state.lock().stats.capacity = bytes;
    }

    pub(crate) fn has_waiting(&self, lane: OrderingKey) -> bool {
        self.state.lock().backlog.first(lane).is_some()
    }

    pub(crate) fn backlog<T>(&self, work: impl FnOnce(&mut Backlog) -> T) -> T {
        work(&mut self.state.lock().backlog)
    }

    /// Takes no more writes from now on, unless some are waiting: then it says how many.
    pub(crate) fn retire(&self) -> Result<(), u64> {
        let mut state = self.state.lock();
        state.retired = state.stats.waiting == 0 && state.unwritten == 0;
        state
            .retired
            .then_some(())
            .ok_or(state.stats.waiting.max(1))
    }

    /// Makes room for a write, which `appended` or `not_appended` must follow.
    pub(crate) fn reserve(&self, size: u64) -> bool {
        let mut state = self.state.lock();
        let unwritten = state.unwritten + size;
        let fits = state.stats.bytes + unwritten <= state.stats.capacity
            && (unwritten <= MAX_UNWRITTEN || state.unwritten == 0)
            && !state.retired;
        if fits {
            state.unwritten = unwritten;
        } else if state.refuse() {
            drop(state);
            tracing::warn!("the journal is full, so writes are refused instead of deferred");
        }
        fits
    }

    pub(crate) fn appended(&self, summary: &RowSummary) {
        let mut state = self.state.lock();
        state.unwritten -= summary.size;
        // One write fitting is no recovery while the journal hovers at its limit.
        state.refusing &= state.stats.bytes > state.stats.capacity / 2;
        state.enter(summary);
    }

    /// Gives back a write's room, and says if it is the first of a run to be refused.
    pub(crate) fn not_appended(&self, size: u64) -> bool {
        let mut state = self.state.lock();
        state.unwritten -= size;
        state.refuse()
    }

    pub(crate) fn found(&self, summary: &RowSummary) {
        self.state.lock().enter(summary);
    }

    pub(crate) fn settled(&self, summary: &RowSummary, result: &AttemptResult) {
        let mut state = self.state.lock();
        state.strike(summary, false);
        match result {
            AttemptResult::Done => state.stats.completed += 1,
            AttemptResult::Kept { .. } => state.enter(summary),
        }
    }

    /// Follows the entries for one transaction.
    pub(crate) fn committed(&self) {
        self.state.lock().stats.commits += 1;
        self.changed.notify_waiters();
    }

    pub(crate) fn retried(&self, summaries: &[RowSummary]) -> u64 {
        for summary in summaries {
            let mut state = self.state.lock();
            state.strike(summary, true);
            state.enter(summary);
        }
        self.committed();
        summaries.len() as u64
    }

    pub(crate) fn discarded(&self, summaries: &[RowSummary]) -> u64 {
        for summary in summaries {
            self.state.lock().strike(summary, summary.set_aside);
        }
        self.committed();
        summaries.len() as u64
    }
}

impl State {
    fn enter(&mut self, summary: &RowSummary) {
        self.stats.bytes += summary.size;
        if summary.set_aside {
            self.stats.set_aside += 1;
        } else {
            self.stats.waiting += 1;
            self.backlog
                .add(&summary.tier, summary.lane, summary.position);
        }
    }

    fn strike(&mut self, summary: &RowSummary, was_set_aside: bool) {
        self.stats.bytes -= summary.size;
        if was_set_aside {
            self.stats.set_aside -= 1;
        } else {
            self.stats.waiting -= 1;
            self.backlog.remove(summary.lane, summary.position);
        }
    }

    /// Counts a refusal, and says if it is the first of a run.
    fn refuse(&mut self) -> bool {
        self.stats.refused += 1;
        !mem::replace(&mut self.refusing, true)
    }
}
