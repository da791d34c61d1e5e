//! A ban in the store rests only on charges that stand, whichever nodes made them.

use std::time::Duration;

use floodwall_core::{Code, Key, Outcome, Permit, Reason, Report};
use floodwall_rate::{Algorithm, RateLimit, RateLimitConfig};
use floodwall_redis::RedisStore;

use crate::corrections::permit;
use crate::servers::Server;
use crate::{config, strict};

const ALGORITHMS: [Algorithm; 3] = [
    Algorithm::TokenBucket,
    Algorithm::FixedWindow,
    Algorithm::SlidingWindow,
];

/// Two nodes with one limit.
struct Fleet {
    server: Server,
    nodes: [(RedisStore, RateLimit); 2],
}

fn banning(algorithm: Algorithm) -> RateLimitConfig {
    let config = config("limit", "5/3650day").algorithm(algorithm);
    config.ban(Duration::from_secs(900))
}

fn login(algorithm: Algorithm) -> Fleet {
    Fleet::new(&banning(algorithm).count([Code::Http(401)]))
}

impl Fleet {
    fn new(config: &RateLimitConfig) -> Self {
        let server = Server::start();
        let nodes = [(); 2].map(|()| {
            let store = strict(server.url())
                .recheck(Duration::ZERO)
                .build()
                .unwrap();
            let limit = config.clone().store(&store).build().unwrap();
            (store, limit)
        });
        Self { server, nodes }
    }

    async fn five_at_once(&self) -> Vec<Permit> {
        let mut permits = Vec::new();
        for number in 0..5 {
            permits.push(permit(&self.nodes[number % 2].1).await.unwrap());
        }
        permits
    }

    /// Why a request that costs nothing is refused, once all corrections have arrived.
    async fn reason(&self) -> Option<Reason> {
        for (store, _) in &self.nodes {
            store.flush().await;
            assert_eq!(store.stats().last_error, None);
        }
        let spent = self.nodes[0].1.spend_now(Key::new(), 0).await;
        spent.err().map(|rejection| rejection.reason())
    }

    fn bans(&self) -> u64 {
        self.nodes.iter().map(|(_, limit)| limit.stats().bans).sum()
    }
}

fn answer(permits: Vec<Permit>, statuses: [u16; 5]) {
    for (permit, status) in permits.into_iter().zip(statuses) {
        permit.finish(Report::from(Outcome::Success).with_code(Code::Http(status)));
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn correct_logins_at_once_begin_no_ban() {
    for algorithm in ALGORITHMS {
        let fleet = login(algorithm);
        for statuses in [[200; 5], [401, 401, 401, 401, 200]] {
            let permits = fleet.five_at_once().await;
            assert_eq!(fleet.reason().await, Some(Reason::RateLimited));
            assert_eq!(fleet.reason().await, Some(Reason::RateLimited));
            answer(permits, statuses);
            assert_eq!((fleet.reason().await, fleet.bans()), (None, 0));
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn wrong_guesses_begin_a_ban_whether_the_refusal_comes_before_or_after_their_answers() {
    for algorithm in ALGORITHMS {
        for refusal_is_first in [true, false] {
            let fleet = login(algorithm);
            let permits = fleet.five_at_once().await;
            if refusal_is_first {
                assert_eq!(fleet.reason().await, Some(Reason::RateLimited));
            }
            answer(permits, [401; 5]);
            if !refusal_is_first {
                assert_eq!(fleet.reason().await, Some(Reason::RateLimited));
            }
            assert_eq!(
                (fleet.reason().await, fleet.bans()),
                (Some(Reason::Banned), 1)
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn abandoned_logins_spend_quota_and_begin_no_ban() {
    let fleet = login(Algorithm::TokenBucket);
    drop(fleet.five_at_once().await);
    for _ in 0..2 {
        assert_eq!(fleet.reason().await, Some(Reason::RateLimited));
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_ban_ends_when_a_request_that_caused_it_is_never_served() {
    for algorithm in ALGORITHMS {
        let fleet = Fleet::new(&banning(algorithm));
        let mut permits = fleet.five_at_once().await;
        assert_eq!(fleet.reason().await, Some(Reason::RateLimited));
        assert_eq!(fleet.reason().await, Some(Reason::Banned));
        permits.pop().unwrap().cancel();
        assert_eq!(fleet.reason().await, None);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_record_of_answers_only_follows_the_value_that_every_release_reads() {
    let fleet = login(Algorithm::TokenBucket);
    let permits = fleet.five_at_once().await;
    let key = &fleet.server.keys()[0];
    let plain: Vec<u8> = fleet.server.run(&["GET", key]);
    answer(permits, [401; 5]);
    for (store, _) in &fleet.nodes {
        store.flush().await;
    }
    let with_record: Vec<u8> = fleet.server.run(&["GET", key]);
    let time_of_write = 1..9;
    assert!(with_record.len() > plain.len());
    assert_eq!(with_record[..time_of_write.start], [1]);
    assert_eq!(
        with_record[time_of_write.end..plain.len()],
        plain[time_of_write.end..]
    );

    // A node that knows no record writes the value back without it.
    fleet
        .server
        .query::<()>(&redis::Cmd::set(key, plain))
        .unwrap();
    assert_eq!(fleet.reason().await, Some(Reason::RateLimited));
}
