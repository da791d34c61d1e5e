use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arc_swap::ArcSwapOption;
use floodwall_core::{Clock, ConfigError};
use tokio::sync::Notify;

use crate::JournalStats;
use crate::config::DegradeConfig;
use crate::journal::{Backlog, Journal};

/// A `Degrade`'s journal, which the settings can replace, and who is draining it.
#[derive(Debug, Default)]
pub(crate) struct Deferrals {
    pub(super) current: ArcSwapOption<Setup>,
    pub(super) drainers: AtomicUsize,
    pub(super) reconfigured: Notify,
}

#[derive(Debug)]
pub(super) struct Setup {
    pub(super) journal: Journal,
    pub(super) max_attempts: u32,
    pub(super) concurrency: usize,
}

impl Deferrals {
    pub(crate) fn configure(
        &self,
        config: &DegradeConfig,
        clock: &Clock,
    ) -> Result<(), ConfigError> {
        let refuse = |problem: String| ConfigError::new("journal", problem);
        let wanted = config
            .journal
            .as_ref()
            .and_then(|path| path.canonicalize().ok());
        let mut left = self.journal();
        let kept = left.take_if(|old| wanted.as_deref() == Some(old.path()));
        let journal = match (kept, &config.journal) {
            (None, Some(path)) => Some(
                Journal::open_or_create(path, clock.clone())
                    .map_err(|error| refuse(error.to_string()))?,
            ),
            (kept, _) => kept,
        };
        if let Some(left) = left {
            left.index().retire().map_err(|waiting| {
                refuse(format!(
                    "{} still has writes waiting ({waiting}); let them run, or drop them, first",
                    left.path().display()
                ))
            })?;
        }
        self.current.store(journal.map(|journal| {
            journal.index().set_capacity(config.journal_size);
            Arc::new(Setup {
                journal,
                max_attempts: config.max_attempts,
                concurrency: config.drain_concurrency,
            })
        }));
        self.reconfigured.notify_waiters();
        Ok(())
    }

    /// Has the tiers that were paused try again now.
    pub(crate) fn resume(&self) {
        if let Some(journal) = self.journal() {
            journal.index().backlog(Backlog::resume);
            journal.index().changed.notify_waiters();
        }
    }

    pub(crate) fn stats(&self) -> Option<JournalStats> {
        Some(JournalStats {
            draining: self.is_draining(),
            ..self.journal()?.stats()
        })
    }

    pub(super) fn is_draining(&self) -> bool {
        self.drainers.load(Ordering::Acquire) > 0
    }

    pub(super) fn journal(&self) -> Option<Journal> {
        Some(self.current.load().as_ref()?.journal.clone())
    }
}
