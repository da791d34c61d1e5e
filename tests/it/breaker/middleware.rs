//! Layers as reqwest-middleware.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use floodwall::guard::Guard;
use floodwall::prelude::*;
use floodwall::reqwest::ReqwestLayer;
use floodwall::retry::RetryPolicy;
use floodwall_tests::reqwest_client;
use futures_util::future::{BoxFuture, pending};
use http::Extensions;
use reqwest_middleware::{ClientBuilder, Middleware, Next};
use tower::ServiceBuilder;

use super::answering;

/// Ends a chain with the text that `answer` gives, so that nothing is sent.
struct Upstream<F>(F);

impl<F, A> Middleware for Upstream<F>
where
    F: Fn() -> A + Send + Sync + 'static,
    A: Future<Output = String> + Send,
{
    fn handle<'a: 'f, 'b: 'f, 'c: 'f, 'f>(
        &'a self,
        _: reqwest::Request,
        _: &'b mut Extensions,
        _: Next<'c>,
    ) -> BoxFuture<'f, reqwest_middleware::Result<reqwest::Response>> {
        Box::pin(async { Ok(http::Response::new(self.0().await).into()) })
    }
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_timed_out_does_not_hold_up_the_next() {
    let retry = RetryPolicy::default().clock(floodwall::core::Clock::tokio());
    let stack = ServiceBuilder::new()
        .layer(retry.for_http_client())
        .timeout(Duration::from_secs(1));
    let called = Arc::new(AtomicBool::new(false));
    let hangs_once = move || {
        let first = !called.swap(true, SeqCst);
        async move { if first { pending().await } else { "up".into() } }
    };
    let client = ClientBuilder::new(reqwest_client())
        .with(ReqwestLayer::new(stack))
        .with(Upstream(hangs_once))
        .build();
    let response = client.get("http://a.test/").send().await.unwrap();
    assert_eq!(response.text().await.unwrap(), "up");
}

#[tokio::test]
async fn later_middleware_works_at_the_rank_that_a_policy_gave() {
    let policy = "version = 1\n[tier.pay]\nlevel = 1\nwhen = { path = '/pay' }";
    let level = async || format!("{:?}", Rank::current().map(Rank::level));
    let client = ClientBuilder::new(reqwest_client())
        .with(Guard::from_toml(policy).unwrap().for_reqwest())
        .with(Upstream(level))
        .build();
    let response = client.get("http://a.test/pay").send().await.unwrap();
    assert_eq!(response.text().await.unwrap(), "Some(1)");
}

#[tokio::test]
async fn a_policy_falls_back_while_a_circuit_is_open() {
    let policy = "version = 1
        [breaker.all]
        consecutive_failures = 2
        open_for = '1h'
        [tier.pages]
        level = 3
        when = { path = '/page' }
        reads = ['fallback']
        fallback = { body = 'later' }";
    let (server, seen) = answering(500, &[]).await;
    let client = ClientBuilder::new(reqwest_client())
        .with(Guard::from_toml(policy).unwrap().for_reqwest())
        .build();
    for _ in 0..4 {
        let response = client.get(server.url("/page")).send().await.unwrap();
        assert_eq!(response.url().as_str(), server.url("/page"));
        assert_eq!(response.text().await.unwrap(), "later");
    }
    assert_eq!(seen().0, 2);
}

#[tokio::test]
async fn a_policy_reads_keys_from_the_body_and_still_sends_it() {
    let policy = "version = 1\n[limit.users]\nkey = 'json:/user'\nrate = '1/day'";
    let (server, seen) = answering(200, &[]).await;
    let client = ClientBuilder::new(reqwest_client())
        .with(Guard::from_toml(policy).unwrap().for_reqwest())
        .build();
    for (user, refusal) in [("a", None), ("b", None), ("a", Some(Reason::RateLimited))] {
        let request = (client.post(server.url("/")))
            .header("content-type", "application/json")
            .body(format!(r#"{{"user":"{user}"}}"#));
        let error = request.send().await.err();
        let reason = error.map(|error| Rejection::find(&error).unwrap().reason());
        assert_eq!(reason, refusal, "{user}");
    }
    assert_eq!(seen(), (2, 2));
}
