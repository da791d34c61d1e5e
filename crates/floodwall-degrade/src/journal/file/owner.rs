//! Having the file: waiting for it, taking it over, noticing that it is gone, and letting go.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{io, mem};

use floodwall_core::{BoxError, Timestamp};

use super::index::JournalIndex;
use super::notice::{Notice, Posted};
use super::open;
use super::paths::{self, FileId, log_of};
use super::store::Store;
use crate::journal::entry::Selection;
use crate::journal::error::{JournalError, Problem};

/// How many writes of an earlier release are copied in one transaction.
const PAGE: usize = 64;

/// The file, as the thread that uses it has it.
pub(super) struct Owner {
    pub(super) index: Arc<JournalIndex>,
    /// Whether the log still has a write that is deleted.
    pub(super) has_deleted: bool,
    /// The file's real path.
    path: PathBuf,
    /// The path in a service's settings. An operator has none.
    home: Option<PathBuf>,
    tenure: Tenure,
    /// The last trouble that was logged.
    trouble: String,
}

enum Tenure {
    /// Another process has it.
    Standby,
    Held(Held),
    Closed,
}

struct Held {
    store: Store,
    /// The database and its log.
    files: [Option<FileId>; 2],
    notice: Option<Notice>,
}

impl Owner {
    /// A service, which has a `home`, stands by if the file is in use.
    pub(super) fn new(
        path: PathBuf,
        home: Option<PathBuf>,
        index: Arc<JournalIndex>,
    ) -> Result<Self, JournalError> {
        let mut owner = Self {
            index,
            has_deleted: false,
            path,
            home,
            tenure: Tenure::Standby,
            trouble: String::new(),
        };
        match owner.acquire() {
            Err(error) if error.is_in_use() && owner.home.is_some() => owner.report(&error),
            acquired => acquired?,
        }
        Ok(owner)
    }

    pub(super) fn is_standing_by(&self) -> bool {
        matches!(self.tenure, Tenure::Standby)
    }

    pub(super) fn store(&self) -> Result<&Store, BoxError> {
        match &self.tenure {
            Tenure::Held(held) => Ok(&held.store),
            Tenure::Standby => Err(JournalError::new(&self.path, Problem::InUse).into()),
            Tenure::Closed => Err("the service has shut down".into()),
        }
    }

    /// Takes the file over if it is free, or writes it anew if it is gone. It says whether what is
    /// committed now will be found after a restart.
    pub(super) fn secure(&mut self) -> bool {
        let result = match &self.tenure {
            Tenure::Closed => return false,
            Tenure::Held(held) if held.files == files_at(&self.path) => Ok(()),
            Tenure::Held(_) => (self.restore()).map_err(|it| JournalError::io(&self.path, it)),
            Tenure::Standby => (self.acquire())
                .inspect(|()| tracing::info!(path = ?self.path, "the journal is taken over")),
        };
        self.index.lock().stats.available = result.is_ok();
        result.inspect_err(|error| self.report(error)).is_ok()
    }

    /// Whether a process that has the file, or had it last, may have writes of these subjects.
    pub(super) fn others_may_have(&self, subjects: &[u64]) -> bool {
        let files = self.earlier_files().into_iter().chain([self.path.clone()]);
        let notices: Vec<_> = files.filter_map(|file| Posted::read(&file)).collect();
        // A release from before there were notices may have anybody's.
        (notices.is_empty() && self.is_standing_by())
            || (notices.iter()).any(|posted| subjects.iter().any(|&it| posted.may_have(it)))
    }

    /// Tells other processes which subjects now have writes waiting.
    pub(super) fn update_notice(&mut self) {
        let head = self.index.lock().subjects.take_head(false);
        if let (Some(head), Tenure::Held(held)) = (head, &mut self.tenure)
            && let Some(Err(error)) = held.notice.as_mut().map(|notice| notice.update(&head))
        {
            self.report(&JournalError::io(&self.path, error));
        }
    }

    /// Leaves nothing readable of the writes that have been deleted.
    pub(super) fn forget_deleted(&mut self) {
        if self.has_deleted && self.store().is_ok_and(|store| store.empty_log().is_ok()) {
            self.has_deleted = false;
        }
    }

    pub(super) fn close(&mut self) {
        if matches!(self.tenure, Tenure::Held(_)) {
            let stats = self.index.lock().stats;
            match (self.secure(), stats.waiting + stats.set_aside) {
                (true, 0) => Notice::remove(&self.path),
                (false, count @ 1..) => tracing::error!(count, "writes are lost with their file"),
                _ => {}
            }
        }
        let mut contents = self.index.lock();
        (contents.is_current, contents.stats.available) = (false, false);
        drop(contents);
        self.tenure = Tenure::Closed;
    }

