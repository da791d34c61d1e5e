//! A real cluster of three masters, each with a replica.

use std::collections::HashSet;
use std::time::Duration;

use floodwall_rate::{Limits, RateLimit};
use floodwall_redis::{Health, OnError, RedisStore};

use crate::servers::Server;
use crate::sharing::admits;
use crate::site::Site;
use crate::{ask, config, eventually, limit, passed, strict};

/// Masters first.
struct Cluster(Vec<Server>);

impl Cluster {
    async fn start() -> Self {
        let settings = |_| {
            "--cluster-enabled yes --cluster-node-timeout 2000 --cluster-require-full-coverage no"
                .into()
        };
        let servers: Vec<_> = (0..6).map(|_| Server::with(settings)).collect();
        for (server, slots) in servers.iter().zip([0..5461, 5461..10923, 10923..16384]) {
            add_slots(server, slots);
        }
        for (index, server) in servers.iter().enumerate() {
            server.run::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
            for other in &servers[..index] {
                server.run::<()>(&[
                    "CLUSTER",
                    "MEET",
                    "127.0.0.1",
                    &other.port.to_string(),
                    &other.other_port.to_string(),
                ]);
            }
        }
        for (master, replica) in servers.iter().zip(&servers[3..]) {
            let mut replicate = redis::cmd("CLUSTER");
            replicate.arg("REPLICATE").arg(id(master));
            eventually("the replica knows its master", async || {
                replica.query::<()>(&replicate).is_ok()
            })
            .await;
        }
        let says = |server: &Server, words: &[&str], text| {
            server.run::<String>(words).matches(text).count()
        };
        eventually("the cluster is whole", async || {
            servers.iter().all(|server| {
                says(server, &["CLUSTER", "INFO"], "cluster_state:ok") == 1
                    && says(server, &["CLUSTER", "NODES"], "slave") == 3
            }) && servers[3..].iter().all(|replica| {
                says(replica, &["INFO", "replication"], "master_link_status:up") == 1
            })
        })
        .await;
        Self(servers)
    }

    async fn node(&self) -> RedisStore {
        let store = strict(self.0[0].url())
            .cluster(true)
            .recheck(Duration::ZERO)
            .build()
            .unwrap();
        eventually("the masters are found", async || {
            store.stats().servers.len() == 3
        })
        .await;
        store
    }

    fn slot(&self, key: &str) -> String {
        self.0[0]
            .run::<u16>(&["CLUSTER", "KEYSLOT", key])
            .to_string()
    }

    /// Charges one request to a new user whose key is on the first master, and gives both.
    async fn user_of_first_master(&self, limit: &RateLimit) -> (String, String) {
        let known = self.0[0].keys();
        for user in (0..).map(|number: u32| format!("{} {number}", limit.name().unwrap())) {
            ask(limit, &user).await.unwrap();
            if let Some(key) = self.0[0]
                .keys()
                .into_iter()
                .find(|key| !known.contains(key))
            {
                return (user, key);
            }
        }
        unreachable!()
    }
}

pub(crate) fn add_slots(server: &Server, slots: std::ops::Range<u16>) {
    let mut command = redis::cmd("CLUSTER");
    server
        .query::<()>(command.arg("ADDSLOTS").arg(Vec::from_iter(slots)))
        .unwrap();
}

fn id(server: &Server) -> String {
    server.run(&["CLUSTER", "MYID"])
}

/// One cluster serves all parts, since it takes seconds to form.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_cluster_enforces_limits_through_a_resharding_and_a_killed_master() {
    let mut cluster = Cluster::start().await;
    callers_spread_over_slots_whatever_their_text(&cluster).await;
    a_tree_takes_one_call_and_other_slots_give_back(&cluster).await;
    slots_and_overrides_are_shared(&cluster).await;
    a_moving_slot_keeps_its_counts(&cluster).await;
    a_killed_master_costs_only_its_own_keys(&mut cluster).await;
}

async fn callers_spread_over_slots_whatever_their_text(cluster: &Cluster) {
    let store = cluster.node().await;
    let limit = limit(&store, "2/h, 5/day");
    for user in 0..60 {
        assert_eq!(passed(&limit, &format!("{{same}}:{user}}}"), 3).await, 2);
    }
    let keys = [0, 1, 2].map(|master| cluster.0[master].keys());
    assert!(keys.iter().all(|keys| keys.len() >= 10));
    assert!(
        keys.iter()
            .flatten()
            .map(|key| cluster.slot(key))
            .collect::<HashSet<_>>()
            .len()
            >= 55
    );
    limit.reset_all();
    store.flush().await;
    assert!(cluster.0[..3].iter().all(|master| master.keys().is_empty()));
    assert_eq!(store.stats().errors, 0);

    let mistaken = cluster.0[0].node();
    for user in 0..20 {
        let _ = ask(&crate::limit(&mistaken, "1/s"), user).await;
    }
    assert!(
        mistaken
            .stats()
            .last_error
            .unwrap()
            .contains("set `cluster`")
    );
}

