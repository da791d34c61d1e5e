//! Deadlines, ranks and shared calls beside the other features.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{ConnectInfo, Request};
use floodwall::core::Clock;
use floodwall::prelude::*;
use floodwall_tests::text;
use futures_util::future::join_all;
use http::{HeaderMap, StatusCode};
use tower::{Layer, ServiceBuilder, ServiceExt};

use super::reads::{Reads, SECOND, page, page_with, settle};

const MS: Duration = Duration::from_millis(1);

fn guard(rules: &str) -> Guard {
    let builder = Guard::builder().clock(Clock::tokio());
    builder.load_toml(&format!("version = 1\n{rules}")).unwrap()
}

/// Answers with the names of floodwall's headers in the request.
fn echo() -> Router {
    Router::new().fallback(async |headers: HeaderMap| {
        let names = headers.keys().map(|name| name.as_str());
        names
            .filter(|name| name.starts_with("floodwall"))
            .collect::<String>()
    })
}

fn call(uri: &str) -> Request {
    http::Request::get(uri).body(Body::empty()).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_hung_upstream_opens_its_circuit_whatever_the_callers_deadlines() {
    for rules in ["[breaker.b]", "propagate.deadline = true\n[breaker.b]"] {
        let sent = Arc::new(AtomicUsize::new(0));
        let count = sent.clone();
        let upstream = Router::new().fallback(move || {
            count.fetch_add(1, Relaxed);
            tokio::time::sleep(99 * SECOND)
        });
        let layers = ServiceBuilder::new().layer(guard(rules).for_http_client());
        let client = layers.timeout(500 * MS).service(upstream);
        for _ in 0..3 {
            let context = CallContext::default().with_timeout(300 * MS);
            let one = |_| (context.clone()).scope(client.clone().oneshot(call("http://x/")));
            join_all((0..10).map(one)).await;
        }
        assert_eq!(sent.load(Relaxed), 10, "{rules}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_inner_layer_sends_no_deadline_to_a_host_that_was_not_named() {
    let hosts = Propagate::new().hosts(["*.internal".parse().unwrap()]);
    let client = ServiceBuilder::new()
        .layer(hosts.for_http_client())
        .layer(guard("propagate.deadline = true").for_http_client())
        .service(echo());
    for (uri, seen) in [
        ("http://a.example/", ""),
        ("http://a.internal/", "floodwall-timeout-ms"),
    ] {
        let context = CallContext::default().with_timeout(SECOND);
        let response = context.scope(client.clone().oneshot(call(uri))).await;
        assert_eq!(text(response.unwrap().map(Body::new)).await, seen);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cohort_with_no_rank_is_removed_and_ranks_nothing() {
    let guard = guard("trust_rank_from = '10.0.0.0/8'\n[admission]");
    for peer in [[10, 0, 0, 1], [192, 0, 2, 1]] {
        let mut request = page_with(&[("floodwall-cohort", "000su")]);
        (request.extensions_mut()).insert(ConnectInfo(SocketAddr::from((peer, 1))));
        let response = echo().layer(guard.for_server()).oneshot(request).await;
        assert_eq!(text(response.unwrap()).await, "");
    }
    assert_eq!(
        guard.admission().unwrap().stats().ranks[0].rank,
        Rank::DEFAULT
    );
}

#[tokio::test(start_paused = true)]
async fn an_exempt_request_keeps_the_rank_that_it_was_sent() {
    let guard = guard("trust_rank_from = '10.0.0.0/8'\nexempt.path = '/page'");
    let app = Router::new().fallback(async || Rank::current().unwrap().to_string());
    let mut request = page_with(&[("floodwall-rank", "1.2")]);
    (request.extensions_mut()).insert(ConnectInfo(SocketAddr::from(([10, 0, 0, 1], 1))));
    let response = guard.for_server().layer(app).oneshot(request).await;
    assert_eq!(text(response.unwrap().map(Body::new)).await, "1.2");
}

#[tokio::test(start_paused = true)]
async fn a_read_follows_no_call_from_before_a_write_that_failed_or_was_dropped() {
    for (status, calls) in [(Some(200), 2), (Some(504), 2), (None, 2), (Some(405), 1)] {
        for reads in Reads::on_every_layer("") {
            let put = || http::Request::put("/page").body(Body::empty()).unwrap();
            let write = reads.start(1, put).await;
            let _earlier = reads.start(1, page).await;
            match status {
                Some(status) => reads.answer(StatusCode::from_u16(status).unwrap()).await,
                None => write[0].abort(),
            }
            settle().await;
            let _later = reads.start(1, page).await;
            assert_eq!(reads.calls(), calls, "{status:?}");
        }
    }
}
