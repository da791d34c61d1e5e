//! Nodes share one budget.

use std::time::Duration;

use floodwall_core::{Call, Decision, Gate, ManualClock, Reason, Side};
use floodwall_rate::{Algorithm, Limits, RateLimit, Rule};

use crate::servers::Server;
use crate::{ask, config, eventually, limit, passed, strict};

pub(crate) async fn admits<Req>(gate: &impl Gate<Req>, mut request: Req) -> bool {
    match gate.admit(&mut request, Call::new(Side::Server)) {
        Decision::Admit(_) => true,
        Decision::Wait(wait) => wait.await.is_ok(),
        _ => false,
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn nodes_whose_clocks_disagree_share_one_burst_and_one_wait() {
    let server = Server::start();
    let nodes = [0, 10].map(|ahead| {
        let clock = ManualClock::new();
        clock.advance(Duration::from_secs(100 + ahead));
        let store = strict(server.url())
            .recheck(Duration::ZERO)
            .build_with_clock(&clock)
            .unwrap();
        config("limit", "1/min")
            .burst(4)
            .store(store)
            .build_with_clock(&clock)
            .unwrap()
    });
    let mut waits = Vec::new();
    for node in nodes.iter().cycle().take(20) {
        waits.extend(
            ask(node, "ann")
                .await
                .err()
                .map(|refusal| refusal.retry_after().unwrap()),
        );
    }
    assert_eq!(waits.len(), 16);
    assert!(
        waits[0].abs_diff(waits[1]) < Duration::from_secs(1),
        "{waits:?}"
    );
    assert!(waits[0] > Duration::from_secs(50));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn two_rules_on_one_key_count_apart_in_one_call() {
    let server = Server::start();
    let store = strict(server.url())
        .recheck(Duration::ZERO)
        .build()
        .unwrap();
    let [wide, narrow] = [("wide", "1000/day"), ("narrow", "10/day")]
        .map(|(name, rate)| config(name, rate).store(&store).build().unwrap());
    let both: Limits<u32> = wide
        .per(|user: &u32| *user)
        .and(narrow.per(|user: &u32| *user));
    let mut admitted = 0;
    for _ in 0..15 {
        admitted += usize::from(admits(&both, 7).await);
    }
    assert_eq!((admitted, store.stats().calls), (10, 15));
    assert!(wide.spend_now(7, 991).await.is_err());
    assert!(wide.spend_now(7, 990).await.is_ok());
    assert_eq!((narrow.stats().admitted, narrow.stats().refused), (10, 5));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_request_under_local_and_fleet_limits_is_charged_to_all_or_none() {
    let server = Server::start();
    let store = server.node();
    let (fleet, local) = (
        limit(&store, "5/day"),
        RateLimit::new("2/day".parse().unwrap()),
    );
    let both: Limits<u32> = Rule::from(&fleet).and(local.per(|user: &u32| *user));
    // All four pass the node's limit before any is charged, so two are given back by the store.
    let racing = futures_util::future::join_all([1; 4].map(|user| admits(&both, user))).await;
    assert_eq!(racing.iter().filter(|&&admitted| admitted).count(), 2);
    store.flush().await;

    let calls = store.stats().calls;
    assert!(!admits(&both, 1).await);
    assert_eq!(store.stats().calls, calls, "the node can refuse by itself");
    for user in 2..5 {
        assert!(admits(&both, user).await);
    }
    assert!(!admits(&both, 5).await);
    assert_eq!(local.quota_for(5).unwrap().remaining(), 2);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_request_that_a_local_limit_delays_counts_in_the_window_in_which_it_runs() {
    let (server, clock) = (Server::start(), ManualClock::new());
    clock.advance(Duration::from_secs(1000));
    let store = server.node_on(&clock);
    let fleet = config("fleet", "2/s")
        .algorithm(Algorithm::FixedWindow)
        .store(&store);
    let local = config("local", "1/s").max_wait(Duration::MAX);
    let [fleet, local] = [fleet, local].map(|config| config.build_with_clock(&clock).unwrap());
    let reserve = || {
        let mut charge = floodwall_rate::__private::Charge::new();
        charge.add(floodwall_rate::__private::Claim::new(&fleet, "ann"));
        charge.add(floodwall_rate::__private::Claim::new(&local, "ann"));
        charge
            .reserve(Call::new(Side::Server), clock.now())
            .unwrap()
            .into_owned()
            .decided()
    };
    // The second learns of its wait only after the store has charged it, and the third before.
    let (first, second) = tokio::join!(reserve(), reserve());
    store.flush().await;
    let reserved = [first, second, reserve().await].map(Result::unwrap);
    assert_eq!(
        reserved
            .iter()
            .map(|reserved| reserved.wait().as_secs())
            .sum::<u64>(),
        3
    );
    store.flush().await;
    for left in [1, 1, 1, 2] {
        assert_eq!(passed(&fleet, "ann", 3).await, left);
        clock.advance(Duration::from_secs(1));
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_refused_key_is_refused_on_the_node_until_its_time_or_the_recheck() {
    let (server, clock) = (Server::start(), ManualClock::new());
    clock.advance(Duration::from_secs(1000));
    let store = server.node_on(&clock);
    let limit = config("limit", "1/1500ms")
        .store(&store)
        .build_with_clock(&clock)
        .unwrap();
    assert_eq!(
        (passed(&limit, "ann", 100).await, store.stats().calls),
        (1, 2)
    );
    for (millis, passes, calls) in [(999, 0, 2), (1, 0, 3), (499, 0, 3), (1, 1, 5)] {
        clock.advance(Duration::from_millis(millis));
        assert_eq!(
            (passed(&limit, "ann", 100).await, store.stats().calls),
            (passes, calls)
        );
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_changed_rate_applies_to_existing_keys_and_a_reload_refills_none() {
    let server = Server::start();
    let store = server.node();
    let limit = limit(&store, "100/h");
    assert_eq!(passed(&limit, "drained", 101).await, 100);
    assert_eq!(passed(&limit, "nearly full", 1).await, 1);
    limit.reconfigure(limit.config().max_keys(10)).unwrap();
    assert_eq!(
        passed(&crate::limit(&server.node(), "100/h"), "drained", 1).await,
        0
    );
    assert_eq!(passed(&limit, "drained", 1).await, 0);

    limit
        .reconfigure(config("limit", "2/h").store(&store))
        .unwrap();
    assert_eq!(passed(&limit, "nearly full", 10).await, 1);
    limit
        .reconfigure(config("limit", "100/s").store(&store))
        .unwrap();
    tokio::time::sleep(Duration::from_millis(50)).await;
    assert_eq!(passed(&limit, "drained", 1).await, 1);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_ban_holds_on_every_node_until_an_operator_ends_it() {
    let server = Server::start();
    let stores = [(); 2].map(|()| {
        strict(server.url())
            .recheck(Duration::ZERO)
            .build()
            .unwrap()
    });
    let banning = |store| {
        config("log*in", "2/day")
            .ban(Duration::from_secs(3600))
            .store(store)
            .build()
            .unwrap()
    };
    let [first, second] = stores.each_ref().map(banning);
    assert_eq!(passed(&first, "ann", 3).await, 2);
    assert_eq!(
        ask(&second, "ann").await.unwrap_err().reason(),
        Reason::Banned
    );

    assert!(second.unban("ann"));
    stores[1].flush().await;
    assert_eq!(
        ask(&first, "ann").await.unwrap_err().reason(),
        Reason::RateLimited
    );

    first.reset_id(first.stats().hardest_hit[0].id);
    stores[0].flush().await;
    assert_eq!(passed(&second, "ann", 3).await, 2);

    let bystander = config("log-in", "1/day").store(&stores[0]).build().unwrap();
    assert_eq!(passed(&bystander, "ann", 1).await, 1);
    first.reset_all();
    stores[0].flush().await;
    assert_eq!(passed(&second, "ann", 3).await, 2);
    assert_eq!(passed(&bystander, "ann", 1).await, 0);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_childs_key_is_reset_by_a_node_that_has_seen_no_request() {
    let server = Server::start();
    let store = strict(server.url())
        .recheck(Duration::ZERO)
        .build()
        .unwrap();
    let build = |name, rate| config(name, rate).store(&store).build().unwrap();
    let shop = build("shop", "9/day").per(|ids: &(u32, u32)| ids.0);
    let tree = build("user", "1/day")
        .within(shop)
        .per(|ids: &(u32, u32)| ids.1);
    assert!(admits(&tree, (1, 2)).await && !admits(&tree, (1, 2)).await);

    build("user", "1/day").reset((1, 2));
    store.flush().await;
    assert!(admits(&tree, (1, 2)).await);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn acquire_waits_for_a_turn_that_another_node_has_taken() {
    let server = Server::start();
    let nodes = [(); 2].map(|()| limit(&server.node(), "1/200ms"));
    let started = std::time::Instant::now();
    for node in nodes.iter().cycle().take(3) {
        node.acquire().await.unwrap();
    }
    assert!(started.elapsed() >= Duration::from_millis(395));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn nodes_count_each_other_and_each_enforces_its_share_in_an_outage() {
    let mut server = Server::start();
    let config =
        floodwall_redis::RedisConfig::new(server.url()).heartbeat(Duration::from_millis(200));
    let config = config.own_node_for_tests();
    let mut stores: Vec<_> = (0..4).map(|_| config.clone().build().unwrap()).collect();
    eventually("there are 4 nodes", async || stores[0].stats().nodes == 4).await;
    stores.pop();
    eventually("there are 3 nodes", async || stores[0].stats().nodes == 3).await;

    server.kill();
    let counted = limit(&stores[0], "30/day");
    assert_eq!(passed(&counted, "ann", 30).await, 10);
    assert_eq!(counted.stats().node_rates, ["10/day".parse().unwrap()]);
    counted.reconfigure(counted.config().nodes(15)).unwrap();
    assert_eq!(passed(&counted, "bob", 30).await, 2);
}
