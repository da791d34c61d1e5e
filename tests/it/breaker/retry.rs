use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use bytes::Bytes;
use floodwall::core::ManualClock;
use floodwall::http::Substituted;
use floodwall::prelude::*;
use floodwall::retry::RetryPolicy;
use floodwall_tests::{Probe, ask, channel, get, hyper_client, reqwest_client};
use http_body_util::Full;
use tower::retry::budget::TpsBudget;
use tower::{Layer, ServiceExt};

use super::{Headers, answering};

fn quick() -> RetryPolicy {
    RetryPolicy::default().backoff(Duration::ZERO, Duration::ZERO)
}

#[tokio::test]
async fn only_safe_requests_with_passing_failures_are_repeated_within_the_budget() {
    let penniless = quick().budget(TpsBudget::new(Duration::from_secs(1), 0, 0.0));
    let cases: [(_, _, _, Headers, _); 7] = [
        (quick(), "GET", 503, &[], 3),
        (quick(), "POST", 503, &[], 1),
        (quick(), "GET", 500, &[], 1),
        (quick(), "GET", 429, &[], 1),
        (quick(), "GET", 429, &[("retry-after", "0")], 3),
        (quick(), "GET", 503, &[("retry-after", "3600")], 1),
        (penniless, "GET", 503, &[], 1),
    ];
    for (policy, method, status, headers, attempts) in cases {
        let (server, seen) = answering(status, headers).await;
        let mut request = get(&server.url("/"));
        *request.method_mut() = method.parse().unwrap();
        let client = policy.for_http_client().layer(hyper_client());
        let response = tokio::spawn(client.oneshot(request)).await.unwrap();
        assert_eq!(response.unwrap().status(), status);
        assert_eq!(seen().0, attempts, "{method} {status} {headers:?}");
    }
}

#[tokio::test]
async fn reqwest_repeats_the_body_and_stops_at_a_local_refusal() {
    let (server, seen) = answering(503, &[]).await;
    let breaker = BreakerConfig::default()
        .consecutive_failures(2)
        .build()
        .unwrap();
    let client = reqwest_middleware::ClientBuilder::new(reqwest_client())
        .with(quick().attempts(9).safe_when(|_| true).for_reqwest())
        .with(breaker.for_reqwest())
        .build();
    client
        .post(server.url("/"))
        .body("order")
        .send()
        .await
        .unwrap_err();
    assert_eq!((seen(), breaker.stats().refused), ((2, 2), 1));
}

#[tokio::test]
async fn grpc_repeats_named_methods_and_obeys_pushback() {
    let named = quick().grpc_methods(["grpc.health.v1.Health/Check"]);
    for (policy, attempts) in [(quick(), 1), (named.clone(), 3)] {
        let probe = Probe::default();
        let server = probe.serve().await;
        let channel = policy.for_grpc_client().layer(channel(&server));
        let status = tokio::spawn(ask(channel, "14")).await.unwrap().unwrap_err();
        assert_eq!((status.message(), probe.calls()), ("as ordered", attempts));
    }
    const NEVER: Headers = &[("grpc-status", "14"), ("grpc-retry-pushback-ms", "-1")];
    const SOON: Headers = &[("grpc-status", "8"), ("grpc-retry-pushback-ms", "50")];
    for (headers, attempts, waited) in [(NEVER, 1, 0), (SOON, 3, 99)] {
        let ((server, seen), start) = (answering(200, headers).await, std::time::Instant::now());
        ask(named.for_grpc_client().layer(channel(&server)), "x")
            .await
            .unwrap_err();
        assert_eq!(seen().0, attempts);
        assert!(start.elapsed() >= Duration::from_millis(waited));
    }
}

#[tokio::test(start_paused = true)]
async fn towers_own_layer_gives_each_attempt_the_rest_of_the_deadline() {
    let (sent, timeouts) = std::sync::mpsc::channel();
    let slow = tower::service_fn(move |request: http::Request<String>| {
        let left = floodwall::http::__private::grpc::timeout(request.headers());
        sent.send(left.unwrap().as_secs()).unwrap();
        std::future::pending::<Result<http::Response<String>, std::io::Error>>()
    });
    let policy = quick().attempts(9).grpc_methods(["a.B/C"]);
    let client = tower::ServiceBuilder::new()
        .retry(policy.clock(floodwall::core::Clock::tokio()))
        .timeout(Duration::from_secs(4))
        .service(slow);
    let request = http::Request::post("/a.B/C")
        .header("content-type", "application/grpc")
        .header("grpc-timeout", "10S");
    client
        .oneshot(request.body(String::new()).unwrap())
        .await
        .unwrap_err();
    assert_eq!(Vec::from_iter(timeouts.try_iter()), [10, 6, 2]);
}

#[tokio::test]
async fn a_late_wakeup_is_taken_off_the_deadline_of_later_attempts() {
    let (clock, (sent, timeouts)) = (ManualClock::new(), std::sync::mpsc::channel());
    let down = tower::service_fn(move |request: http::Request<Full<Bytes>>| {
        let left = floodwall::http::__private::grpc::timeout(request.headers());
        sent.send(left.unwrap().as_secs()).unwrap();
        let response = http::Response::builder().header("grpc-status", "14");
        let response = response.header("grpc-retry-pushback-ms", "1000");
        std::future::ready(response.body(String::new()))
    });
    let policy = quick().attempts(9).grpc_methods(["a.B/C"]).clock(&clock);
    let request = http::Request::post("/a.B/C")
        .header("content-type", "application/grpc")
        .header("grpc-timeout", "10S");
    let client = policy.for_http_client().layer(down);
    let request = request.body(Full::default()).unwrap();
    let mut call = tokio_test::task::spawn(client.oneshot(request));
    while call.poll().is_pending() {
        clock.advance(Duration::from_secs(5));
    }
    assert_eq!(Vec::from_iter(timeouts.try_iter()), [10, 9, 4]);
}

#[tokio::test]
async fn a_substitute_is_not_repeated() {
    let calls = AtomicUsize::new(0);
    let substitute = tower::service_fn(|_: http::Request<String>| {
        calls.fetch_add(1, SeqCst);
        let response = http::Response::builder()
            .status(503)
            .extension(Substituted::default());
        std::future::ready(response.body(()).map_err(floodwall::core::Error::new))
    });
    let client = tower::retry::Retry::new(quick(), substitute);
    client.oneshot(http::Request::default()).await.unwrap();
    assert_eq!(calls.into_inner(), 1);
}
