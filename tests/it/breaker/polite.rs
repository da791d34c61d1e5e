use std::pin::pin;
use std::time::Duration;

use floodwall::core::ManualClock;
use floodwall::prelude::*;
use floodwall_tests::{ask, channel, get, hyper_client, reqwest_client};
use futures_util::poll;
use tower::{Layer, ServiceExt, service_fn};

use super::{Headers, answering};

const SECOND: Duration = Duration::from_secs(1);

fn waiting(rate: &str) -> RateLimitConfig {
    RateLimitConfig::new(rate.parse::<Rate>().unwrap()).max_wait(60 * SECOND)
}

#[tokio::test]
async fn a_spent_quota_or_retry_after_delays_that_host_alone() {
    for (rate, status) in [("1/5s", 200), ("100/s", 429)] {
        let (busy, seen) = answering(status, &[("retry-after", "5")]).await;
        let ((other, _), clock) = (answering(200, &[]).await, ManualClock::new());
        let limit = waiting(rate).build_with_clock(&clock).unwrap().per(host());
        let client = reqwest_middleware::ClientBuilder::new(reqwest_client());
        let client = client.with(limit.for_reqwest()).build();
        client.get(busy.url("/")).send().await.unwrap();
        let mut second = pin!(client.get(busy.url("/")).send());
        assert!(poll!(&mut second).is_pending());
        client.get(other.url("/")).send().await.unwrap();
        assert_eq!(clock.next_wakeup(), Some(clock.now() + 5 * SECOND));
        clock.advance(5 * SECOND);
        second.await.unwrap();
        assert_eq!(seen().0, 2);
    }
}

#[tokio::test]
async fn pushback_pauses_a_channel() {
    const PUSHBACK: Headers = &[
        ("content-type", "application/grpc"),
        ("grpc-status", "8"),
        ("grpc-retry-pushback-ms", "3000"),
    ];
    let ((server, _), clock) = (answering(200, PUSHBACK).await, ManualClock::new());
    let limit = waiting("100/s").build_with_clock(&clock).unwrap();
    let channel = limit.for_grpc_client().layer(channel(&server));
    ask(channel.clone(), "x").await.unwrap_err();
    let mut second = pin!(ask(channel, "x"));
    assert!(poll!(&mut second).is_pending());
    assert_eq!(clock.next_wakeup(), Some(clock.now() + 3 * SECOND));
}

#[tokio::test]
async fn calls_to_one_host_take_turns_for_a_slot() {
    let ((busy, seen), (other, _)) = (answering(200, &[]).await, answering(200, &[]).await);
    let limit = ConcurrencyLimitConfig::new(1)
        .max_wait(60 * SECOND)
        .build()
        .unwrap();
    let client = limit.per(host()).for_http_client().layer(hyper_client());
    let call = |url: String| Box::pin(client.clone().oneshot(get(&url)));
    let (mut first, mut second) = (call(busy.url("/")), call(busy.url("/")));
    assert!(poll!(&mut first).is_pending() && poll!(&mut second).is_pending());
    call(other.url("/")).await.unwrap();
    assert!(poll!(&mut second).is_pending() && seen().0 <= 1);
    first.await.unwrap();
    second.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn waiting_is_taken_off_the_grpc_timeout() {
    let limit = waiting("1/s")
        .build_with_clock(floodwall::core::Clock::tokio())
        .unwrap();
    let echo = service_fn(async |request: http::Request<_>| {
        let left = floodwall::http::__private::grpc::timeout(request.headers());
        http::Response::builder()
            .extension(left)
            .body(String::new())
    });
    let channel = limit.for_grpc_client().layer(echo);
    for left in [10 * SECOND, 9 * SECOND] {
        let request = http::Request::post("/")
            .header("content-type", "application/grpc")
            .header("grpc-timeout", "10S");
        let response = channel
            .clone()
            .oneshot(request.body(String::new()).unwrap())
            .await;
        assert_eq!(response.unwrap().extensions().get(), Some(&Some(left)));
    }
}

#[tokio::test]
async fn a_throttle_sheds_the_lowest_rank_at_a_refusing_host_alone() {
    let ((busy, seen), (other, _)) = (answering(429, &[]).await, answering(200, &[]).await);
    let throttle =
        floodwall::breaker::ThrottleConfig::default().build_with_clock(ManualClock::new());
    let rank = |head: &mut Head| match head.uri().path() {
        "/pay" => Some(Rank::FIRST),
        _ => Some(Rank::LAST),
    };
    let throttle = throttle.unwrap().per(host()).rank_from(rank);
    let client = throttle.for_http_client().layer(hyper_client());
    let call = |url: String| client.clone().oneshot(get(&url));
    for _ in 0..11 {
        call(busy.url("/pay")).await.unwrap();
    }
    let error = call(busy.url("/browse")).await.unwrap_err();
    assert_eq!(error.rejection().unwrap().reason(), Reason::Throttled);
    call(other.url("/browse")).await.unwrap();
    assert_eq!(seen().0, 11);
}
