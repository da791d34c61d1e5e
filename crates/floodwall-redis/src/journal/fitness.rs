//! Whether the server is fit to keep a journal, and how well it keeps one.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use floodwall_core::BoxError;
use floodwall_degrade::__private::storage::StorageSettings;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::link::Link;
use super::scripts;
use crate::client::Command;

/// A failover or a restart can bring other settings.
const RECHECK: Duration = Duration::from_secs(60);
const RECHECK_UNFIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Fitness {
    /// The last findings, and until when they stand.
    last: Mutex<Option<(Instant, Findings)>>,
    has_failed: AtomicBool,
}

#[derive(Clone, Debug, PartialEq)]
struct Findings {
    /// What the server was checked against.
    settings: StorageSettings,
    durability: &'static str,
    /// Why no write may be acknowledged.
    obstacle: Option<String>,
}

impl Fitness {
    /// It asks the server unless it has lately, and logs what has changed.
    pub(super) async fn check(
        &self,
        link: &Link,
        settings: StorageSettings,
    ) -> Result<(), BoxError> {
        let mut last = self.last.lock().await;
        let is_fresh = |(until, known): &&(Instant, Findings)| {
            Instant::now() < *until && known.settings == settings
        };
        let findings = match last.as_ref().filter(is_fresh) {
            Some((_, findings)) => findings,
            None => {
                let found = Findings::ask(link, settings).await.inspect_err(|error| {
                    if !self.has_failed.swap(true, Relaxed) {
                        tracing::error!(%error, "the shared journal cannot be reached");
                    }
                })?;
                self.has_failed.store(false, Relaxed);
                if last.as_ref().is_none_or(|(_, known)| *known != found) {
                    found.log();
                }
                let mut known = link.known.lock();
                (known.stats.durability, known.is_unfit) =
                    (found.durability, found.obstacle.is_some());
                let lasts = if known.is_unfit {
                    RECHECK_UNFIT
                } else {
                    RECHECK
                };
                &last.insert((Instant::now() + lasts, found)).1
            }
        };
        (findings.obstacle.clone()).map_or(Ok(()), |obstacle| Err(obstacle.into()))
    }

    /// Has the next check ask the server.
    pub(super) async fn forget(&self) {
        if let Some((until, _)) = &mut *self.last.lock().await {
            *until = Instant::now();
        }
    }
}

impl Findings {
    async fn ask(link: &Link, settings: StorageSettings) -> Result<Self, BoxError> {
        let mut inspect = link.script(scripts::INSPECT);
        let (denied, info): (String, String) = link.run(inspect.arg(&scripts::COMMANDS)).await?;
        let field = |name: &str| {
            let mut lines = info.lines().filter_map(|line| line.split_once(':'));
            lines.find_map(|(known, value)| (known == name).then_some(value))
        };
        let durability = match field("aof_enabled") {
            Some("0") => "memory",
            Some(_) => Self::by_appendfsync(link).await,
            None => "unknown",
        };
        let evicts =
            |policy: &&str| policy.starts_with("allkeys") && field("maxmemory") != Some("0");
        let obstacle = match field("maxmemory_policy").filter(evicts) {
            Some(policy) => Some(format!(
                "the store's maxmemory-policy is {policy}, which can evict acknowledged writes; \
                 use noeviction or a volatile policy"
            )),
            None => (!denied.is_empty()).then(|| format!("the store's ACL user needs {denied}")),
        };
        let version = field("redis_version").map(|version| {
            let numbers = version.split('.').map(|it| it.parse().unwrap_or(0));
            numbers.collect::<Vec<u32>>()
        });
        let lacks_wait_aof = durability == "memory" || version.is_some_and(|it| it < vec![7, 2]);
        let replicas = field("connected_slaves").and_then(|count| count.parse::<u32>().ok());
        let cannot_confirm = match replicas.filter(|&count| count < settings.wait_replicas) {
            Some(count) => Some(format!(
                "the store has {count} replicas, fewer than `journal_wait_replicas`"
            )),
            None => (settings.wait_aof && lacks_wait_aof)
                .then(|| "`journal_wait_aof` needs appendonly, on Redis 7.2 or Valkey".into()),
        };
        Ok(Self {
            settings,
            durability,
            obstacle: obstacle.or(cannot_confirm),
        })
    }

    /// Hosted servers often have no `CONFIG`.
    async fn by_appendfsync(link: &Link) -> &'static str {
        let (client, mut get) = (link.client(), redis::cmd("CONFIG"));
        let get = Command::Optional(get.arg("GET").arg("appendfsync"));
        let setting = link.call::<(String, String)>(&client, get, Duration::ZERO);
        match setting.await.as_ref().map(|(_, value)| value.as_str()) {
            Ok("always") => "synced",
            Ok("everysec") => "every-second",
            Ok("no") => "unsynced",
            _ => "unknown",
        }
    }

    fn log(&self) {
        if let Some(problem) = &self.obstacle {
            return tracing::error!(problem, "the shared journal takes no writes");
        }
        let risk = match self.durability {
            "synced" => return tracing::info!("the store syncs each write to the shared journal"),
            "every-second" => "appendfsync is everysec, so a crash can lose the last two seconds",
            "unsynced" => "appendfsync is no, so a crash of the machine can lose what is unsynced",
            "memory" => "appendonly is off, so a restart loses all since the last snapshot",
            _ => "its persistence and eviction settings cannot all be read, so check them by hand",
        };
        tracing::warn!(risk, "the store may lose acknowledged writes");
    }
}
