//! The storage of deferred writes. It knows nothing of tiers or requests.
//!
//! One thread owns the file (`store`) and commits all that is queued for it at once (`writer`).
//! Memory holds only each caller's positions and whose turn it is (`backlog`), from which
//! the drain picks what to run.

mod backlog;
mod checksum;
mod entry;
mod error;
mod file;
mod index;
mod store;
mod version;
mod write;
mod writer;

use std::fmt;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use floodwall_core::Clock;

pub(crate) use self::backlog::{Backlog, Health, OrderingKey};
pub use self::entry::{Entry, Selection};
pub use self::error::JournalError;
use self::error::Problem;
use self::index::JournalIndex;
use self::store::Store;
pub(crate) use self::store::{AttemptResult, Queued};
pub(crate) use self::write::{Write, decode, encode};
use self::writer::Writer;
use crate::JournalStats;

/// The file of deferred writes, as an operator sees it.
///
/// One process at a time has the file. Get a running service's from
/// [`Degrade::journal`](crate::Degrade::journal), and [`open`](Self::open) a stopped one's. The
/// methods need no particular runtime. The file is closed when the last clone is dropped.
#[derive(Clone)]
pub struct Journal {
    path: Arc<Path>,
    pub(crate) writer: Arc<Writer>,
    pub(crate) clock: Clock,
}

impl Journal {
    /// Opens a journal that exists, and starts its thread.
    ///
    /// # Errors
    ///
    /// If the file is missing, damaged, not a journal, newer than this version or in use. It is
    /// left untouched.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, JournalError> {
        let path = path.as_ref();
        if fs::metadata(path).is_ok_and(|file| file.len() == 0) {
            let problem = Problem::Damaged("it is empty".into());
            return Err(JournalError::new(path, problem));
        }
        Self::start(path, Clock::system())
    }

    /// An empty file becomes a journal.
    fn start(path: &Path, clock: Clock) -> Result<Self, JournalError> {
        let path = (path.canonicalize()).map_err(|error| JournalError::io(path, error))?;
        let store = Store::open(&path)?;
        let writer = Writer::start(store).map_err(|error| JournalError::io(&path, error))?;
        Ok(Self {
            path: path.into(),
            writer: Arc::new(writer),
            clock,
        })
    }

    /// Where the file is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Up to `limit` of the selected writes, oldest first, whose [`position`](Entry::position) is
    /// above `after`. Start with 0, and pass the last position to get the next page.
    ///
    /// # Errors
    ///
    /// If the file cannot be read.
    pub async fn list(
        &self,
        selection: Selection,
        after: u64,
        limit: usize,
    ) -> Result<Vec<Entry>, JournalError> {
        self.run(move |store, _| store.list(&selection, after, limit))
            .await
    }

    /// Has the selected writes that are set aside wait again, with their attempts and their time to
    /// expire renewed, and returns how many there were.
    ///
    /// # Errors
    ///
    /// If the file cannot be changed.
    pub async fn retry(&self, selection: Selection) -> Result<u64, JournalError> {
        let now = self.clock.utc(self.clock.now());
        let retried =
            self.run(move |store, index| Ok(index.retried(&store.retry(&selection, now)?)));
        let count = retried.await?;
        tracing::info!(count, "set-aside writes are retried by hand");
        Ok(count)
    }

    /// Drops the selected writes for good, and returns how many there were. One that is running
    /// is not interrupted.
    ///
    /// # Errors
    ///
    /// If the file cannot be changed.
    pub async fn discard(&self, selection: Selection) -> Result<u64, JournalError> {
        let discarded =
            self.run(move |store, index| Ok(index.discarded(&store.discard(&selection)?)));
        let count = discarded.await?;
        tracing::warn!(count, "deferred writes are dropped by hand");
        Ok(count)
    }

    /// How much it holds. `capacity` is 0 unless a `Degrade` has opened it, and only
    /// [`Degrade::stats`](crate::Degrade::stats) knows whether it is `draining`.
    pub fn stats(&self) -> JournalStats {
        self.index().stats()
    }

    pub(crate) fn open_or_create(path: &Path, clock: Clock) -> Result<Self, JournalError> {
        file::create(path).map_err(|error| JournalError::io(path, error))?;
        Self::start(path, clock)
    }

    pub(crate) fn index(&self) -> &JournalIndex {
        self.writer.index()
    }

    pub(crate) async fn run<T: Send + 'static>(
        &self,
        task: impl FnOnce(&Store, &JournalIndex) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, JournalError> {
        let output = self.writer.run(task).await;
        output.map_err(|error| JournalError::io(&self.path, error))
    }
}

impl fmt::Debug for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Journal").field(&self.path).finish()
    }
}
