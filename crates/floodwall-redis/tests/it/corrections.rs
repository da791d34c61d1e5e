//! What happens to a charge after the store has made it.

use std::time::Duration;

use floodwall_core::{Call, Code, Decision, Gate, Outcome, Permit, Report, Side};
use floodwall_rate::{RateLimit, Rule};
use futures_util::FutureExt;

use crate::proxy::{Proxy, Replies};
use crate::servers::Server;
use crate::{ask, config, eventually, limit, passed, strict};

pub(crate) async fn permit(gate: &impl Gate<()>) -> Option<Permit> {
    match gate.admit(&mut (), Call::new(Side::Server)) {
        Decision::Admit(permit) => Some(permit),
        Decision::Wait(wait) => wait.await.ok(),
        _ => None,
    }
}

async fn has_left(limit: &RateLimit, units: u64) -> bool {
    let key = floodwall_core::Key::new;
    limit.spend_now(key(), units + 1).await.is_err() && limit.spend_now(key(), units).await.is_ok()
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_request_dropped_while_the_script_runs_is_given_back() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let store = strict(&proxy.url).build().unwrap();
    let limit = limit(&store, "3/day");
    ask(&limit, "first").await.unwrap();

    proxy.set(Replies::Hold);
    tokio::select! {
        _ = ask(&limit, "ann") => panic!("the reply is held"),
        () = eventually("the script has run", async || server.keys().len() == 2) => {}
    }
    proxy.set(Replies::Pass);
    eventually("the refund is made", async || store.stats().calls == 3).await;
    assert_eq!(passed(&limit, "ann", 5).await, 3);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_request_dropped_before_its_first_poll_makes_no_call() {
    let server = Server::start();
    let store = server.node();
    let limit = limit(&store, "3/day");
    drop(limit.admit(&mut (), Call::new(Side::Server)));
    assert!(has_left(&limit, 3).await);
    assert_eq!(store.stats().calls, 1);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_flush_that_is_given_up_loses_no_correction() {
    let server = Server::start();
    let store = server.node();
    let limit = limit(&store, "100/day");
    let mut receipts = Vec::new();
    for _ in 0..100 {
        receipts.push(limit.spend_now(floodwall_core::Key::new(), 1).await);
    }
    receipts.into_iter().for_each(|paid| paid.unwrap().refund());
    assert_eq!(store.flush().now_or_never(), None);
    store.flush().await;
    assert!(has_left(&limit, 100).await);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn only_the_answers_that_count_stay_charged() {
    let server = Server::start();
    let store = server.node();
    let limit = config("login", "5/day")
        .count([Code::Http(401)])
        .store(&store)
        .build()
        .unwrap();
    for status in [200, 401, 200, 200, 401, 200, 200, 200] {
        let report = Report::from(Outcome::Success).with_code(Code::Http(status));
        permit(&limit).await.unwrap().finish(report);
        store.flush().await;
    }
    assert!(has_left(&limit, 3).await);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn lowering_a_bill_wipes_no_other_spending() {
    let server = Server::start();
    let store = server.node();
    // A debt that has spilled into a later window stays charged.
    for (name, raised, left) in [("within", 5, 7), ("spilled", 15, 1)] {
        let config = config(name, "10/day")
            .algorithm(floodwall_rate::Algorithm::FixedWindow)
            .align(floodwall_rate::Align::FirstRequest);
        let limit = config.store(&store).build().unwrap();
        assert_eq!(passed(&limit, "ann", 3).await, 3);
        let mut charge = floodwall_rate::__private::Charge::new();
        charge.add(floodwall_rate::__private::Claim::new(&limit, "ann").settled());
        let reserved = charge
            .reserve(Call::new(Side::Server), limit.clock().now())
            .unwrap();
        let mut reserved = reserved.into_owned().decided().await.unwrap();
        let (bill, _permit) = (reserved.bill().unwrap(), reserved.into_permit());
        bill.settle(raised);
        bill.refund();
        store.flush().await;
        assert_eq!(passed(&limit, "ann", 10).await, left);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn streamed_bytes_are_all_charged_in_few_calls() {
    let server = Server::start();
    let store = server.node();
    let limit = limit(&store, "1000/3650day");
    let mut permit = permit(&Rule::from(&limit).response_bytes()).await.unwrap();
    (0..300).for_each(|_| permit.streamed(3));
    permit.finish(Outcome::Success);
    store.flush().await;
    assert!(store.stats().calls < 30);
    assert!(has_left(&limit, 100).await);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_largest_numbers_neither_overflow_nor_hang_the_server() {
    use floodwall_rate::Algorithm::*;
    let server = Server::start();
    let store = server.node();
    for algorithm in [TokenBucket, LeakyBucket, FixedWindow, SlidingWindow, Smooth] {
        for rate in [
            "1/3660day",
            "1/1ns",
            "5/s",
            &format!("{}/s", u64::MAX),
            &format!("{}/3660day", u64::MAX),
        ] {
            let name = format!("{rate} {algorithm:?}");
            let limit = config(&name, rate)
                .algorithm(algorithm)
                .ban(Duration::MAX)
                .store(&store)
                .build()
                .unwrap();
            limit
                .spend_now("ann", 1)
                .await
                .expect(&name)
                .settle(u64::MAX);
            store.flush().await;
            let refused = limit.spend_now("ann", 1 << 62).await.is_err();
            assert!(refused || rate.len() > 20, "{name}");
            assert_eq!(store.stats().last_error, None, "{name}");
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_request_that_is_never_served_is_given_back() {
    use floodwall_rate::Algorithm::*;
    let server = Server::start();
    for lease in [None, Some(Duration::from_secs(60))] {
        let store = strict(server.url()).lease(lease).build().unwrap();
        for algorithm in [TokenBucket, FixedWindow, SlidingWindow] {
            let name = format!("{algorithm:?} {lease:?}");
            let config = config(&name, "100/3650day").algorithm(algorithm);
            let limit = config.store(&store).build().unwrap();
            for _ in 0..150 {
                permit(&limit).await.expect(&name).cancel();
                store.flush().await;
            }
            assert!(lease.is_some() || has_left(&limit, 100).await, "{name}");
        }
    }
}
