//! What a place for deferred writes must do. It keeps queues and claims, and decides nothing: when a
//! write runs, waits or is set aside is the same for every storage.

use std::any::Any;
use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use floodwall_core::{BoxError, Name, Timestamp};
use tokio::sync::Notify;

use super::entry::Selection;
use super::write::{Progress, State, StoredWrite, Write};
use crate::JournalStats;

/// A file or a shared store. A change is durable when its method returns.
///
/// Waiting writes with the same [`OrderingKey`](super::write::OrderingKey) form a queue in the order of their
/// positions. A lane is due at some time, and has at most one claim.
#[async_trait]
pub trait Storage: Send + Sync + 'static {
    /// Where it is.
    fn path(&self) -> &Path;

    /// Whether other processes add and run writes too.
    fn is_shared(&self) -> bool;

    /// Whether a write may go to the app when [`oldest`](Self::oldest) has failed.
    fn allows_on_error(&self) -> bool {
        false
    }

    /// Applies the settings.
    fn configure(&self, settings: StorageSettings);

    /// What is known without asking.
    fn stats(&self) -> JournalStats;

    /// Told when this process has given a lane something to run.
    fn changed(&self) -> &Notify;

    /// Takes no more writes from now on, unless some are waiting: then it says how many.
    fn retire(&self) -> Result<(), u64>;

    /// Adds a write to the end of its lane, and says whether it is kept.
    ///
    /// The write must fit, and its caller may not hold more bytes already than are still free. So
    /// one caller gets half of the room, a second half of the rest, and so on.
    async fn append(&self, write: Write) -> bool;

    /// Adds a waiting write from another journal, whatever the room, unless its id is here already.
    async fn import(&self, stored: StoredWrite) -> Result<(), BoxError>;

    /// For each of `subjects` and each scheme, the oldest write that waits, and the oldest that is
    /// set aside and not overtaken. It covers every write whose `append` has returned.
    async fn oldest(&self, subjects: &[u64]) -> Result<Vec<Oldest>, BoxError>;

    /// Marks the writes that are set aside in `oldest`'s lane before this position as overtaken.
    async fn overtake(&self, oldest: Oldest, before: u64) -> Result<(), BoxError>;

    /// How many writes wait in each tier that has any. It brings [`stats`](Self::stats) up to date.
    /// Other processes hear that this one runs the writes of `own_tiers`.
    async fn survey(&self, own_tiers: &[Name]) -> Result<Vec<TierBacklog>, BoxError>;

    /// Whether the tier has writes waiting, as far as is known without asking.
    fn has_waiting(&self, tier: &Name) -> bool;

    /// Claims the tier's lane that has been due longest. In a shared store that lasts for `lease`.
    async fn claim(&self, tier: &Name, lease: Duration) -> Result<Next, BoxError>;

    /// Has the claim last for `lease` from now, and says whether it was still held.
    async fn renew(&self, claim: &Claim, lease: Duration) -> Result<bool, BoxError>;

    /// Ends the claim, and says whether it was still held. If not, nothing changes.
    async fn finish(&self, claim: &Claim, ending: &Ending) -> Result<bool, BoxError>;

    /// The oldest of the selected writes whose position is above `after`: at most `limit`, and none
    /// only if there are no more.
    async fn list(
        &self,
        selection: &Selection,
        after: u64,
        limit: usize,
        with_bodies: bool,
    ) -> Result<Vec<StoredWrite>, BoxError>;

    /// Has those of the writes that are set aside wait afresh from `now`, and counts them.
    async fn retry(&self, positions: Vec<u64>, now: Timestamp) -> Result<u64, BoxError>;

    /// Deletes those of the writes that are still in their given state, and counts them.
    async fn discard(&self, writes: Vec<(u64, Option<State>)>) -> Result<u64, BoxError>;

    /// Lets another process have it.
    async fn close(&self);
}

/// The settings that a [`Storage`] acts on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StorageSettings {
    /// The most bytes that writes may count for.
    pub capacity: u64,
    /// Whether an append waits until a store's append-only file is synced.
    pub wait_aof: bool,
    /// How many of a store's replicas an append waits for.
    pub wait_replicas: u32,
}

/// The writes that wait in one tier.
#[derive(Clone, Debug)]
pub struct TierBacklog {
    /// The tier's name.
    pub tier: Name,
    /// How many there are.
    pub waiting: u64,
    /// Whether a process that has the tier has been heard from lately, in a shared store.
    pub is_attended: bool,
}

/// The first of a subject's writes under one scheme.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Oldest {
    /// A write's lane key or, while it waits, also its caller.
    pub subject: u64,
    /// Its lane's scheme.
    pub scheme: u64,
    /// Whether it is set aside, or else waiting.
    pub is_set_aside: bool,
    /// Its position.
    pub position: u64,
}

/// What a tier has to run.
#[derive(Debug)]
pub enum Next {
    /// This write, now.
    Claimed(Box<Claim>),
    /// Nothing for this long.
    DueIn(Duration),
    /// Nothing.
    Empty,
}

/// The right to run a lane's first write.
#[derive(Debug)]
pub struct Claim {
    /// The write.
    pub stored: StoredWrite,
    /// Tells this claim from any other on the lane.
    pub token: u64,
    /// Frees the lane when it is dropped, in a storage whose claims do not expire.
    pub guard: Option<Box<dyn Any + Send + Sync>>,
}

/// What becomes of a claimed write.
#[derive(Clone, Debug)]
pub enum Ending {
    /// It is deleted.
    Done,
    /// It stays as it was, and its lane is due after this long.
    Released(Duration),
    /// It has failed, and is due again after `delay`.
    Failed {
        /// How it has fared.
        progress: Progress,
        /// How long it waits.
        delay: Duration,
        /// The key of a new lane to wait in, which frees the old one at once.
        new_key: Option<u64>,
    },
    /// It leaves its lane.
    SetAside(Progress),
}
