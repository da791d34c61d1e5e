//! Version 1 of what is stored, written out. Nodes of every release must agree on it, so a change
//! that needs an edit here needs a new version instead.

use std::net::IpAddr;
use std::time::Duration;

use floodwall_core::{Key, ManualClock, Reason, Timestamp};
use floodwall_rate::{Algorithm, Align, RateLimitConfig};

use crate::servers::Server;
use crate::sharing::admits;
use crate::{ask, config, eventually, limit, passed, strict};

/// 2027-01-15 08:00:10 UTC, in microseconds.
const NOW: f64 = 1_800_000_010e6;
const KEY: &str = "floodwall:{d99c4001}:limit:d99c4001af1b90d63e481c509cf36d3e";

struct Case {
    config: RateLimitConfig,
    /// What follows the version's byte.
    stored: &'static [f64],
    /// How many requests at `NOW` leave that, if requests alone can.
    made_by: Option<usize>,
    /// When the next three requests pass, in milliseconds from `NOW`.
    turns: [u128; 3],
}

#[rustfmt::skip]
fn cases() -> [Case; 9] {
    use Algorithm::*;
    let of = |rate, algorithm| config("limit", rate).algorithm(algorithm);
    [
        Case {
            config: of("7/min", TokenBucket),
            stored: &[
                NOW, 0.0,
                1.0, 1.0, 0.0, 60e6, 7.0, 7000.0, 8_571_428.0, 4000.0,
                1_800_000_052_857_142.0, 6000.0, 0.0, 0.0,
                0.0,
            ],
            made_by: Some(5),
            turns: [0, 0, 8571],
        },
        // With a turn that a waiter gave up.
        Case {
            config: of("1/s", LeakyBucket),
            stored: &[
                NOW, 0.0,
                1.0, 2.0, 0.0, 1e6, 1.0, 1000.0, 1e6, 0.0,
                1_800_000_013e6, 0.0, 0.0, 1.0, NOW, 0.0, 1_800_000_011e6, 0.0,
                0.0,
            ],
            made_by: None,
            turns: [0, 3000, 4000],
        },
        Case {
            config: of("1/s", Smooth).warmup(Duration::from_secs(4)),
            stored: &[
                NOW, 0.0,
                1.0, 3.0, 4e9, 1e6, 1.0, 1000.0, 1e6, 0.0,
                1_800_000_012_500_000.0, 0.0, 1e9, 0.0,
                0.0,
            ],
            made_by: Some(1),
            turns: [2500, 4000, 5000],
        },
        Case {
            config: of("3/min", FixedWindow),
            stored: &[
                NOW, 0.0,
                1.0, 4.0, 0.0, 60e6, 3.0, 1000.0, 20e6, 0.0,
                NOW, NOW, 1.0, 1_800_000_060e6, 2.0,
                0.0,
            ],
            made_by: Some(2),
            turns: [0, 50_000, 50_000],
        },
        Case {
            config: of("3/min", FixedWindow).align(Align::FirstRequest),
            stored: &[
                NOW, 0.0,
                1.0, 5.0, 0.0, 60e6, 3.0, 1000.0, 20e6, 0.0,
                NOW, NOW, 1.0, 1_800_000_070e6, 2.0,
                0.0,
            ],
            made_by: Some(2),
            turns: [0, 60_000, 60_000],
        },
        Case {
            config: of("3/month", FixedWindow),
            stored: &[
                NOW, 0.0,
                1.0, 6.0, 0.0, 2_592_000e6, 3.0, 1000.0, 864_000e6, 0.0,
                NOW, NOW, 1.0, 1_801_440_000e6, 2.0,
                0.0,
            ],
            made_by: Some(2),
            turns: [0, 1_439_990_000, 1_439_990_000],
        },
        Case {
            config: of("3/min", SlidingWindow),
            stored: &[
                NOW, 0.0,
                1.0, 7.0, 10.0, 60e6, 3.0, 1000.0, 20e6, 0.0,
                NOW, NOW, 1.0, 1_800_000_072e6, 2.0,
                0.0,
            ],
            made_by: Some(2),
            turns: [0, 62_000, 62_000],
        },
        // Banned for 5 s, with two rates.
        Case {
            config: of("3/min, 4/h", FixedWindow),
            stored: &[
                NOW, 1_800_000_015e6,
                2.0, 4.0, 0.0, 60e6, 3.0, 1000.0, 20e6, 0.0,
                NOW, NOW, 1.0, 1_800_000_060e6, 1.0,
                4.0, 0.0, 3600e6, 4.0, 1000.0, 900e6, 0.0,
                NOW, NOW, 1.0, 1_800_003_600e6, 2.0,
                0.0,
            ],
            made_by: None,
            turns: [5000, 5000, 3_590_000],
        },
        // Drained at 7/min and then cut to 1/min, so a rise gives no new burst.
        Case {
            config: of("7/min", TokenBucket),
            stored: &[
                NOW, 0.0,
                1.0, 1.0, 0.0, 60e6, 1.0, 1000.0, 60e6, 0.0,
                1_800_000_070e6, 0.0, 0.0, 0.0,
                1.0, 1.0, 0.0, 60e6, 7.0, 7000.0, 8_571_428.0, 4000.0,
                1_800_000_070e6, 0.0, 0.0, 0.0,
            ],
            made_by: None,
            turns: [8571, 17_142, 25_714],
        },
    ]
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn values_of_version_1_are_written_and_read() {
    let (server, start) = (Server::start(), Timestamp::from_nanos(NOW as u64 * 1000));
    for case in cases() {
        let clock = ManualClock::new();
        clock.set(start);
        let config = case.config.store(server.node_on(&clock));
        let limit = config.clone().build_with_clock(&clock).unwrap();
        let doubles = case.stored.iter().flat_map(|double| double.to_le_bytes());
        let value: Vec<u8> = [1].into_iter().chain(doubles).collect();

        if let Some(requests) = case.made_by {
            server.run::<()>(&["DEL", KEY]);
            assert_eq!(passed(&limit, "ann", requests).await, requests);
            assert_eq!(server.run::<Vec<u8>>(&["GET", KEY]), value, "{config:?}");
        }

        server.query::<()>(&redis::Cmd::set(KEY, value)).unwrap();
        for turn in case.turns {
            while let Err(refusal) = ask(&limit, "ann").await {
                clock.advance(refusal.retry_after().unwrap());
            }
            assert_eq!(clock.now().since(start).as_millis(), turn, "{config:?}");
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn names_hold_fixed_digests_and_no_text_of_the_caller() {
    let server = Server::start();
    let store = server.node();
    let salted = strict(server.url()).key_secret("pepper").build().unwrap();
    for (store, key) in [
        (&store, Key::from("Bearer hunter2")),
        (&salted, Key::from("Bearer hunter2")),
        (&store, IpAddr::from([192, 0, 2, 7]).into()),
        (&store, Key::new()),
    ] {
        ask(&limit(store, "1/day"), key).await.unwrap();
    }
    let [shop, user] =
        ["shop", "user"].map(|name| config(name, "1/day").store(&store).build().unwrap());
    let tree = user.within(shop.per(|ids: &(u32, u32)| ids.0));
    assert!(admits(&tree.per(|ids: &(u32, u32)| ids.1), (1, 2)).await);

    let mut names = server.keys();
    names.sort();
    assert_eq!(
        names,
        [
            "floodwall:{115b0e33}:limit:115b0e337887ee9f8d7c45e6ef5be22f",
            "floodwall:{76ca65fa}:limit:76ca65fa532efea2d73e4cb2775f96cf",
            "floodwall:{8978afb0}:limit:8978afb00b03c32b876e93fef835d599",
            "floodwall:{991bddfb}:limit:991bddfb2bc24e12d2d4b18c433b4321",
            "floodwall:{f7fb9769}:shop:f7fb9769fed1a3c697450b19b71181e7",
            "floodwall:{f7fb9769}:user:2e7142f530d9db5243e1266c3ad15012"
        ]
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn nodes_are_counted_in_version_1_of_their_set() {
    let server = Server::start();
    let (alive, gone) = ("9000000000000", "1700000000000");
    server.run::<()>(&[
        "ZADD",
        "floodwall:nodes:1",
        alive,
        "a",
        alive,
        "b",
        gone,
        "c",
    ]);
    let store = server.node();
    eventually("the node has counted", async || store.stats().nodes > 1).await;
    assert_eq!(store.stats().nodes, 3);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_newer_format_is_left_alone_and_counted_as_an_error() {
    let server = Server::start();
    let store = server.node();
    let limit = limit(&store, "100/h");
    ask(&limit, "ann").await.unwrap();
    let key = &server.keys()[0];
    assert_eq!(server.run::<Vec<u8>>(&["GET", key])[0], 1);
    server.run::<()>(&["SET", key, "\u{2}later"]);
    for _ in 0..10 {
        assert_eq!(
            ask(&limit, "ann").await.unwrap_err().reason(),
            Reason::StoreUnavailable
        );
    }
    assert_eq!(server.run::<String>(&["GET", key]), "\u{2}later");
    assert_eq!(store.stats().errors, 10);
    assert!(store.stats().last_error.unwrap().contains("format 2"));
    ask(&limit, "bob")
        .await
        .expect("one key does not open the breaker");
}
