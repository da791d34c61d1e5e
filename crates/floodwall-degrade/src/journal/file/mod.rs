//! The journal in a SQLite file.
//!
//! One thread (`writer`) has the file (`owner`), and commits all that is queued for it at once
//! (`batch`). Memory holds only positions and whose turn it is (`index`, `backlog`).

mod backlog;
mod batch;
mod checksum;
mod index;
mod notice;
mod open;
mod owner;
mod paths;
mod store;
#[cfg(test)]
mod tests;
mod writer;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use floodwall_core::{BoxError, Clock, Name, Timestamp};
use tokio::sync::Notify;

use self::backlog::KeyClaim;
use self::batch::Change;
use self::index::JournalIndex;
use self::owner::Owner;
use self::store::{RowSummary, Store};
use self::writer::Writer;
use super::entry::Selection;
use super::error::{JournalError, Problem};
use super::storage::{Claim, Ending, Next, Oldest, Storage, StorageSettings, TierBacklog};
use super::write::{Progress, State, StoredWrite, Write};
use crate::JournalStats;

pub(super) struct FileStorage {
    path: PathBuf,
    index: Arc<JournalIndex>,
    writer: Writer,
}

/// Lines a lane up again if its claim is dropped unfinished.
struct ReleaseOnDrop(Arc<JournalIndex>, KeyClaim);

impl FileStorage {
    /// Creates the file if there is none, and stands by while another process has it.
    pub(super) fn for_service(path: &Path, clock: Clock) -> Result<Self, JournalError> {
        let home = open::create(path).and_then(|()| paths::home(path));
        let home = home.map_err(|error| JournalError::io(path, error))?;
        Self::start(path, Some(home), clock)
    }

    pub(super) fn for_operator(path: &Path, clock: Clock) -> Result<Self, JournalError> {
        if fs::metadata(path).is_ok_and(|file| file.len() == 0) {
            let problem = Problem::Damaged("it is empty".into());
            return Err(JournalError::new(path, problem));
        }
        Self::start(path, None, clock)
    }

    fn start(path: &Path, home: Option<PathBuf>, clock: Clock) -> Result<Self, JournalError> {
        let path = (path.canonicalize()).map_err(|error| JournalError::io(path, error))?;
        let index = Arc::new(JournalIndex::new(clock));
        let owner = Owner::new(path.clone(), home, Arc::clone(&index))?;
        let writer = Writer::start(owner).map_err(|error| JournalError::io(&path, error))?;
        Ok(Self {
            path,
            index,
            writer,
        })
    }

    /// Changes rows in one transaction, and counts those to which the change `applies`. `edit`
    /// gives the row as it then is, or `None` once it is deleted.
    async fn edit<T: Send + 'static>(
        &self,
        rows: Vec<(u64, T)>,
        applies: impl Fn(&RowSummary, &T) -> bool + Send + 'static,
        edit: impl Fn(&Store, RowSummary) -> rusqlite::Result<Option<RowSummary>> + Send + 'static,
    ) -> Result<u64, BoxError> {
        let task = move |owner: &mut Owner| {
            let (store, mut edits) = (owner.store()?, Vec::new());
            store.commit(|| {
                for (position, item) in &rows {
                    if let Some(row) = store.summary(*position)?.filter(|row| applies(row, item)) {
                        edits.push((row.clone(), edit(store, row)?));
                    }
                }
                Ok(())
            })?;
            owner.index.committed(|contents, now| {
                for (before, after) in &edits {
                    contents.remove(before, now);
                    after.iter().for_each(|row| contents.add(row, now));
                }
            });
            owner.has_deleted |= edits.iter().any(|(_, after)| after.is_none());
            owner.update_notice();
            owner.index.changed.notify_waiters();
            Ok(edits.len() as u64)
        };
        self.writer.run(task).await
    }
}

#[async_trait]
impl Storage for FileStorage {
    fn path(&self) -> &Path {
        &self.path
    }

    fn is_shared(&self) -> bool {
        false
    }

    fn configure(&self, settings: StorageSettings) {
        self.index.lock().stats.capacity = settings.capacity;
    }

    fn stats(&self) -> JournalStats {
        self.index.lock().stats
    }

    fn changed(&self) -> &Notify {
        &self.index.changed
    }

    fn retire(&self) -> Result<(), u64> {
        self.index.retire()
    }

    async fn append(&self, write: Write) -> bool {
        self.index.reserve(&write) && self.writer.change(Change::Append(write)).await
    }

