//! Finds the server that holds a key.
//!
//! The redis crate's cluster client sends a command again after an I/O error, which could charge a
//! request twice, and with that turned off it follows no redirection. So this reads the cluster's
//! own map of slots, and sends again only what a server has declined to run.

mod connection;
mod endpoint;
mod failure;
mod sentinels;
mod server;
mod tls;

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use redis::Value;
use redis::cluster_routing::Slot;
use tokio::time::{Instant, sleep};

pub(crate) use self::connection::Command;
pub(crate) use self::endpoint::Endpoint;
pub(crate) use self::failure::Failure;
use self::failure::Host;
pub(crate) use self::server::Server;

const MAX_REDIRECTIONS: usize = 16;
const RESHARDING_PAUSE: Duration = Duration::from_millis(2);
/// The deadline of a call that no request waits for.
pub(crate) const CHORE_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Client {
    endpoint: Endpoint,
    is_cluster: bool,
    first: Arc<Server>,
    /// Masters, replicas and seeds. Any of them can tell where the slots are.
    servers: Mutex<HashMap<Host, Arc<Server>>>,
    map: ArcSwap<Map>,
    /// Whether a server has contradicted the map.
    is_stale: AtomicBool,
    /// Whether the keys of a call must share a slot, as the settings or a server's error have said.
    has_slots: AtomicBool,
}

/// Where a cluster's slots are. It is empty for a single server.
#[derive(Default)]
struct Map {
    ranges: Vec<(RangeInclusive<u16>, Host)>,
    holders: HashMap<Slot, Arc<Server>>,
    masters: Vec<Arc<Server>>,
}

impl Client {
    pub(crate) fn new(endpoint: Endpoint, is_cluster: bool) -> Self {
        let seed = |host: &Host| (host.clone(), Server::new(host.clone(), endpoint.clone()));
        let servers: HashMap<_, _> = endpoint.seeds.iter().map(seed).collect();
        Self {
            first: Arc::clone(&servers[&endpoint.seeds[0]]),
            servers: Mutex::new(servers),
            map: ArcSwap::default(),
            is_stale: AtomicBool::new(false),
            has_slots: AtomicBool::new(is_cluster),
            is_cluster,
            endpoint,
        }
    }

    /// A client for the same servers, with no connection yet.
    pub(crate) fn unconnected(&self) -> Self {
        Self::new(self.endpoint.clone(), self.is_cluster)
    }

    /// Whether `other` has the same certificates, which can change while their file's name stays.
    pub(crate) fn trusts_as(&self, other: &Endpoint) -> bool {
        self.endpoint.tls == other.tls
    }

    /// Keys can be in one call if this is the same for all.
    pub(crate) fn slot(&self, key: &str) -> Option<Slot> {
        (self.has_slots.load(Relaxed)).then(|| Slot::for_key(key))
    }

    /// Whether the server has turned out to have slots, though the settings do not say so.
    pub(crate) fn is_unannounced_cluster(&self) -> bool {
        !self.is_cluster && self.has_slots.load(Relaxed)
    }

    pub(crate) fn has_sentinels(&self) -> bool {
        self.endpoint.sentinel.is_some()
    }

    pub(crate) async fn call(
        &self,
        key: &str,
        command: Command<'_>,
        deadline: Instant,
    ) -> Result<Value, Failure> {
        let (mut server, mut is_moving) = (self.master(key), false);
        for _ in 0..MAX_REDIRECTIONS {
            match server.call(command, is_moving, deadline).await {
                Err(Failure::Redirected { .. }) if !self.is_cluster => {
                    return Err(Failure::Error(Failure::CrossSlot.to_string().into()));
                }
                Err(Failure::CrossSlot) => {
                    self.has_slots.store(true, Relaxed);
                    return Err(Failure::CrossSlot);
                }
                Err(Failure::Redirected { to, asking }) => {
                    self.is_stale.fetch_or(!asking, Relaxed);
                    (server, is_moving) = (self.server(to), asking);
                }
                Err(Failure::Resharding) if Instant::now() + 2 * RESHARDING_PAUSE < deadline => {
                    sleep(RESHARDING_PAUSE).await;
                    (server, is_moving) = (self.master(key), false);
                }
                result => return result,
            }
        }
        Err(Failure::Resharding)
    }

