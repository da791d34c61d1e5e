//! A store that is down, frozen, restarted or forgetful.

use std::time::Duration;

use floodwall_core::{Mode, Reason};
use floodwall_rate::RateLimit;
use floodwall_redis::{Health, OnError, RedisConfig, RedisStore};
use tokio::net::TcpListener;
use tokio::time::Instant;

use crate::proxy::{Proxy, Replies};
use crate::servers::Server;
use crate::{ask, config, eventually, limit, passed, strict};

/// Waits until a request is decided by the store.
async fn until_shared(store: &RedisStore, limit: &RateLimit) {
    eventually("sharing resumes", async || {
        let before = store.stats().fallbacks;
        let _ = ask(limit, fastrand::u64(..)).await;
        store.stats().fallbacks == before
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_server_that_never_answers_costs_one_deadline_and_is_then_skipped() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("redis://{}", silent.local_addr().unwrap());
    for (on_error, passes, reason) in [
        (OnError::Local, 2, Some(Reason::RateLimited)),
        (OnError::Allow, 20, None),
        (OnError::Reject, 0, Some(Reason::StoreUnavailable)),
    ] {
        let store = RedisConfig::new(&url).on_error(on_error).build().unwrap();
        let limit = config("limit", "10/day")
            .nodes(5)
            .store(&store)
            .build()
            .unwrap();
        let (mut waits, mut refusals) = (Vec::new(), Vec::new());
        for _ in 0..20 {
            let started = Instant::now();
            refusals.extend(
                ask(&limit, "ann")
                    .await
                    .err()
                    .map(|refusal| refusal.reason()),
            );
            waits.push(started.elapsed().as_millis());
        }
        assert!(
            waits[..3].iter().all(|wait| (50..=51).contains(wait)),
            "{waits:?}"
        );
        assert!(
            waits[3..].iter().filter(|&&wait| wait > 0).count() <= 1,
            "{waits:?}"
        );
        assert_eq!(
            (20 - refusals.len(), refusals.first().copied()),
            (passes, reason)
        );
        assert_eq!(
            (store.stats().health, store.stats().fallbacks),
            (Health::Down, 20)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_observing_limit_refuses_nothing_when_its_store_fails() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let store = strict(format!("redis://{}", silent.local_addr().unwrap()));
    let config = config("limit", "1/day").mode(Mode::Observe);
    let limit = config.store(store.build().unwrap()).build().unwrap();
    assert_eq!(passed(&limit, "ann", 5).await, 5);
}

#[test]
fn a_store_is_built_with_no_runtime_and_try_acquire_spends_the_share() {
    let store = RedisStore::new("redis://store.invalid").unwrap();
    let limit = config("limit", "4/day")
        .nodes(2)
        .store(&store)
        .build()
        .unwrap();
    assert_eq!((0..4).filter(|_| limit.try_acquire().is_ok()).count(), 2);
    assert_eq!(store.stats().health, Health::Connecting);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_node_starts_without_its_store_and_shares_through_restarts() {
    let mut server = Server::start();
    server.kill();
    let store = strict(server.url())
        .on_error(OnError::Local)
        .build()
        .unwrap();
    let limit = config("limit", "10/day")
        .nodes(2)
        .store(&store)
        .build()
        .unwrap();
    for round in ["first", "second"] {
        assert_eq!(passed(&limit, round, 10).await, 5);
        assert_eq!(store.stats().health, Health::Down);
        server.restart();
        until_shared(&store, &limit).await;
        assert_eq!(passed(&limit, round, 12).await, 10);
        assert_eq!(store.stats().health, Health::Up);
        server.kill();
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_frozen_server_is_skipped_and_charges_no_backlog_when_it_wakes() {
    let server = Server::start();
    let store = server.node();
    let limit = limit(&store, "10/day");
    assert_eq!(passed(&limit, "ann", 1).await, 1);

    store
        .reconfigure(RedisConfig::new(server.url()).on_error(OnError::Allow))
        .unwrap();
    server.signal("STOP");
    assert_eq!(passed(&limit, "ann", 50).await, 50);
    assert!(store.stats().skipped >= 40);
    // By then the node has stopped listening, so it is the script that declines.
    eventually("the calls are given up", async || {
        store.stats().timeouts >= 3
    })
    .await;
    server.signal("CONT");
    store.reconfigure(strict(server.url())).unwrap();
    until_shared(&store, &limit).await;
    assert_eq!(passed(&limit, "ann", 20).await, 9);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn flushed_scripts_are_sent_again_and_each_request_is_charged_once() {
    let server = Server::start();
    let store = server.node();
    let limit = limit(&store, "5/day");
    let mut passes = 0;
    for _ in 0..7 {
        passes += passed(&limit, "ann", 1).await;
        server.run::<()>(&["SCRIPT", "FLUSH"]);
    }
    assert_eq!((passes, store.stats().fallbacks), (5, 0));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_lost_reply_is_not_charged_twice() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let store = strict(&proxy.url)
        .heartbeat(Duration::from_secs(3600))
        .build()
        .unwrap();
    let limit = limit(&store, "5/day");
    assert_eq!(passed(&limit, "ann", 1).await, 1);

    let key = server.keys().remove(0);
    let stored = || server.run::<Vec<u8>>(&["GET", &key]);
    let before = stored();
    // If a heartbeat's reply is lost first, the connection breaks before the charge is sent.
    eventually("a charge is made and its reply is lost", async || {
        proxy.set(Replies::Pass);
        until_shared(&store, &limit).await;
        proxy.set(Replies::Lose);
        let refusal = ask(&limit, "ann").await.unwrap_err();
        assert_eq!(refusal.reason(), Reason::StoreUnavailable);
        stored() != before
    })
    .await;
    proxy.set(Replies::Pass);
    until_shared(&store, &limit).await;
    assert_eq!(passed(&limit, "ann", 5).await, 3);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_server_that_is_out_of_memory_counts_as_an_error() {
    let server = Server::start();
    let store = server.node();
    server.run::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    let refusal = ask(&limit(&store, "5/day"), "ann").await.unwrap_err();
    assert_eq!(
        (refusal.reason(), store.stats().errors),
        (Reason::StoreUnavailable, 1)
    );
    assert!(store.stats().last_error.unwrap().contains("maxmemory"));
}
