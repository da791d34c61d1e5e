//! The changes that go into one transaction.

use floodwall_core::{BoxError, Timestamp};
use tokio::sync::oneshot;

use super::backlog::KeyClaim;
use super::index::Contents;
use super::owner::Owner;
use super::store::{RowSummary, Store};
use crate::journal::storage::Ending;
use crate::journal::write::{State, Write};

pub(super) enum Change {
    /// Adds a write for which the index has reserved room.
    Append(Write),
    /// Records what has become of the write at this position.
    Finish(KeyClaim, u64, Ending),
}

/// A reply that is dropped says that its change failed.
#[derive(Default)]
pub(super) struct Batch(Vec<(Change, oneshot::Sender<()>)>);

/// A row before and after a change.
type Edit = (Option<RowSummary>, Option<RowSummary>);

impl Batch {
    pub(super) fn push(&mut self, change: Change, reply: oneshot::Sender<()>) {
        self.0.push((change, reply));
    }

    pub(super) fn commit(mut self, owner: &mut Owner) {
        if self.has_appends() && !owner.secure() {
            self.refuse_appends(owner);
        }
        if self.0.is_empty() {
            return;
        }
        let edits = match self.write(owner) {
            Ok(edits) => edits,
            Err(error) if self.has_appends() => {
                if self.refuse_appends(owner) {
                    tracing::error!(%error, "the journal cannot be written, so writes are refused");
                }
                // The rest is tried alone, as it may be what frees a full disk.
                return self.commit(owner);
            }
            Err(error) => {
                return tracing::error!(%error, "the journal cannot record that writes have run");
            }
        };
        owner.index.committed(|contents, now| {
            for ((change, _), edit) in self.0.iter().zip(&edits) {
                change.follow(edit, contents, now);
            }
        });
        owner.has_deleted |= edits.iter().any(|(_, after)| after.is_none());
        owner.update_notice();
        // The file can have gone during the commit.
        let is_kept = self.has_appends() && owner.secure();
        if is_kept {
            owner.index.changed.notify_waiters();
        }
        if owner.index.lock().stats.waiting == 0 {
            owner.forget_deleted();
        }
        for (change, reply) in self.0 {
            if is_kept || !matches!(change, Change::Append(_)) {
                let _ = reply.send(());
            }
        }
    }

    fn write(&self, owner: &Owner) -> Result<Vec<Edit>, BoxError> {
        let store = owner.store()?;
        let edits = self.0.iter().map(|(change, _)| change.write(store));
        Ok(store.commit(|| edits.collect())?)
    }

    fn has_appends(&self) -> bool {
        (self.0.iter()).any(|(change, _)| matches!(change, Change::Append(_)))
    }

    /// It says whether these are the first of a run to be refused.
    fn refuse_appends(&mut self, owner: &Owner) -> bool {
        let is_append = |(change, _): &mut (Change, _)| matches!(change, Change::Append(_));
        let (refused, mut is_first): (Vec<_>, _) =
            (self.0.extract_if(.., is_append).collect(), false);
        for (change, _) in &refused {
            if let Change::Append(write) = change {
                let mut contents = owner.index.lock();
                contents.unreserve(write);
                is_first |= contents.refuse();
            }
        }
        is_first
    }
}

impl Change {
    fn write(&self, store: &Store) -> rusqlite::Result<Edit> {
        let (position, ending) = match self {
            Self::Append(write) => return Ok((None, Some(store.append(write)?))),
            Self::Finish(_, position, ending) => (*position, ending),
        };
        // An operator may have dropped it while it ran.
        let Some(before) = store.summary(position)? else {
            return Ok((None, None));
        };
        let mut row = before.clone();
        let after = match ending {
            Ending::Done => store.delete(position).map(|()| None)?,
            Ending::Released(_) => Some(row),
            Ending::Failed {
                progress, new_key, ..
            } => {
                row.lane.key = new_key.unwrap_or(row.lane.key);
                Some(store.set_state(row, State::Waiting, Some(progress))?)
            }
            Ending::SetAside(progress) => {
                Some(store.set_state(row, State::SetAside, Some(progress))?)
            }
        };
        Ok((Some(before), after))
    }

    fn follow(&self, (before, after): &Edit, contents: &mut Contents, now: Timestamp) {
        let due = match self {
            Self::Finish(.., Ending::Failed { delay, .. } | Ending::Released(delay)) => {
                now + *delay
            }
            _ => now,
        };
        before.iter().for_each(|row| contents.remove(row, now));
        after.iter().for_each(|row| contents.add(row, due));
        match self {
            Self::Append(write) => contents.unreserve(write),
            Self::Finish(claim, _, ending) => {
                let has_stayed = after.as_ref().is_some_and(|row| row.lane == claim.lane);
                (contents.backlog).release(claim, if has_stayed { due } else { now });
                contents.stats.completed += u64::from(matches!(ending, Ending::Done));
            }
        }
    }
}
