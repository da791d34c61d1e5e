//! A node that decides from batches.

use std::time::Duration;

use floodwall_core::{ManualClock, Outcome};
use floodwall_rate::{Algorithm, RateLimit, RateLimitConfig};
use floodwall_redis::{OnError, RedisStore};
use futures_util::future::join_all;

use crate::servers::Server;
use crate::{ask, config, eventually, passed, strict};

const LEASE: Duration = Duration::from_millis(100);

fn node(server: &Server, clock: &ManualClock, config: RateLimitConfig) -> (RedisStore, RateLimit) {
    let store = strict(server.url())
        .lease(LEASE)
        .node_time_for_tests()
        .build_with_clock(clock)
        .unwrap();
    let limit = config.store(&store).build_with_clock(clock).unwrap();
    (store, limit)
}

fn clock() -> ManualClock {
    let clock = ManualClock::new();
    clock.advance(Duration::from_secs(86_400));
    clock
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_hot_key_needs_few_calls_and_a_quiet_one_takes_no_batch() {
    let (server, clock) = (Server::start(), clock());
    let (store, limit) = node(&server, &clock, config("limit", "100000/min"));
    assert_eq!(passed(&limit, "quiet", 7).await, 7);
    assert_eq!((store.stats().calls, store.stats().leased), (7, 0));
    assert_eq!(passed(&limit, "hot", 5000).await, 5000);
    assert!(store.stats().calls < 30, "{:?}", store.stats());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn what_a_batch_leaves_unused_goes_back() {
    let (server, clock) = (Server::start(), clock());
    // A bucket keeps back what it may have refilled meanwhile, rounded up.
    for (algorithm, left) in [
        (Algorithm::FixedWindow, 930),
        (Algorithm::SlidingWindow, 930),
        (Algorithm::TokenBucket, 929),
    ] {
        let config = config(algorithm.as_str(), "1000/day").algorithm(algorithm);
        let (store, limit) = node(&server, &clock, config.clone());
        assert_eq!(passed(&limit, "ann", 70).await, 70);
        let calls = store.stats().calls;
        clock.advance(LEASE);
        eventually("the rest is given back", async || {
            store.stats().calls > calls
        })
        .await;
        let (_, other) = node(&server, &clock, config);
        assert!(other.spend_now("ann", left + 1).await.is_err());
        assert!(other.spend_now("ann", left).await.is_ok());
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn no_span_of_time_admits_more_than_the_limit_allows() {
    let (server, clock) = (Server::start(), clock());
    for algorithm in [
        Algorithm::TokenBucket,
        Algorithm::FixedWindow,
        Algorithm::SlidingWindow,
    ] {
        let nodes = [(); 3].map(|()| {
            node(
                &server,
                &clock,
                config(algorithm.as_str(), "500/s").algorithm(algorithm),
            )
        });
        let (mut rng, mut times) = (fastrand::Rng::with_seed(7), Vec::new());
        for round in 0..300 {
            // Calm spells fill the batches, and a rush then tries to spend them with all the rest.
            let (requests, millis) = if round % 50 < 44 { (12, 40) } else { (400, 1) };
            clock.advance(Duration::from_millis(rng.u64(..millis * 2)));
            for _ in 0..requests {
                if ask(&nodes[round % 3].1, "ann").await.is_ok() {
                    times.push(clock.now().as_nanos() / 1_000_000);
                }
            }
        }
        for (first, &from) in times.iter().enumerate() {
            for (count, &to) in (1..).zip(&times[first..]).skip(500) {
                let allowed = match algorithm {
                    Algorithm::TokenBucket => count <= 500 + (to - from) / 2,
                    Algorithm::FixedWindow => from / 1000 != to / 1000,
                    _ => to - from >= 1000,
                };
                assert!(allowed, "{algorithm:?}: {count} from {from} to {to}");
            }
        }
        let leased: u64 = nodes.iter().map(|(store, _)| store.stats().leased).sum();
        assert!(
            times.len() > 3000 && leased > 1000,
            "{algorithm:?}: {leased} of {}",
            times.len()
        );
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_key_far_over_its_quota_needs_few_calls_and_still_gets_its_rate() {
    let (server, clock) = (Server::start(), clock());
    let (store, limit) = node(&server, &clock, config("limit", "20000/s"));
    limit.spend_now("ann", 20_000).await.unwrap();
    // 50 callers ask 100,000 times in 0.5 s, and the bucket refills while their calls are under way.
    let caller = async |_| {
        let mut admitted = 0;
        for _ in 0..2000 {
            clock.advance(Duration::from_micros(5));
            admitted += passed(&limit, "ann", 1).await;
            tokio::task::yield_now().await;
        }
        admitted
    };
    let admitted: usize = join_all((0..50).map(caller)).await.iter().sum();
    assert!((8500..=10_000).contains(&admitted), "{admitted}");
    assert!(store.stats().calls < 1500, "{:?}", store.stats());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_window_takes_no_batch_for_requests_that_another_limit_can_delay() {
    let (server, clock) = (Server::start(), clock());
    for (max_wait, leases) in [(LEASE, false), (Duration::ZERO, true)] {
        let window = config("window", "1000/day").algorithm(Algorithm::FixedWindow);
        let (store, window) = node(&server, &clock, window.max_wait(Duration::ZERO));
        let pace = config("pace", "1000/s").max_wait(max_wait);
        let pace = pace.build_with_clock(&clock).unwrap();
        let both = window.per(|(): &()| "ann").and(pace);
        for _ in 0..50 {
            both.charge(&mut ()).await.unwrap().finish(Outcome::Success);
        }
        assert_eq!(store.stats().leased > 0, leases);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_hot_keys_requests_skip_a_frozen_server() {
    let (server, clock) = (Server::start(), clock());
    let (store, limit) = node(&server, &clock, config("limit", "100000/min"));
    assert_eq!(passed(&limit, "hot", 20).await, 20);
    let impatient = store.config().timeout(Duration::from_millis(20));
    store
        .reconfigure(impatient.on_error(OnError::Allow))
        .unwrap();
    server.signal("STOP");
    assert_eq!(passed(&limit, "hot", 60).await, 60);
    let stats = store.stats();
    assert!(stats.skipped + stats.leased >= 55, "{stats:?}");
}
