//! Who calls the app for identical reads, and how that goes with the other mechanisms.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::Router;
use axum::body::Body;
use floodwall::core::ManualClock;
use floodwall::guard::Check;
use floodwall::prelude::*;
use floodwall_tests::{Probe, TestServer, ask, channel, open_body, reqwest_client};
use futures_util::future::join_all;
use http::StatusCode;
use tokio::sync::Semaphore;
use tower::Layer;

use super::reads::{Reads, SECOND, page, page_with, policy, settle, texts};

#[tokio::test(start_paused = true)]
async fn a_thousand_identical_reads_make_one_call() {
    for app in Reads::on_every_layer("") {
        let reads = app.start(1000, page).await;
        assert_eq!(app.calls(), 1);
        app.answer("one").await;
        assert_eq!(texts(reads).await, ["one"; 1000]);
        let stats = &app.guard.degrade().stats().tiers[0];
        assert_eq!((stats.live, stats.coalesced, stats.refused), (1000, 999, 0));

        let _later = app.start(1, page).await;
        assert_eq!(app.calls(), 1, "the answer is not kept");
    }
}

#[tokio::test(start_paused = true)]
async fn a_follower_takes_over_from_a_leader_that_fails_or_is_cancelled() {
    for status in [None, Some(500), Some(429), Some(401)] {
        for app in Reads::on_every_layer("") {
            let mut reads = app.start(20, page).await;
            let leader = reads.remove(0);
            match status {
                Some(status) => app.answer(StatusCode::from_u16(status).unwrap()).await,
                None => leader.abort(),
            }
            settle().await;
            assert_eq!(leader.await.ok().map(|it| it.status().as_u16()), status);
            assert_eq!(app.calls(), 1);
            app.answer("second").await;
            assert_eq!(texts(reads).await, ["second"; 19]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_follower_takes_over_from_a_leader_whose_body_breaks_off() {
    for app in Reads::on_every_layer("") {
        let mut reads = app.start(3, page).await;
        let (sender, body) = open_body();
        sender.data("half");
        app.answer(body).await;
        sender.fail();
        settle().await;
        assert_eq!(reads.remove(0).await.unwrap().status(), 502);
        app.answer("whole").await;
        assert_eq!(texts(reads).await, ["whole"; 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn followers_join_a_slow_leader_ever_more_rarely_and_the_first_answer_serves_the_rest() {
    for app in Reads::on_every_layer("") {
        let mut reads = app.start(20, page).await;
        for calls in [1, 2, 2, 2, 2, 3, 3] {
            app.advance(SECOND).await;
            assert_eq!(app.calls(), calls);
        }
        app.answer("at last").await;
        assert_eq!(texts(reads.split_off(3)).await, ["at last"; 17]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_follower_keeps_to_its_own_deadline_and_to_the_tiers_timeout() {
    for app in Reads::on_every_layer("") {
        let _leader = app.start(1, page).await;
        let mut hurried = app
            .start(1, || page_with(&[("floodwall-timeout-ms", "500")]))
            .await;
        app.advance(SECOND / 2).await;
        assert_eq!(hurried.remove(0).await.unwrap().status(), 503);
        assert_eq!(app.calls(), 1);
    }
    for app in Reads::on_every_layer("timeout = '1s'\nreads = 'fallback'\nfallback.body = 'late'") {
        let reads = app.start(20, page).await;
        app.advance(SECOND).await;
        assert_eq!(
            (texts(reads).await, app.calls()),
            (vec!["late".into(); 20], 0)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn followers_pay_their_limits_but_take_no_slot_and_tell_no_breaker() {
    let app = Reads::guarded(
        "[limit.a]\nrate = '30/day'\ncount = '2xx'\n[admission]\nlimit = 1\nqueue = 0\n\
         [breaker.a]\nconsecutive_failures = 2",
    );
    let reads = app.start(20, page).await;
    app.answer(StatusCode::INTERNAL_SERVER_ERROR).await;
    app.answer("ok").await;
    assert_eq!(texts(reads).await[1..], ["ok"; 19]);
    assert_eq!(app.guard.stats().admission.unwrap().admitted, 2);
    let limit = app.guard.limit("a").unwrap();
    assert_eq!(
        limit
            .rate()
            .quota_for(floodwall::core::Key::new())
            .unwrap()
            .remaining(),
        30 - 19
    );
}

#[tokio::test(start_paused = true)]
async fn an_important_read_does_not_wait_for_a_leader_that_is_queued() {
    let app = Reads::guarded(
        "[admission]\nlimit = 1\nhold = 'head'\n[class.gold]\npriority = 1\nwhen.'header:x-gold' = 'yes'",
    );
    let _busy = app.start(1, || floodwall_tests::get("/other")).await;
    let mut reads = app.start(3, page).await;
    reads.extend(app.start(3, || page_with(&[("x-gold", "yes")])).await);
    app.answer("other").await;
    app.answer("gold's").await;
    assert_eq!(texts(reads.split_off(1)).await, ["gold's"; 5]);
}

#[tokio::test(start_paused = true)]
async fn a_reload_strands_no_follower_and_keeps_new_callers_apart() {
    let app = Reads::guarded("public = true");
    let reads = app.start(4, page).await;
    app.guard.apply_toml(&policy("")).unwrap();
    let _apart = app.start(2, page).await;
    app.guard.apply_toml("version = 1").unwrap();
    let _alone = app.start(2, page).await;
    assert_eq!(app.calls(), 1 + 1 + 2);
    app.answer("first").await;
    assert_eq!(texts(reads).await, ["first"; 4]);
}

#[tokio::test(start_paused = true)]
async fn a_shared_answer_is_cached_too() {
    for app in Reads::on_every_layer("reads = 'cache'") {
        let _reads = app.start(3, page).await;
        app.answer("good").await;
        let reads = app.start(1, page).await;
        app.answer(StatusCode::INTERNAL_SERVER_ERROR).await;
        assert_eq!(texts(reads).await, ["good"]);
    }
}

#[test]
fn check_accepts_the_caches_settings_beside_coalesce_alone() {
    let rules = "cache_by = 'attr:user'\npublic = true\n[degrade]\nmax_entry = '1KiB'";
    assert_eq!(Check::from_toml(&policy(rules)).unwrap().warnings(), []);
    assert!(Check::from_toml(&policy("max_stale = '1s'")).is_err());
}

#[tokio::test]
async fn clients_on_real_sockets_share_a_call() {
    let coalescing = |tier: Tier| {
        let config = DegradeConfig::new().tier(tier.coalesce(true));
        config.build_with_clock(ManualClock::new()).unwrap()
    };
    let (probe, degrade) = (
        Probe::default(),
        coalescing(Tier::new("a", 3).read_when(|_: &Head| true)),
    );
    let server = probe.serve().await;
    let client = degrade.for_grpc_client().layer(channel(&server));
    let calls = (0..100).map(|number| ask(client.clone(), ["", "5"][number % 2]));
    let found = join_all(calls)
        .await
        .into_iter()
        .filter(Result::is_ok)
        .count();
    assert_eq!((found, probe.calls()), (50, 2));

    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let app = Router::new()
        .fallback(async move || counted.fetch_add(1, SeqCst).to_string().repeat(99_999));
    let server = TestServer::axum(app).await;
    let client = reqwest_middleware::ClientBuilder::new(reqwest_client())
        .with(coalescing(Tier::new("a", 3)).for_reqwest())
        .build();
    let read = async |_| {
        client
            .get(server.url("/"))
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap()
    };
    let bodies = join_all((0..100).map(read)).await;
    assert!(bodies.iter().all(|body| *body == "0".repeat(99_999)));
    assert_eq!(calls.load(SeqCst), 1);
}

#[tokio::test]
async fn a_server_on_real_sockets_answers_a_thousand_reads_with_one_call() {
    const READS: usize = 1000;
    let guard = Guard::builder()
        .clock(ManualClock::new())
        .load_toml(&policy(""))
        .unwrap();
    let (calls, arrived) = (Arc::new(AtomicUsize::new(0)), Arc::new(Semaphore::new(0)));
    let (counted, all) = (calls.clone(), arrived.clone());
    let handler = async move || {
        counted.fetch_add(1, SeqCst);
        drop(all.acquire_many(READS as u32).await);
        "one"
    };
    let app = Router::new().fallback(handler).layer(guard.for_server());
    let count = move |request: http::Request<Body>| {
        arrived.add_permits(1);
        request
    };
    let server = TestServer::axum(app.layer(tower::util::MapRequestLayer::new(count))).await;
    let executor = hyper_util::rt::TokioExecutor::new();
    let mut builder = hyper_util::client::legacy::Client::builder(executor);
    // Each has one connection, which carries a hundred requests at once.
    let clients: Vec<_> = (0..10)
        .map(|_| builder.http2_only(true).build_http())
        .collect();
    let read = async |number: usize| {
        let answer = clients[number % 10].request(floodwall_tests::get(&server.url("/")));
        floodwall_tests::text(answer.await.unwrap()).await
    };
    assert_eq!(join_all((0..READS).map(read)).await, ["one"; READS]);
    assert_eq!(calls.load(SeqCst), 1);
}
