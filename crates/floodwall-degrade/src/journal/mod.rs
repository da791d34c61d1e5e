//! The storage of deferred writes. It knows nothing of tiers or requests.
//!
//! `storage` says what a place for writes must do. `file` does that with SQLite, and
//! floodwall-redis with a store.

mod entry;
mod error;
#[cfg(feature = "journal")]
mod file;
mod shared;
pub(crate) mod storage;
pub(crate) mod write;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use floodwall_core::{BoxError, Clock, Timestamp};

pub use self::entry::{Entry, Selection};
pub use self::error::JournalError;
#[cfg(feature = "journal")]
use self::file::FileStorage;
pub use self::shared::SharedJournal;
use self::storage::Storage;
use self::write::{State, StoredWrite};
use crate::JournalStats;

/// How many writes are read or changed in one step, so that new writes get their turn between.
const PAGE: usize = 500;
/// The same, for writes that are read with their bodies.
const PAGE_WITH_BODIES: usize = 32;

/// The deferred writes, in a file or a shared store, as an operator sees them.
///
/// Get a running service's from [`Degrade::journal`](crate::Degrade::journal). One process at a
/// time has a file, so `open` only a stopped service's. A file is closed when the last clone is
/// dropped, and its methods need no particular runtime. A store's need tokio.
#[derive(Clone)]
pub struct Journal {
    pub(crate) storage: Arc<dyn Storage>,
    pub(crate) clock: Clock,
}

impl Journal {
    /// Opens a file that exists, and starts its thread. It needs the feature `journal`.
    ///
    /// # Errors
    ///
    /// If the file is missing, damaged, not a journal, newer than this version or in use. It is
    /// left untouched.
    #[cfg(feature = "journal")]
    pub fn open(path: impl AsRef<Path>) -> Result<Self, JournalError> {
        let clock = Clock::system();
        let storage = Arc::new(FileStorage::for_operator(path.as_ref(), clock.clone())?);
        Ok(Self { storage, clock })
    }

    /// The journal in a shared store. The store is not contacted until a method needs it.
    pub fn shared(store: impl Into<SharedJournal>) -> Self {
        Self::in_store(&store.into(), Clock::system())
    }

    /// Where the file is. For a shared journal, it is how its keys begin.
    pub fn path(&self) -> &Path {
        self.storage.path()
    }

    /// Whether it is in a store, where other processes have it too.
    #[doc(hidden)]
    pub fn is_shared(&self) -> bool {
        self.storage.is_shared()
    }

    /// Up to `limit` of the selected writes, oldest first, whose [`position`](Entry::position) is
    /// above `after`. Start with 0, and pass the last position to get the next page.
    ///
    /// # Errors
    ///
    /// If the journal cannot be read.
    pub async fn list(
        &self,
        selection: Selection,
        mut after: u64,
        limit: usize,
    ) -> Result<Vec<Entry>, JournalError> {
        let mut entries = Vec::new();
        while entries.len() < limit {
            let wanted = PAGE.min(limit - entries.len());
            let page = self.page(&selection, &mut after, wanted, false).await?;
            if page.is_empty() {
                break;
            }
            entries.extend(page.into_iter().map(Entry::new));
        }
        Ok(entries)
    }

    /// Has the selected writes that are set aside wait again, with their attempts and their time to
    /// expire renewed, and returns how many there were.
    ///
    /// That includes [overtaken](Entry::overtaken) ones, so list [`Selection::Overtaken`] first.
    ///
    /// # Errors
    ///
    /// If the journal cannot be changed.
    pub async fn retry(&self, selection: Selection) -> Result<u64, JournalError> {
        let selection = match selection {
            Selection::All => Selection::SetAside,
            other => other,
        };
        let (mut after, mut count, mut overtaken) = (0, 0, 0);
        while let page @ [_, ..] = &self.page(&selection, &mut after, PAGE, false).await?[..] {
            overtaken += page
                .iter()
                .filter(|it| it.state == State::Overtaken)
                .count();
            let positions = page.iter().map(|stored| stored.position).collect();
            count += self.named(self.storage.retry(positions, self.now()).await)?;
        }
        match overtaken {
            0 => tracing::info!(count, "set-aside writes are retried by hand"),
            _ => tracing::warn!(count, overtaken, "writes are retried by hand, out of order"),
        }
        Ok(count)
    }

