use floodwall::breaker::State;
use floodwall::prelude::*;
use floodwall_tests::{Probe, ask, ask_stream, channel, get, hyper_client, open_body};
use http_body_util::BodyExt;
use tower::{Layer, ServiceExt, service_fn};

use super::answering;

#[tokio::test]
async fn grpc_is_judged_once_by_its_headers_or_trailers() {
    let (server, breaker) = (Probe::default().serve().await, Breaker::default());
    let channel = breaker.for_grpc_client().layer(channel(&server));
    for (order, failed) in [("14", 2), ("5", 2), ("ok", 2), ("13", 4)] {
        let unary = ask(channel.clone(), order).await;
        let mut stream = ask_stream(channel.clone(), order).await.unwrap();
        stream.message().await.unwrap();
        assert_eq!(stream.message().await.is_ok(), unary.is_ok());
        assert_eq!(breaker.stats().failed, failed, "{order}");
    }
    assert_eq!(breaker.circuits()[0].stats().calls, 8);
}

#[tokio::test]
async fn only_server_errors_open_it() {
    for (status, state) in [(500, State::Open), (503, State::Open), (404, State::Closed)] {
        let ((server, _), breaker) = (answering(status, &[]).await, Breaker::default());
        let client = breaker.for_http_client().layer(hyper_client());
        for _ in 0..10 {
            client.clone().oneshot(get(&server.url("/"))).await.unwrap();
        }
        assert_eq!(breaker.state(), state);
    }
}

#[tokio::test]
async fn a_body_that_breaks_fails_and_a_local_refusal_does_not_count() {
    let (breaker, limit) = (Breaker::default(), RateLimit::new("1/day".parse().unwrap()));
    let broken = service_fn(async |_| {
        let (sender, body) = open_body();
        sender.fail();
        Ok::<_, std::io::Error>(http::Response::new(body))
    });
    let client = breaker
        .for_http_client()
        .layer(limit.for_http_client().layer(broken));
    let response = client.clone().oneshot(get("/")).await.unwrap();
    response.collect().await.unwrap_err();
    for _ in 0..20 {
        client.clone().oneshot(get("/")).await.unwrap_err();
    }
    let stats = breaker.circuits()[0].stats();
    assert_eq!((stats.calls, stats.failed), (1, 1));
}

#[tokio::test]
async fn a_policy_guards_each_host_as_reqwest_middleware() {
    let ((bad, seen), (good, _)) = (answering(500, &[]).await, answering(200, &[]).await);
    let policy = "version = 1\n[breaker.hosts]\nkey = 'host'\nopen_for = '1h'";
    let guard = floodwall::guard::Guard::from_toml(policy).unwrap();
    let client = reqwest_middleware::ClientBuilder::new(floodwall_tests::reqwest_client());
    let client = client.with(guard.for_reqwest()).build();
    for call in 0..12 {
        assert_eq!(client.get(bad.url("/")).send().await.is_ok(), call < 10);
        client.get(good.url("/")).send().await.unwrap();
    }
    assert_eq!(seen().0, 10);
}