    /// The servers that hold keys.
    pub(crate) fn masters(&self) -> Vec<Arc<Server>> {
        let mut masters = self.map.load().masters.clone();
        if masters.is_empty() {
            masters.push(Arc::clone(&self.first));
        }
        masters
    }

    pub(crate) fn is_stale(&self) -> bool {
        self.is_stale.load(Relaxed)
    }

    /// Asks a cluster where its slots are: any server, so that one which is cut off misleads only once.
    /// Sentinels are asked for their master.
    pub(crate) async fn refresh(&self) -> Result<(), Failure> {
        if !self.is_cluster {
            return self.first.follow_sentinels().await;
        }
        self.is_stale.store(false, Relaxed);
        let mut servers: Vec<_> = self.servers.lock().values().cloned().collect();
        fastrand::shuffle(&mut servers);
        servers.sort_by_key(|server| server.health() == crate::Health::Down);
        let mut command = redis::cmd("CLUSTER");
        command.arg("SLOTS");
        let mut result = Ok(());
        for server in servers {
            let reply = server
                .call(
                    Command::Plain(&command),
                    false,
                    Instant::now() + CHORE_TIMEOUT,
                )
                .await;
            result = reply.and_then(|reply| {
                let unreadable = || Failure::Error("the cluster has no map of its slots".into());
                self.adopt(&reply, &server).ok_or_else(unreadable)
            });
            if result.is_ok() {
                break;
            }
        }
        result
    }

    /// Takes over a reply to `CLUSTER SLOTS`, and forgets the servers that it leaves out.
    fn adopt(&self, reply: &Value, source: &Server) -> Option<()> {
        let number = |value| redis::from_redis_value_ref::<u16>(value).ok();
        let (mut ranges, mut hosts) = (Vec::new(), self.endpoint.seeds.clone());
        for range in reply.as_sequence().filter(|ranges| !ranges.is_empty())? {
            let ([first, last], holders) = range.as_sequence()?.split_first_chunk()?;
            let master = hosts.len();
            for holder in holders {
                let [host, port] = holder.as_sequence()?.first_chunk()?;
                let host = redis::from_redis_value_ref(host).unwrap_or_default();
                hosts.push(source.resolve((host, number(port)?)));
            }
            ranges.push((number(first)?..=number(last)?, hosts.get(master)?.clone()));
        }
        ranges.sort_by_key(|(range, _)| *range.start());
        if ranges != self.map.load().ranges {
            self.map.store(Arc::new(self.map_of(ranges)));
        }
        let known = hosts
            .into_iter()
            .map(|host| (host.clone(), self.server(host)))
            .collect();
        *self.servers.lock() = known;
        Some(())
    }

    fn map_of(&self, ranges: Vec<(RangeInclusive<u16>, Host)>) -> Map {
        let mut map = Map::default();
        for (range, host) in &ranges {
            let server = self.server(host.clone());
            let slots = range.clone().filter_map(Slot::new);
            map.holders
                .extend(slots.map(|slot| (slot, Arc::clone(&server))));
            map.masters.push(server);
        }
        map.masters.sort_by(|a, b| a.host.cmp(&b.host));
        map.masters.dedup_by(|a, b| a.host == b.host);
        Map { ranges, ..map }
    }

    pub(crate) fn master(&self, key: &str) -> Arc<Server> {
        let map = self.map.load();
        let holder = self.slot(key).and_then(|slot| map.holders.get(&slot));
        Arc::clone(holder.unwrap_or(&self.first))
    }

    fn server(&self, host: Host) -> Arc<Server> {
        let mut servers = self.servers.lock();
        let new = |host: &Host| Server::new(host.clone(), self.endpoint.clone());
        Arc::clone(servers.entry(host).or_insert_with_key(new))
    }
}
