//! The journal of deferred writes in the store.
//!
//! Each change is one script (`scripts`), so replicas need no lock. New writes go in batches
//! (`appender`), once the server has been found fit for them (`fitness`).

mod appender;
mod fitness;
mod link;
mod record;
mod scripts;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use floodwall_core::{BoxError, Name, Timestamp};
use floodwall_degrade::__private::storage::TierBacklog;
use floodwall_degrade::__private::storage::{
    Claim, Ending, Next, Oldest, OrderingKey, Progress, State, Storage, StorageSettings,
    StoredWrite, Write,
};
use floodwall_degrade::{JournalStats, Selection, SharedJournal};
use parking_lot::Mutex;
use redis::Cmd;
use tokio::sync::Notify;
use tokio::time::Instant;
use uuid::Uuid;

use self::appender::{Appender, IDLE_TRUST};
use self::link::Link;
use self::record::Row;
use crate::engine::StoreState;
use crate::{OnError, RedisStore};

const UNREADABLE: &str = "a write in the store cannot be read";

struct RedisJournal {
    path: PathBuf,
    appender: Arc<Appender>,
    /// Until when no write can have been acknowledged.
    idle_until: Mutex<Option<Instant>>,
    /// The tiers that had writes waiting at the last survey, or have got some from this node since.
    busy_tiers: Mutex<HashSet<Name>>,
}

impl From<&RedisStore> for SharedJournal {
    fn from(store: &RedisStore) -> Self {
        let store = Arc::clone(&store.0);
        Self::new(Arc::as_ptr(&store).addr(), move || {
            Arc::new(RedisJournal::new(Arc::clone(&store)))
        })
    }
}

impl From<RedisStore> for SharedJournal {
    fn from(store: RedisStore) -> Self {
        (&store).into()
    }
}

impl RedisJournal {
    fn new(store: Arc<StoreState>) -> Self {
        let link = Link::new(store);
        Self {
            path: link.prefix().into(),
            appender: Arc::new(Appender::new(link)),
            idle_until: Mutex::new(None),
            busy_tiers: Mutex::default(),
        }
    }

    fn link(&self) -> &Link {
        &self.appender.link
    }

    fn action(&self, script: &str, action: &str) -> Cmd {
        let mut script = self.link().script(script);
        script.arg(action);
        script
    }

    fn on_claim(&self, action: &str, claim: &Claim, delay: Duration) -> Cmd {
        let (mut script, write) = (self.action(scripts::CLAIMS, action), &claim.stored.write);
        script.arg(record::queue(&write.tier));
        script.arg(&record::lane(write.lane)[..]);
        script
            .arg(&claim.token.to_be_bytes()[..])
            .arg(millis(delay));
        script
    }

    /// Runs a script that may have given a lane something to run.
    async fn operate(&self, script: &Cmd) -> Result<u64, BoxError> {
        let count = self.link().run(script).await;
        self.appender.changed.notify_waiters();
        count
    }
}