async fn a_tree_takes_one_call_and_other_slots_give_back(cluster: &Cluster) {
    let store = cluster.node().await;
    let build = |name, rate| config(name, rate).store(&store).build().unwrap();
    let (shop, user, address) = (
        build("shop", "10/day"),
        build("user", "20%"),
        build("address", "1/day"),
    );
    let tree = user
        .within(shop.per(|request: &(u32, u32)| request.0))
        .per(|request: &(u32, u32)| request.1);
    for (request, passes) in [
        ((1, 1), true),
        ((1, 1), true),
        ((1, 1), false),
        ((1, 2), true),
    ] {
        assert_eq!(admits(&tree, request).await, passes);
    }
    assert_eq!(store.stats().calls, 4);

    let across: Limits<(u32, u32)> = tree.and(address.per(|_: &(u32, u32)| 999));
    for user in 3..9 {
        assert_eq!(admits(&across, (1, user)).await, user == 3);
        store.flush().await;
    }
    assert_eq!(passed(&shop, "1", 10).await, 6);
    assert_eq!(store.stats().errors, 0);
}

async fn slots_and_overrides_are_shared(cluster: &Cluster) {
    let rules = "store.cluster = true
        limit.streams = { key = 'path', concurrency = 1, concurrency_scope = 'fleet' }";
    let [one, other] = [0, 1].map(|master| Site::new(&cluster.0[master].url(), rules));
    let mut held = Vec::new();
    for path in (0..10).map(|tenant| format!("/{tenant}")) {
        held.push(one.hold(&path).await.unwrap());
        assert_eq!(other.get(&path).await, 429);
    }
    one.control(r#"{"action":"set-read-only","on":true,"fleet":true}"#)
        .await
        .unwrap();
    eventually("the other is read-only", async || other.is_read_only()).await;
    assert!(Site::new(&cluster.0[2].url(), rules).is_read_only());
    drop(held);
    let slots = || {
        cluster.0[..3]
            .iter()
            .flat_map(Server::keys)
            .filter(|key| key.ends_with(":slots"))
    };
    eventually("the slots are given back", async || slots().count() == 0).await;
}

async fn a_moving_slot_keeps_its_counts(cluster: &Cluster) {
    let store = cluster.node().await;
    let build = |name| config(name, "12/day").store(&store).build().unwrap();
    let (limit, newcomer) = (build("moving"), build("newcomer"));
    let (user, key) = cluster.user_of_first_master(&limit).await;
    let (slot, from, to) = (cluster.slot(&key), &cluster.0[0], &cluster.0[1]);
    to.run::<()>(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &id(from)]);
    from.run::<()>(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &id(to)]);
    assert_eq!(passed(&limit, &user, 3).await, 3);
    assert_eq!(passed(&newcomer, &user, 13).await, 12);
    assert_eq!(store.stats().fallbacks, 0);

    // One key is here and one there, so no server can run the script, and `on_error` answers.
    let both: Limits<String> = limit.per(String::clone).and(newcomer.per(String::clone));
    assert!(!admits(&both, user.clone()).await);
    assert_eq!(store.stats().fallbacks, 2);

    from.run::<()>(&[
        "MIGRATE",
        "127.0.0.1",
        &to.port.to_string(),
        &key,
        "0",
        "5000",
    ]);
    assert_eq!(passed(&limit, &user, 3).await, 3);
    for master in [to, from, &cluster.0[2]] {
        master.run::<()>(&["CLUSTER", "SETSLOT", &slot, "NODE", &id(to)]);
    }
    assert_eq!(passed(&limit, &user, 10).await, 5);
    assert_eq!(store.stats().fallbacks, 2);
}

async fn a_killed_master_costs_only_its_own_keys(cluster: &mut Cluster) {
    let store = cluster.node().await;
    store
        .reconfigure(store.config().on_error(OnError::Allow))
        .unwrap();
    let limit = config("failover", "1/day").store(&store).build().unwrap();
    let (user, key) = cluster.user_of_first_master(&limit).await;
    eventually("the replica has the key", async || {
        cluster.0[3].keys().contains(&key)
    })
    .await;

    // It is also the server that the URL names.
    cluster.0[0].kill();
    assert_eq!(passed(&limit, &user, 5).await, 5);
    assert_eq!(store.stats().health, Health::Partial);
    let mut enforced = 0;
    for other in 0..30 {
        enforced += usize::from(passed(&limit, &other.to_string(), 2).await == 1);
    }
    assert!((12..30).contains(&enforced), "{enforced}");
    eventually("the replica takes over", async || {
        ask(&limit, &user).await.is_err()
    })
    .await;
    eventually("all masters are up", async || {
        store.stats().health == Health::Up
    })
    .await;

    let seed = format!("127.0.0.1:{}", cluster.0[4].port);
    let late = strict(cluster.0[0].url())
        .cluster(true)
        .seeds([seed])
        .build()
        .unwrap();
    eventually("a new node finds the cluster", async || {
        late.stats().health == Health::Up
    })
    .await;
}