    /// Takes the file, and the writes that earlier releases have left, or else nothing.
    fn acquire(&mut self) -> Result<(), JournalError> {
        let mut earlier = Vec::new();
        for path in self.earlier_files() {
            match Store::open(&path) {
                Ok(store) => earlier.push((path, store)),
                Err(error) if error.is_in_use() => return Err(error),
                Err(error) => tracing::error!(%error, "an earlier release's writes stay behind"),
            }
        }
        let failed = |error: BoxError| JournalError::io(&self.path, error);
        if self.home.is_some() {
            open::create(&self.path).map_err(|error| failed(error.into()))?;
        }
        let store = Store::open(&self.path)?;
        let mut rows = Vec::new();
        let load = || -> Result<(), BoxError> {
            if self.home.is_some() {
                store.upgrade(self.index.clock.utc(self.index.clock.now()))?;
            }
            for (path, old) in earlier {
                let count = adopt(&old, &store)?;
                Notice::remove(&path);
                tracing::info!(count, from = ?path, "writes are taken over from another release");
            }
            Ok(store.each_summary(|row| rows.push(row))?)
        };
        load().map_err(failed)?;
        let mut contents = self.index.lock();
        (rows.iter()).for_each(|row| contents.add(row, Timestamp::EPOCH));
        drop(contents);
        self.hold(store);
        let mut contents = self.index.lock();
        (contents.is_current, contents.stats.available) = (true, true);
        drop(contents);
        self.index.changed.notify_waiters();
        Ok(())
    }

    fn hold(&mut self, store: Store) {
        let head = self.index.lock().subjects.take_head(true);
        let posted = (self.home.as_ref().zip(head))
            .map(|(home, head)| Notice::post(&self.path, &head, home))
            .transpose();
        let notice = posted.inspect_err(|error| {
            tracing::error!(%error, path = ?self.path, "the journal's -owner file cannot be written");
        });
        self.trouble.clear();
        self.tenure = Tenure::Held(Held {
            store,
            files: files_at(&self.path),
            notice: notice.ok().flatten(),
        });
    }

    /// The journals that this one's settings led to before a deploy swapped a link.
    fn earlier_files(&self) -> Vec<PathBuf> {
        let Some(home) = &self.home else {
            return Vec::new();
        };
        let mut files = paths::in_other_releases(home);
        files.retain(|file| *file != self.path);
        files.retain(|file| Posted::read(file).is_some_and(|posted| posted.is_for(home)));
        files
    }

    /// Copies the database, which is open although it has lost its name or its log, into place.
    fn restore(&mut self) -> Result<(), BoxError> {
        let Tenure::Held(held) = &self.tenure else {
            return Ok(());
        };
        let is_there = FileId::of(&self.path) == held.files[0];
        // If a deploy has removed the old release, the settings lead into the new one.
        let vacant = |home: &&PathBuf| !is_there && fs::symlink_metadata(home).is_err();
        let target = self.home.as_ref().filter(vacant).unwrap_or(&self.path);
        if !is_there && target.exists() {
            return Err("another file has taken its place".into());
        }
        let copy = paths::with_suffix(target, "-copy");
        let _ = fs::remove_file(&copy);
        open::create(&copy).map_err(|error| format!("it is gone, and cannot be made: {error}"))?;
        held.store.copy_to(&copy)?;
        File::options().write(true).open(&copy)?.sync_all()?;
        match fs::remove_file(log_of(target)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
            _ => fs::rename(&copy, target)?,
        }
        let target = target.canonicalize()?;
        // SQLite syncs the folder when it creates the new log.
        let store = Store::open(&target)?;
        let old = mem::replace(&mut self.path, target);
        tracing::error!(gone = ?old, path = ?self.path, "the journal's file is written anew");
        self.hold(store);
        Ok(())
    }

    fn report(&mut self, error: &JournalError) {
        let trouble = error.to_string();
        match mem::replace(&mut self.trouble, trouble) == self.trouble {
            true => {}
            false if error.is_in_use() => {
                tracing::warn!(%error, "nothing is deferred until the journal is free");
            }
            false => tracing::error!(%error, "the journal has failed"),
        }
    }
}

fn files_at(path: &Path) -> [Option<FileId>; 2] {
    [FileId::of(path), FileId::of(&log_of(path))]
}

/// Moves every write. If that is cut short, the next try skips those that have arrived.
fn adopt(old: &Store, new: &Store) -> rusqlite::Result<usize> {
    let (known, mut count) = (new.ids()?, 0);
    while let page @ [_, ..] = &old.list(&Selection::All, 0, PAGE, true)?[..] {
        let mut unknown = page.iter().filter(|it| !known.contains(&it.write.id));
        new.commit(|| unknown.try_for_each(|stored| new.import(stored).map(drop)))?;
        old.commit(|| (page.iter()).try_for_each(|stored| old.delete(stored.position)))?;
        count += page.len();
    }
    Ok(count)
}