#[async_trait]
impl Storage for RedisJournal {
    fn path(&self) -> &Path {
        &self.path
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn allows_on_error(&self) -> bool {
        self.link().store.setup.load().config.on_error == OnError::Allow
    }

    fn configure(&self, settings: StorageSettings) {
        *self.appender.settings.lock() = settings;
        self.link().known.lock().stats.capacity = settings.capacity;
    }

    fn stats(&self) -> JournalStats {
        let known = self.link().known.lock();
        let mut stats = known.stats;
        stats.available &= !known.is_unfit;
        stats
    }

    fn changed(&self) -> &Notify {
        &self.appender.changed
    }

    fn retire(&self) -> Result<(), u64> {
        self.appender.retire(self.stats().waiting)
    }

    async fn append(&self, write: Write) -> bool {
        let is_kept = self.appender.append(record::encode(&write)).await;
        self.busy_tiers.lock().extend(is_kept.then_some(write.tier));
        is_kept
    }

    async fn import(&self, stored: StoredWrite) -> Result<(), BoxError> {
        let script = || {
            let mut script = self.action(scripts::OPERATE, "import");
            script.arg(record::encode(&stored.write));
            script.arg(record::encode_progress(&stored.progress));
            script
        };
        self.appender.run_durably::<u64>(script).await.map(drop)
    }

    async fn oldest(&self, subjects: &[u64]) -> Result<Vec<Oldest>, BoxError> {
        let asked = Instant::now();
        if self.idle_until.lock().is_some_and(|until| asked < until) {
            return Ok(Vec::new());
        }
        let mut script = self.link().script(scripts::OLDEST);
        for subject in subjects {
            script.arg(&subject.to_be_bytes()[..]);
        }
        let (is_idle, entries): (bool, Vec<Vec<u8>>) = self.link().run(&script).await?;
        if is_idle {
            *self.idle_until.lock() = Some(asked + IDLE_TRUST);
        }
        let oldest = entries.iter().map(|entry| record::decode_oldest(entry));
        Ok(oldest.collect::<Option<_>>().ok_or(UNREADABLE)?)
    }

    async fn overtake(&self, oldest: Oldest, before: u64) -> Result<(), BoxError> {
        let (key, scheme) = (oldest.subject, oldest.scheme);
        let lane = record::lane(OrderingKey { key, scheme });
        let mut script = self.action(scripts::OPERATE, "overtake");
        script.arg([&lane[..], &[record::letter(State::SetAside)]].concat());
        script.arg(&record::position(before)[..]);
        while self.link().run::<u64>(&script).await? > 0 {}
        Ok(())
    }

    async fn survey(&self, own_tiers: &[Name]) -> Result<Vec<TierBacklog>, BoxError> {
        // Writes that are there still run on a server that is not fit for more.
        let _ = self.appender.check_fitness().await;
        let mut script = self.link().script(scripts::SURVEY);
        own_tiers
            .iter()
            .for_each(|tier| _ = script.arg(tier.as_str()));
        let tiers: Vec<(String, u64, bool)> = self.link().run(&script).await?;
        let backlog = |(tier, waiting, is_attended): (String, _, _)| TierBacklog {
            tier: tier.into(),
            waiting,
            is_attended,
        };
        let tiers: Vec<_> = tiers.into_iter().map(backlog).collect();
        *self.busy_tiers.lock() = tiers.iter().map(|it| it.tier.clone()).collect();
        Ok(tiers)
    }

    fn has_waiting(&self, tier: &Name) -> bool {
        self.stats().waiting > 0 && self.busy_tiers.lock().contains(tier)
    }

    async fn claim(&self, tier: &Name, lease: Duration) -> Result<Next, BoxError> {
        // Half of a UUID has a fixed bit, so this is never the 0 of a lane that has no claim.
        let (token, _) = Uuid::new_v4().as_u64_pair();
        let mut script = self.action(scripts::CLAIMS, "claim");
        script.arg(record::queue(tier));
        script.arg(&token.to_be_bytes()[..]).arg(millis(lease));
        Ok(
            match self.link().run::<(i64, Option<Row>)>(&script).await? {
                (_, Some(row)) => Next::Claimed(Box::new(Claim {
                    stored: record::decode(row).ok_or(UNREADABLE)?,
                    token,
                    guard: None,
                })),
                (..0, None) => Next::Empty,
                (wait, None) => Next::DueIn(Duration::from_millis(wait.unsigned_abs())),
            },
        )
    }

    async fn renew(&self, claim: &Claim, lease: Duration) -> Result<bool, BoxError> {
        self.link().run(&self.on_claim("renew", claim, lease)).await
    }

    async fn finish(&self, claim: &Claim, ending: &Ending) -> Result<bool, BoxError> {
        let (action, delay, progress, new_key) = match ending {
            Ending::Done => ("done", Duration::ZERO, None, None),
            Ending::Released(delay) => ("release", *delay, None, None),
            Ending::Failed {
                progress,
                delay,
                new_key,
            } => ("failed", *delay, Some(progress), *new_key),
            Ending::SetAside(progress) => ("set-aside", Duration::ZERO, Some(progress), None),
        };
        let mut script = self.on_claim(action, claim, delay);
        script.arg(&record::position(claim.stored.position)[..]);
        script.arg(progress.map(record::encode_progress).unwrap_or_default());
        script.arg(new_key.map_or(Vec::new(), |key| key.to_be_bytes().into()));
        let was_held: bool = self.link().run(&script).await?;
        let is_done = was_held && matches!(ending, Ending::Done);
        self.link().known.lock().stats.completed += u64::from(is_done);
        Ok(was_held)
    }

    async fn list(
        &self,
        selection: &Selection,
        mut after: u64,
        limit: usize,
        with_bodies: bool,
    ) -> Result<Vec<StoredWrite>, BoxError> {
        let (source, id, state) = match selection {
            Selection::Id(id) => ("id", id.as_str(), None),
            Selection::Waiting => ("all", "", Some(State::Waiting)),
            Selection::SetAside => ("aside", "", None),
            Selection::Overtaken => ("aside", "", Some(State::Overtaken)),
            _ => ("all", "", None),
        };
        loop {
            let mut script = self.action(scripts::OPERATE, "list");
            // Where most may be of another state, short pages would take many calls.
            let length = state.map_or(limit, |_| limit.max(100));
            (script.arg(source).arg(after).arg(length))
                .arg(with_bodies)
                .arg(id);
            let rows: Vec<Row> = self.link().run(&script).await?;
            let page: Option<Vec<_>> = rows.into_iter().map(record::decode).collect();
            let mut page = page.ok_or(UNREADABLE)?;
            let Some(last) = page.last() else {
                return Ok(page);
            };
            after = last.position;
            page.retain(|stored| state.is_none_or(|state| state == stored.state));
            page.truncate(limit);
            if !page.is_empty() {
                return Ok(page);
            }
        }
    }

    async fn retry(&self, positions: Vec<u64>, now: Timestamp) -> Result<u64, BoxError> {
        let mut script = self.action(scripts::OPERATE, "retry");
        script.arg(record::encode_progress(&Progress::new(now)));
        for position in positions {
            script.arg(&record::position(position)[..]);
        }
        self.operate(&script).await
    }

    async fn discard(&self, writes: Vec<(u64, Option<State>)>) -> Result<u64, BoxError> {
        let mut script = self.action(scripts::OPERATE, "discard");
        for (position, state) in writes {
            let state = state.map(record::letter);
            script.arg([&record::position(position)[..], state.as_slice()].concat());
        }
        self.operate(&script).await
    }

    /// Claims have ended with their turns, and new writes can still go to other replicas.
    async fn close(&self) {}
}

/// Rounded up, so that nothing is due early.
fn millis(duration: Duration) -> u64 {
    (duration.as_nanos().div_ceil(1_000_000).try_into()).unwrap_or(u64::MAX)
}
