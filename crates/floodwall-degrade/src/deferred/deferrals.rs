use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use floodwall_core::{Clock, ConfigError, Name};
use tokio::sync::{Notify, RwLock};

use super::credentials::Credentials;
use super::lane;
use super::successes::Successes;
use crate::config::DegradeConfig;
use crate::journal::storage::StorageSettings;
use crate::journal::{Journal, SharedJournal};
use crate::{JournalStats, Tier, Writes};

/// A `Degrade`'s journal, which the settings can replace, and who is draining it.
#[derive(Default)]
pub(crate) struct Deferrals {
    current: ArcSwapOption<Setup>,
    /// The futures of `run_deferred` that exist.
    pub(super) drainers: AtomicUsize,
    /// Each of them that has been polled holds this for reading.
    pub(super) running: RwLock<()>,
    has_stopped: AtomicBool,
    /// Told when the settings or a switch change, and at a stop.
    pub(super) reconfigured: Notify,
    pub(super) is_growing: AtomicBool,
    pub(super) dropped: AtomicU64,
}

/// The journal, with the settings in force.
pub(super) struct Setup {
    pub(super) journal: Journal,
    pub(super) credentials: Arc<Credentials>,
    pub(super) successes: Successes,
    pub(super) max_attempts: u32,
    pub(super) concurrency: usize,
    pub(super) keep_set_aside: Duration,
    pub(super) lease: Duration,
    /// The tiers that defer, and their schemes.
    pub(super) tiers: Vec<Name>,
    pub(super) schemes: Vec<u64>,
    source: Source,
    stripes: AtomicU64,
}

/// What the settings say of where the journal is.
#[derive(Clone, PartialEq)]
enum Source {
    File(Box<Path>),
    Store(SharedJournal),
}

impl Deferrals {
    pub(crate) fn configure(
        &self,
        config: &DegradeConfig,
        clock: &Clock,
    ) -> Result<(), ConfigError> {
        let file = config.journal.as_deref().map(|it| Source::File(it.into()));
        let source = file.or_else(|| config.shared_journal.clone().map(Source::Store));
        let mut left = self.setup();
        (left.iter()).try_for_each(|old| old.check_still_defers(config))?;
        let kept = left.take_if(|old| source.as_ref().is_some_and(|new| old.is_at(new)));
        let journal = match (&kept, &source) {
            (Some(kept), _) => Some(kept.journal.clone()),
            (None, Some(source)) => Some(source.open(clock)?),
            (None, None) => None,
        };
        if let Some(left) = left {
            left.journal.storage.retire().map_err(|waiting| {
                let place = left.journal.path().display();
                let problem = format!(
                    "{place} still has writes waiting ({waiting}); let them run, or drop them, first"
                );
                ConfigError::new("journal", problem)
            })?;
        }
        let deferring = (config.tiers.iter()).filter(|tier| tier.writes == Writes::Defer);
        let setup = journal.zip(source).map(|(journal, source)| {
            journal.storage.configure(StorageSettings {
                capacity: config.journal_size,
                wait_aof: config.journal_wait_aof,
                wait_replicas: config.journal_wait_replicas,
            });
            let credentials = kept.map(|kept| Arc::clone(&kept.credentials));
            Arc::new(Setup {
                journal,
                credentials: credentials.unwrap_or_else(|| Arc::new(Credentials::new())),
                successes: Successes::new(),
                max_attempts: config.max_attempts,
                concurrency: config.drain_concurrency,
                keep_set_aside: config.keep_set_aside,
                lease: config.lease,
                tiers: deferring.clone().map(|tier| tier.name.clone()).collect(),
                schemes: deferring.map(lane::scheme).collect(),
                source,
                stripes: AtomicU64::new(0),
            })
        });
        self.current.store(setup);
        Ok(())
    }

    /// Has the tiers that were paused try again now.
    pub(crate) fn resume(&self) {
        self.reconfigured.notify_waiters();
    }

    pub(crate) fn stats(&self) -> Option<JournalStats> {
        Some(JournalStats {
            draining: self.drainers.load(Ordering::Acquire) > 0 && !self.has_stopped(),
            growing: self.is_growing.load(Ordering::Relaxed),
            dropped: self.dropped.load(Ordering::Relaxed),
            ..self.setup()?.journal.stats()
        })
    }

    /// Whether something will run a write that is deferred now. After a stop, the next process will.
    pub(super) fn accepts(&self) -> bool {
        self.drainers.load(Ordering::Acquire) > 0 || self.has_stopped()
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.has_stopped.load(Ordering::Acquire)
    }

    pub(super) async fn stop(&self) {
        self.has_stopped.store(true, Ordering::Release);
        self.reconfigured.notify_waiters();
        let _idle = self.running.write().await;
        if let Some(setup) = self.setup() {
            setup.journal.storage.close().await;
        }
    }

    pub(super) fn setup(&self) -> Option<Arc<Setup>> {
        self.current.load_full()
    }
}

impl Setup {
    /// The number of the lane for an unordered write.
    pub(super) fn next_stripe(&self) -> u64 {
        self.stripes.fetch_add(1, Ordering::Relaxed) % self.concurrency as u64
    }

    /// The new writes of a tier that no longer defers would overtake its waiting ones. One that is
    /// gone may have been renamed, as long as some tier defers.
    fn check_still_defers(&self, config: &DegradeConfig) -> Result<(), ConfigError> {
        let defers = |tier: &Tier| tier.writes == Writes::Defer;
        let has_stopped = |name: &&Name| match config.tiers.iter().find(|it| it.name == **name) {
            Some(tier) => !defers(tier),
            None => !config.tiers.iter().any(defers),
        };
        let mut stopped = self.tiers.iter().filter(has_stopped);
        match stopped.find(|name| self.journal.storage.has_waiting(name)) {
            None => Ok(()),
            Some(name) => Err(ConfigError::new(
                "journal",
                format!(
                    "tier {name:?} still has writes waiting; let them run, or drop them, first"
                ),
            )),
        }
    }

    /// A path that is spelt as before stays the same journal, even if a link in it has been swapped.
    fn is_at(&self, source: &Source) -> bool {
        let leads_here = |path: &Path| {
            path.canonicalize()
                .is_ok_and(|it| it == self.journal.path())
        };
        self.source == *source || matches!(source, Source::File(path) if leads_here(path))
    }
}

impl Source {
    fn open(&self, clock: &Clock) -> Result<Journal, ConfigError> {
        match self {
            Self::Store(store) => Ok(Journal::in_store(store, clock.clone())),
            #[cfg(feature = "journal")]
            Self::File(path) => Journal::in_file(path, clock.clone())
                .map_err(|error| ConfigError::new("journal", error.to_string())),
            #[cfg(not(feature = "journal"))]
            Self::File(_) => Err(crate::config::no_file_feature()),
        }
    }
}
