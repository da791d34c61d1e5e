//! Decisions and corrections that share a call.

use floodwall_core::{Call, Reason, Side};
use floodwall_rate::__private::{Charge, Claim};
use floodwall_rate::Algorithm;
use futures_util::future::join_all;

use crate::servers::Server;
use crate::{ask, config, limit};

#[tokio::test]
#[ignore = "needs redis-server"]
async fn decisions_in_flight_share_calls_and_stay_exact() {
    let server = Server::start();
    for algorithm in [Algorithm::TokenBucket, Algorithm::SlidingWindow] {
        let store = server.node();
        let limit = config(algorithm.as_str(), "7/day")
            .algorithm(algorithm)
            .store(&store)
            .build()
            .unwrap();
        let answers = join_all((0..640_u32).map(|request| ask(&limit, request % 10))).await;
        assert_eq!(answers.iter().flatten().count(), 70);
        assert!(store.stats().calls <= 64, "{:?}", store.stats());
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_bad_key_costs_only_its_own_request() {
    let server = Server::start();
    let limit = limit(&server.node(), "9/day");
    for (user, spoil) in [("ann", "SET"), ("bob", "LPUSH")] {
        let known = server.keys();
        ask(&limit, user).await.unwrap();
        let key = server
            .keys()
            .into_iter()
            .find(|key| !known.contains(key))
            .unwrap();
        server.run::<()>(&["DEL", &key]);
        server.run::<()>(&[spoil, &key, "\u{2}later"]);
    }
    let answers = join_all(["cy", "ann", "dee", "bob", "eve"].map(|user| ask(&limit, user))).await;
    let reasons = answers
        .into_iter()
        .map(|answer| answer.err().map(|refusal| refusal.reason()));
    let failed = Some(Reason::StoreUnavailable);
    assert_eq!(Vec::from_iter(reasons), [None, failed, None, failed, None]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_bill_that_grows_with_each_token_is_sent_in_few_calls_and_none_is_lost() {
    let server = Server::start();
    let store = server.node();
    let limit = limit(&store, "200100/3650day");
    let mut streams = Vec::new();
    for _ in 0..4 {
        let mut charge = Charge::new();
        charge.add(Claim::new(&limit, "ann").cost(25).settled());
        let reserved = charge.reserve(Call::new(Side::Server), limit.clock().now());
        let mut reserved = reserved.unwrap().into_owned().decided().await.unwrap();
        streams.push((reserved.bill().unwrap(), reserved.into_permit()));
    }
    for _ in 0..49_990 {
        streams.iter().for_each(|(bill, _)| bill.add(1));
        tokio::task::yield_now().await;
    }
    store.flush().await;
    let stats = store.stats();
    assert!(
        stats.calls < 1000 && stats.lost_corrections == 0,
        "{stats:?}"
    );
    assert!(limit.spend_now("ann", 45).await.is_err());
    assert!(limit.spend_now("ann", 40).await.is_ok());
}
