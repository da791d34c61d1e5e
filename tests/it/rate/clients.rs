use std::collections::HashSet;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use floodwall::core::ManualClock;
use floodwall::http::host;
use floodwall::prelude::*;
use floodwall::rate::{Rate, RateLimit, RateLimitConfig};
use floodwall_tests::{TestServer, get, hyper_client, reqwest_client, text};
use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, poll};
use http::StatusCode;
use reqwest_middleware::ClientBuilder;
use tower::{Layer, ServiceExt};

const SECOND: Duration = Duration::from_secs(1);

fn one_a_second(time: &ManualClock) -> RateLimit {
    let config = RateLimitConfig::new(Rate::per_second(1)).max_wait(Duration::MAX);
    config.build_with_clock(time).unwrap()
}

/// A server that answers with its caller's address.
async fn mirror() -> TestServer {
    let peer = async |ConnectInfo(peer): ConnectInfo<SocketAddr>| peer.to_string();
    TestServer::axum(Router::new().fallback(peer)).await
}

async fn six_calls_go_a_second_apart(time: &ManualClock, fetch: impl AsyncFn(String) -> String) {
    let (busy, other) = (mirror().await, mirror().await);
    let mut calls: FuturesUnordered<_> = (0..6).map(|_| fetch(busy.url("/"))).collect();
    let mut connections = HashSet::from([calls.next().await.unwrap()]);
    for _ in 0..5 {
        assert!(poll!(calls.next()).is_pending());
        assert_eq!(time.next_wakeup(), Some(time.now() + SECOND));
        fetch(other.url("/")).await;
        time.advance(SECOND);
        connections.insert(calls.next().await.unwrap());
    }
    assert!(connections.len() < 6, "no connection was reused");
}

#[tokio::test]
async fn hyper_calls_wait_their_turn_for_each_host() {
    let time = ManualClock::new();
    let client = one_a_second(&time)
        .per(host())
        .for_http_client()
        .layer(hyper_client());
    let fetch = async |url: String| text(client.clone().oneshot(get(&url)).await.unwrap()).await;
    six_calls_go_a_second_apart(&time, fetch).await;
}

#[tokio::test]
async fn reqwest_calls_wait_their_turn_for_each_host() {
    let time = ManualClock::new();
    let layer = one_a_second(&time).per(host()).for_reqwest();
    let client = ClientBuilder::new(reqwest_client()).with(layer).build();
    let fetch = async |url: String| client.get(url).send().await.unwrap().text().await.unwrap();
    six_calls_go_a_second_apart(&time, fetch).await;
}

#[tokio::test]
async fn retry_after_pauses_only_the_host_that_sent_it() {
    let refuse = async || {
        (
            StatusCode::TOO_MANY_REQUESTS,
            [("retry-after", "30")],
            "later",
        )
    };
    let (tired, other) = (
        TestServer::axum(Router::new().fallback(refuse)).await,
        mirror().await,
    );
    let limit = RateLimitConfig::new(Rate::per_second(100)).build_with_clock(ManualClock::new());
    let client = limit
        .unwrap()
        .per(host())
        .for_http_client()
        .layer(hyper_client());
    let call = async |server: &TestServer| client.clone().oneshot(get(&server.url("/"))).await;

    let unread = call(&tired).await.unwrap();
    assert_eq!(unread.status(), 429);
    let error = call(&tired).await.unwrap_err();
    assert_eq!(error.rejection().unwrap().retry_after(), Some(30 * SECOND));
    assert_eq!(call(&other).await.unwrap().status(), 200);
}
