//! What keeps a store from filling up, and what is said when it forgets.

use std::time::Duration;

use floodwall_core::Reason;
use futures_util::future::join_all;

use crate::servers::Server;
use crate::{ask, config, eventually, limit, passed};

#[tokio::test]
#[ignore = "needs redis-server"]
async fn invented_keys_stop_at_max_keys_and_lift_no_ban() {
    let server = Server::start();
    let stores = [(); 2].map(|()| server.node());
    let [one, other] = stores.each_ref().map(|store| {
        let config = config("logins", "2/day").ban(Duration::from_secs(3600));
        config.max_keys(50).nodes(1).store(store).build().unwrap()
    });
    assert_eq!(passed(&one, "ann", 3).await, 2);
    for invented in 0..300_u32 {
        ask(&one, invented).await.unwrap();
    }
    assert_eq!(server.keys().len(), 50);
    assert_eq!(stores[0].stats().overflowed, 251);
    assert!(stores[0].stats().warnings[0].contains("`max_keys` of 50"));
    assert_eq!(passed(&one, "limited on the node", 5).await, 2);

    let sample = || server.run::<u32>(&["ZCARD", "floodwall:sample:1:1:logins"]);
    eventually("the keys are counted", async || sample() == 50).await;
    ask(&other, "first").await.unwrap();
    eventually("the other node knows", async || {
        !stores[1].stats().warnings.is_empty()
    })
    .await;
    assert_eq!(passed(&other, "second", 1).await, 1);
    assert_eq!(server.keys().len(), 51);
    assert_eq!(
        ask(&other, "ann").await.unwrap_err().reason(),
        Reason::Banned
    );

    one.reset_all();
    stores[0].flush().await;
    ask(&one, "after the reset").await.unwrap();
    assert_eq!(server.keys().len(), 1);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_large_bound_is_kept_from_a_sample_and_expired_keys_make_room() {
    let server = Server::start();
    let store = server.node();
    let large = config("large", "1/day")
        .max_keys(4000)
        .store(&store)
        .build()
        .unwrap();
    for round in 0..60_u32 {
        join_all((0..100).map(|key| ask(&large, round * 100 + key))).await;
    }
    assert!(
        (3400..4600).contains(&server.keys().len()),
        "{}",
        server.keys().len()
    );
    assert!(server.run::<u32>(&["ZCARD", "floodwall:sample:1:4:large"]) < 1300);

    let brief = config("brief", "100/s")
        .max_keys(1)
        .store(&store)
        .build()
        .unwrap();
    ask(&brief, "first").await.unwrap();
    eventually("a new key is stored", async || {
        let before = store.stats().overflowed;
        ask(&brief, fastrand::u64(..)).await.unwrap();
        store.stats().overflowed == before
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_store_that_evicts_is_pointed_out_with_what_it_has_evicted() {
    let server = Server::with(|_| "--maxmemory 4mb --maxmemory-policy volatile-lru".into());
    let filler = "x".repeat(100_000);
    (0..60).for_each(|key| server.run::<()>(&["SET", &key.to_string(), &filler, "EX", "600"]));
    let store = server.node();
    eventually("it has asked", async || {
        store.stats().evicted_keys.is_some()
    })
    .await;
    assert!(store.stats().evicted_keys > Some(0));
    assert!(store.stats().warnings[0].contains("volatile-lru"));

    let sound = Server::with(|_| "--maxmemory-policy volatile-lru".into());
    let store = sound.node();
    ask(&limit(&store, "1/s"), "ann").await.unwrap();
    eventually("it has asked", async || {
        store.stats().evicted_keys == Some(0)
    })
    .await;
    assert!(
        store.stats().warnings.is_empty(),
        "with no maxmemory, nothing is evicted"
    );
}
