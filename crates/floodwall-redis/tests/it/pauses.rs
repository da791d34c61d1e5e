//! A pause that an upstream asks for.

use std::time::Duration;

use floodwall_core::{Call, Decision, Gate, Key, ManualClock, Outcome, Report, Side};
use floodwall_rate::Algorithm;

use crate::servers::Server;
use crate::{ask, config};

#[tokio::test]
#[ignore = "needs redis-server"]
async fn one_nodes_retry_after_pauses_all_for_no_longer_than_they_respect() {
    let (server, clock) = (Server::start(), ManualClock::new());
    clock.advance(Duration::from_secs(1000));
    for algorithm in [Algorithm::TokenBucket, Algorithm::SlidingWindow] {
        let stores = [(); 2].map(|()| server.node_on(&clock));
        let [one, other] = stores.each_ref().map(|store| {
            let config = config(algorithm.as_str(), "100/s")
                .algorithm(algorithm)
                .store(store);
            config
                .respect_retry_after(Duration::from_secs(30))
                .build_with_clock(&clock)
                .unwrap()
        });
        let Decision::Wait(call) = one.admit(&mut (), Call::new(Side::Client)) else {
            panic!("the store is not asked");
        };
        let answer =
            Report::from(Outcome::Overloaded).with_retry_after(Some(Duration::from_secs(90)));
        call.await.unwrap().finish(answer);
        stores[0].flush().await;

        let refusal = ask(&other, Key::new()).await.unwrap_err();
        assert_eq!(refusal.retry_after(), Some(Duration::from_secs(30)));
        ask(&other, "another key").await.unwrap();
        clock.advance(Duration::from_secs(30));
        ask(&other, Key::new()).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_pause_by_hand_is_shared_begins_no_ban_and_ends_with_a_reset() {
    let server = Server::start();
    let stores = [(); 2].map(|()| server.node());
    let [one, other] = (stores.each_ref()).map(|store| {
        config("limit", "100/s")
            .ban(Duration::from_secs(7200))
            .store(store)
            .build()
            .unwrap()
    });
    one.pause("ann", Duration::from_secs(3600));
    stores[0].flush().await;
    let wait = ask(&other, "ann").await.unwrap_err().retry_after().unwrap();
    assert!((3500..=3600).contains(&wait.as_secs()), "{wait:?}");
    other.reset("ann");
    stores[1].flush().await;
    ask(&other, "ann").await.unwrap();
}