    async fn import(&self, stored: StoredWrite) -> Result<(), BoxError> {
        let task = move |owner: &mut Owner| {
            let (store, clock) = (owner.store()?, &owner.index.clock);
            let id = Selection::Id(stored.write.id.clone());
            if store.list(&id, 0, 1, false)?.is_empty() {
                store.upgrade(clock.utc(clock.now()))?;
                let row = store.commit(|| store.import(&stored))?;
                (owner.index).committed(|contents, now| contents.add(&row, now));
                owner.update_notice();
                owner.index.changed.notify_waiters();
            }
            (owner.secure().then_some(())).ok_or_else(|| "the file is gone".into())
        };
        self.writer.run(task).await
    }

    async fn oldest(&self, subjects: &[u64]) -> Result<Vec<Oldest>, BoxError> {
        if let Some(oldest) = self.index.oldest(subjects) {
            return Ok(oldest);
        }
        let subjects = subjects.to_vec();
        let task = move |owner: &mut Owner| {
            owner.secure();
            match owner.index.oldest(&subjects) {
                None if owner.others_may_have(&subjects) => Err("another process has it".into()),
                known => Ok(known.unwrap_or_default()),
            }
        };
        self.writer.run(task).await
    }

    async fn overtake(&self, oldest: Oldest, before: u64) -> Result<(), BoxError> {
        let positions = self.index.lock().backlog.positions(oldest, before);
        let rows = positions.into_iter().map(|it| (it, ())).collect();
        let overtaken = self.edit(
            rows,
            |row, ()| row.state == State::SetAside,
            |store, row| store.set_state(row, State::Overtaken, None).map(Some),
        );
        overtaken.await.map(drop)
    }

    async fn survey(&self, _: &[Name]) -> Result<Vec<TierBacklog>, BoxError> {
        Ok(self.index.lock().backlog.waiting_by_tier())
    }

    fn has_waiting(&self, tier: &Name) -> bool {
        let tiers = self.index.lock().backlog.waiting_by_tier();
        tiers.iter().any(|backlog| backlog.tier == *tier)
    }

    async fn claim(&self, tier: &Name, _: Duration) -> Result<Next, BoxError> {
        let now = self.index.clock.now();
        let claimed = self.index.lock().backlog.claim(tier, now);
        let (lane, position) = match claimed {
            Ok(claimed) => claimed,
            Err(due) => return Ok(due.map_or(Next::Empty, |due| Next::DueIn(due.since(now)))),
        };
        let (token, guard) = (lane.token, ReleaseOnDrop(Arc::clone(&self.index), lane));
        let mut found = self.list(&Selection::All, position - 1, 1, true).await?;
        // An operator may just have dropped it.
        Ok(match found.pop().filter(|it| it.position == position) {
            None => Next::DueIn(Duration::ZERO),
            Some(stored) => Next::Claimed(Box::new(Claim {
                stored,
                token,
                guard: Some(Box::new(guard)),
            })),
        })
    }

    async fn renew(&self, _: &Claim, _: Duration) -> Result<bool, BoxError> {
        Ok(true)
    }

    async fn finish(&self, claim: &Claim, ending: &Ending) -> Result<bool, BoxError> {
        let lane = KeyClaim {
            tier: claim.stored.write.tier.clone(),
            lane: claim.stored.write.lane,
            token: claim.token,
        };
        if let Ending::Released(delay) = ending {
            let due = self.index.clock.now() + *delay;
            return Ok(self.index.lock().backlog.release(&lane, due));
        }
        let change = Change::Finish(lane, claim.stored.position, ending.clone());
        (self.writer.change(change).await.then_some(true)).ok_or_else(|| "it has failed".into())
    }

    async fn list(
        &self,
        selection: &Selection,
        after: u64,
        limit: usize,
        with_bodies: bool,
    ) -> Result<Vec<StoredWrite>, BoxError> {
        let selection = selection.clone();
        let task = move |owner: &mut Owner| {
            Ok((owner.store()?).list(&selection, after, limit, with_bodies)?)
        };
        self.writer.run(task).await
    }

    async fn retry(&self, positions: Vec<u64>, now: Timestamp) -> Result<u64, BoxError> {
        let (rows, afresh) = (positions.into_iter().map(|it| (it, ())), Progress::new(now));
        let retried = self.edit(
            rows.collect(),
            |row, ()| row.state != State::Waiting,
            move |store, row| (store.set_state(row, State::Waiting, Some(&afresh))).map(Some),
        );
        retried.await
    }

    async fn discard(&self, writes: Vec<(u64, Option<State>)>) -> Result<u64, BoxError> {
        let discarded = self.edit(
            writes,
            |row, state| state.is_none_or(|state| state == row.state),
            |store, row| store.delete(row.position).map(|()| None),
        );
        discarded.await
    }

    async fn close(&self) {
        self.writer.close().await;
    }
}

impl Drop for ReleaseOnDrop {
    fn drop(&mut self) {
        let was_held = self.0.lock().backlog.release(&self.1, self.0.clock.now());
        if was_held {
            self.0.changed.notify_waiters();
        }
    }
}
