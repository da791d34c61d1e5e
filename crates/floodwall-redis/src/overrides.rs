//! The fleet's overrides as this node last read them. To the store they are only text.

use std::sync::Weak;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// How long the nodes of a store that has come back may take to put the overrides back in it.
const RESTORE_TIME: Duration = Duration::from_secs(4);

/// Puts the fleet's overrides in force on this node.
pub trait Follower: Send + Sync {
    /// Takes over `text`, which is empty if there have never been any. `now` is the store's time
    /// since 1970. It tells whether it has carried out what is new in them.
    fn adopt(&self, text: &str, now: Duration) -> bool;

    /// The overrides that come of making the changes in `later` to those in `lost`.
    fn merge(&self, lost: &str, later: &str, now: Duration) -> Option<String>;

    /// Whether any of the fleet's overrides is in force.
    fn has_any(&self) -> bool;
}

/// How far a change of the overrides has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reach {
    /// The nodes that have applied it.
    pub applied: u32,
    /// The nodes that the store counts.
    pub nodes: u32,
}

#[derive(Default)]
pub(crate) struct Overrides {
    /// Held while followers are told, so that they hear of revisions in order.
    followers: Mutex<Vec<Weak<dyn Follower>>>,
    known: Mutex<Option<Revision>>,
    /// The revision that this node has applied and not yet said so, or 0.
    pub(crate) unreported: AtomicU64,
    are_newer: AtomicBool,
    last_failure: Mutex<Option<Instant>>,
}

#[derive(Clone)]
pub(crate) struct Revision {
    /// The [`Setup::epoch`](crate::engine::Setup::epoch) under which it was read.
    pub(crate) epoch: u64,
    /// The store's microsecond at which it was written, or later. It is 0 if there is none.
    pub(crate) number: u64,
    /// The number of the first revision that it descends from.
    pub(crate) origin: u64,
    pub(crate) prefix: String,
    pub(crate) text: String,
    /// The store's time at a moment of this node's.
    pub(crate) read: (Duration, Instant),
}

impl Overrides {
    /// What is known of the fleet that the settings of `epoch` name.
    pub(crate) fn known(&self, epoch: u64) -> Option<Revision> {
        self.known
            .lock()
            .clone()
            .filter(|known| known.epoch == epoch)
    }

    pub(crate) fn is_known(&self, epoch: u64) -> bool {
        (self.known.lock().as_ref()).is_some_and(|known| known.epoch == epoch)
    }

    pub(crate) fn known_number(&self, epoch: u64) -> u64 {
        let known = self.known.lock();
        (known.as_ref().filter(|known| known.epoch == epoch)).map_or(0, |known| known.number)
    }

    /// What was last known of the fleet with this prefix, from whichever server.
    pub(crate) fn known_of(&self, prefix: &str) -> Option<Revision> {
        self.known
            .lock()
            .clone()
            .filter(|known| known.prefix == prefix && known.number > 0)
    }

    pub(crate) fn note_failure(&self) {
        *self.last_failure.lock() = Some(Instant::now());
    }

    /// Whether an empty store may be one whose overrides are about to be put back.
    pub(crate) fn may_be_restored(&self) -> bool {
        (self.last_failure.lock()).is_some_and(|failure| failure.elapsed() < RESTORE_TIME)
    }

    /// What the first follower that has an answer says.
    pub(crate) fn ask<T>(&self, question: impl Fn(&dyn Follower) -> Option<T>) -> Option<T> {
        let followers = self.followers.lock().clone();
        (followers.iter()).find_map(|follower| question(&*follower.upgrade()?))
    }

    /// Takes over `revision` and tells the followers, unless a later one is known.
    pub(crate) fn learn(&self, revision: Revision) {
        let mut followers = self.followers.lock();
        let is_later =
            |known: &Revision| (revision.epoch, revision.number) > (known.epoch, known.number);
        if !self.known.lock().as_ref().is_none_or(is_later) {
            return;
        }
        *self.known.lock() = Some(revision.clone());
        followers.retain(|follower| follower.strong_count() > 0);
        followers
            .iter()
            .for_each(|follower| self.tell(follower, &revision));
    }

    pub(crate) fn add_follower(&self, follower: Weak<dyn Follower>) {
        let mut followers = self.followers.lock();
        let known = self.known.lock().clone();
        known
            .iter()
            .for_each(|revision| self.tell(&follower, revision));
        followers.push(follower);
    }

    /// Whether the store holds a format that this release cannot read.
    pub(crate) fn are_newer(&self) -> bool {
        self.are_newer.load(Relaxed)
    }

    pub(crate) fn set_newer(&self, are_newer: bool) {
        self.are_newer.store(are_newer, Relaxed);
    }

    fn tell(&self, follower: &Weak<dyn Follower>, revision: &Revision) {
        let now = revision.read.0 + revision.read.1.elapsed();
        if (follower.upgrade()).is_some_and(|follower| follower.adopt(&revision.text, now)) {
            self.unreported.store(revision.number, Relaxed);
        }
    }
}
