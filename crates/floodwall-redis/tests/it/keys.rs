//! What is in the store.

use std::time::Duration;

use floodwall_rate::Algorithm;

use crate::servers::Server;
use crate::{ask, config, limit, passed, strict};

#[tokio::test]
#[ignore = "needs redis-server"]
async fn parts_of_a_key_never_run_together() {
    let server = Server::start();
    let limit = limit(&server.node(), "1/day");
    for separator in ["_", ":", "{", "}", "\0", "\r\n"] {
        ask(&limit, (format!("a{separator}b"), "c")).await.unwrap();
        ask(&limit, ("a", format!("b{separator}c"))).await.unwrap();
    }
    assert_eq!(server.keys().len(), 12);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn every_key_expires_no_sooner_than_it_refills() {
    use Algorithm::*;
    let server = Server::start();
    let store = server.node();
    for algorithm in [TokenBucket, LeakyBucket, FixedWindow, SlidingWindow, Smooth] {
        for rate in ["1/300ms", "1/h"] {
            let limit = config("limit", rate)
                .algorithm(algorithm)
                .store(&store)
                .build()
                .unwrap();
            let mut retry = Duration::ZERO;
            while retry.is_zero() {
                let answer = ask(&limit, (rate, algorithm.as_str())).await;
                retry = answer
                    .err()
                    .and_then(|refusal| refusal.retry_after())
                    .unwrap_or_default();
                let life = server.run::<i64>(&["PTTL", &server.keys()[0]]);
                assert!(
                    (retry.as_millis() as i64..2 * 3_600_000).contains(&life),
                    "{algorithm:?} {life}"
                );
            }
            server.run::<()>(&["DEL", &server.keys()[0]]);
        }
    }
    assert!(server.run::<i64>(&["PTTL", "floodwall:nodes:1"]) > 0);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_key_with_no_expiry_or_a_foreign_value_is_repaired() {
    let server = Server::start();
    let store = strict(server.url())
        .recheck(Duration::ZERO)
        .build()
        .unwrap();
    let limit = limit(&store, "1/h");
    assert_eq!(passed(&limit, "ann", 1).await, 1);
    let key = &server.keys()[0];
    server.run::<()>(&["PERSIST", key]);
    assert_eq!(passed(&limit, "ann", 1).await, 0);
    assert!(server.run::<i64>(&["PTTL", key]) > 3_500_000);

    for value in ["999", "", "\u{1}cut short"] {
        server.run::<()>(&["SET", key, value]);
        assert_eq!(passed(&limit, "ann", 2).await, 1);
        assert!(server.run::<i64>(&["PTTL", key]) > 0);
    }
}