    /// Drops the selected writes for good, and returns how many there were. One that is running
    /// is not interrupted.
    ///
    /// # Errors
    ///
    /// If the journal cannot be changed.
    pub async fn discard(&self, selection: Selection) -> Result<u64, JournalError> {
        let keeps_state = !matches!(selection, Selection::All | Selection::Id(_));
        let (mut after, mut chosen) = (0, Vec::new());
        self.named(self.storage.survey(&[]).await)?;
        let stats = self.stats();
        // New writes must not keep this from ending.
        let most = (stats.waiting + stats.set_aside) as usize;
        while let page @ [_, ..] = &self.page(&selection, &mut after, PAGE, false).await?[..]
            && chosen.len() < most
        {
            chosen.extend((page.iter()).map(|it| (it.position, keeps_state.then_some(it.state))));
        }
        let mut count = 0;
        for page in chosen.chunks(PAGE) {
            count += self.named(self.storage.discard(page.to_vec()).await)?;
        }
        tracing::warn!(count, "deferred writes are dropped by hand");
        Ok(count)
    }

    /// Moves the waiting writes to the end of `other`, in their order, and returns how many there
    /// were. Nothing may be running them. After an error it can be called again.
    ///
    /// # Errors
    ///
    /// If either journal fails. Each write is then in one of them or in both.
    pub async fn move_to(&self, other: &Self) -> Result<u64, JournalError> {
        if Arc::ptr_eq(&self.storage, &other.storage) || self.path() == other.path() {
            let problem = "writes cannot be moved to the journal that they are in";
            return Err(JournalError::io(self.path(), problem));
        }
        let (waiting, mut after, mut count) = (Selection::Waiting, 0, 0);
        loop {
            let page = self.page(&waiting, &mut after, PAGE_WITH_BODIES, true);
            let mut moved = Vec::new();
            for stored in page.await? {
                moved.push((stored.position, None));
                other.named(other.storage.import(stored).await)?;
            }
            if moved.is_empty() {
                return Ok(count);
            }
            count += self.named(self.storage.discard(moved).await)?;
        }
    }

    /// How much it holds: for a shared journal, as of the store's last answer. `capacity` is 0
    /// unless a `Degrade` has opened it, and only [`Degrade::stats`](crate::Degrade::stats) knows
    /// `draining`, `growing` and `dropped`.
    pub fn stats(&self) -> JournalStats {
        self.storage.stats()
    }

    #[cfg(feature = "journal")]
    pub(crate) fn in_file(path: &Path, clock: Clock) -> Result<Self, JournalError> {
        let storage = Arc::new(FileStorage::for_service(path, clock.clone())?);
        Ok(Self { storage, clock })
    }

    pub(crate) fn in_store(store: &SharedJournal, clock: Clock) -> Self {
        let storage = store.open();
        Self { storage, clock }
    }

    /// The time in UTC, in which all stored times are.
    pub(crate) fn now(&self) -> Timestamp {
        self.clock.utc(self.clock.now())
    }

    /// Drops writes that were set aside before `time`, oldest first, until a page has none.
    pub(crate) async fn drop_set_aside(&self, time: Timestamp) -> Result<u64, JournalError> {
        let (mut after, mut count) = (0, 0);
        loop {
            let mut page = (self.page(&Selection::SetAside, &mut after, PAGE, false)).await?;
            page.retain(|stored| stored.progress.failed_at < time);
            if page.is_empty() {
                return Ok(count);
            }
            let old = page.iter().map(|it| (it.position, Some(it.state)));
            count += self.named(self.storage.discard(old.collect()).await)?;
        }
    }

    /// The next page, past which it moves `after`.
    async fn page(
        &self,
        selection: &Selection,
        after: &mut u64,
        limit: usize,
        with_bodies: bool,
    ) -> Result<Vec<StoredWrite>, JournalError> {
        let page = self.storage.list(selection, *after, limit, with_bodies);
        let page = self.named(page.await)?;
        *after = page.last().map_or(*after, |last| last.position);
        Ok(page)
    }

    fn named<T>(&self, result: Result<T, BoxError>) -> Result<T, JournalError> {
        result.map_err(|error| JournalError::io(self.path(), error))
    }
}

impl fmt::Debug for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Journal").field(&self.path()).finish()
    }
}
