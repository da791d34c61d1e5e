//! Which of floodwall's headers a call carries, and which hosts see them.

use axum::Router;
use floodwall::guard::Check;
use floodwall::prelude::*;
use floodwall_tests::{TestServer, get, reqwest_client, text};
use http::HeaderMap;
use tower::{Layer, ServiceBuilder, ServiceExt};

use super::reads::{SECOND, page_with};

const ALL: &str = "cohort rank timeout-ms";

/// Answers with the names of floodwall's headers.
fn names() -> Router {
    Router::new().fallback(async |headers: HeaderMap| {
        let names = headers
            .keys()
            .filter_map(|name| name.as_str().strip_prefix("floodwall-"));
        let mut names: Vec<_> = names.collect();
        names.sort_unstable();
        names.join(" ")
    })
}

fn serving<F: Future>(work: F) -> impl Future<Output = F::Output> {
    let context = Rank::FIRST.in_scope(CallContext::current);
    context.with_timeout(600 * SECOND).scope(work)
}

#[tokio::test]
async fn only_named_hosts_see_the_headers_wherever_the_layer_stands() {
    let propagate = Propagate::new()
        .deadline(true)
        .hosts(["*.internal".parse().unwrap()]);
    let rules = "version = 1\npropagate = { deadline = true, hosts = '*.internal' }\n\
                 exempt.path = '/exempt'\ntier.a.level = 1";
    let guard = Guard::from_toml(rules).unwrap();
    let (propagate, other) = (
        propagate.for_http_client(),
        Breaker::default().for_http_client(),
    );
    let outside = ServiceBuilder::new()
        .layer(&propagate)
        .layer(&other)
        .service(names());
    let inside = ServiceBuilder::new()
        .layer(&other)
        .layer(&propagate)
        .service(names());
    let guarded = guard.for_http_client().layer(other.layer(names()));
    for (uri, expected) in [
        ("http://stock.internal:8080/", ALL),
        ("http://third.example/", ""),
        ("http://third.example/exempt", ""),
        ("http://stock.internal@third.example/", ""),
        ("/no-host", ""),
    ] {
        let seen = serving(async {
            [
                text(outside.clone().oneshot(get(uri)).await.unwrap()).await,
                text(inside.clone().oneshot(get(uri)).await.unwrap()).await,
                text(guarded.clone().oneshot(get(uri)).await.unwrap()).await,
            ]
        });
        assert_eq!(seen.await, [expected; 3], "{uri}");
    }
}

#[tokio::test]
async fn reqwests_middleware_keeps_to_the_hosts_too() {
    let server = TestServer::axum(names()).await;
    for (hosts, expected) in [("127.0.0.0/8", ALL), ("*.internal", "")] {
        let propagate = Propagate::new()
            .deadline(true)
            .hosts([hosts.parse().unwrap()]);
        let client = reqwest_middleware::ClientBuilder::new(reqwest_client())
            .with(Breaker::default().for_reqwest())
            .with(propagate.for_reqwest())
            .with(RetryPolicy::default().for_reqwest())
            .build();
        let answer = serving(async { client.get(server.url("/")).send().await });
        assert_eq!(answer.await.unwrap().text().await.unwrap(), expected);
    }
}

#[tokio::test]
async fn a_cohort_that_a_handler_copies_from_its_caller_is_not_vouched_for() {
    let client = Propagate::new().for_http_client().layer(names());
    let call = client.oneshot(page_with(&[("floodwall-cohort", "000su")]));
    assert_eq!(text(Rank::DEFAULT.scope(call).await.unwrap()).await, "rank");
}

#[test]
fn check_names_a_bad_host_or_peer() {
    for (rules, setting) in [
        ("propagate.hosts = 'http://stock'", "propagate.hosts"),
        ("trust_rank_from = 'stock'", "trust_rank_from"),
    ] {
        let error = Check::from_toml(&format!("version = 1\n{rules}")).unwrap_err();
        assert!(
            error.diagnostics()[0]
                .setting()
                .unwrap()
                .starts_with(setting)
        );
    }
}
