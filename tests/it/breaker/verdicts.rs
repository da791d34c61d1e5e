use std::time::Duration;

use floodwall::breaker::State;
use floodwall::core::{Clock, Code, ManualClock, Outcome};
use floodwall::http::HttpClient;
use floodwall::prelude::*;
use floodwall_tests::{Probe, ask, ask_stream, channel, get, hyper_client, open_body};
use http_body_util::BodyExt;
use tower::{Layer, ServiceExt, service_fn};

use super::{Headers, answering};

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

#[tokio::test]
async fn a_substitute_from_further_in_is_neither_a_success_nor_a_probe() {
    let (server, seen) = answering(500, &[]).await;
    let tier = Tier::new("pages", 3)
        .when(path().matches("/page").unwrap())
        .reads([Reads::Fallback])
        .fallback(Fallback::new("later"));
    let degrade = DegradeConfig::new().tier(tier).build().unwrap();
    let clock = ManualClock::new();
    let config = BreakerConfig::default().consecutive_failures(2).probes(1);
    let breaker = config.build_with_clock(&clock).unwrap();
    let inner = degrade.for_http_client().layer(hyper_client());
    let client = breaker.for_http_client().layer(inner);
    let status = async |path| {
        let response = client.clone().oneshot(get(&server.url(path))).await;
        response.unwrap().status()
    };

    // Were the substitute a success, it would end the run of failures.
    for (path, expected) in [("/bare", 500), ("/page", 200), ("/bare", 500)] {
        assert_eq!(status(path).await, expected);
    }
    assert_eq!((breaker.state(), breaker.stats().failed), (State::Open, 2));
    clock.advance(Duration::from_secs(5));
    for _ in 0..3 {
        assert_eq!(status("/page").await, 200);
        assert_eq!(breaker.state(), State::HalfOpen);
    }
    assert_eq!(seen().0, 6);
}

#[tokio::test]
async fn a_classifier_decides_what_fails_and_what_is_ignored() {
    let protocol = HttpClient::new().classify_with(|code, headers| match code {
        Code::Http(200) if headers.contains_key("x-error") => Some(Outcome::Failure),
        Code::Http(501) => Some(Outcome::Ignored),
        _ => None,
    });
    let cases: [(_, Headers, _); 4] = [
        (200, &[("x-error", "1")], (1, 1)),
        (200, &[], (1, 0)),
        (501, &[], (0, 0)),
        (500, &[], (1, 1)),
    ];
    for (status, headers, expected) in cases {
        let ((server, _), breaker) = (answering(status, headers).await, Breaker::default());
        let client = breaker.layer_for(protocol.clone()).layer(hyper_client());
        client.oneshot(get(&server.url("/"))).await.unwrap();
        let stats = breaker.circuits()[0].stats();
        assert_eq!((stats.calls, stats.failed), expected, "{status}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_hanging_service_behind_towers_timeout_opens_it() {
    for (millis, calls, state) in [(10, 50, State::Closed), (2000, 5, State::Open)] {
        let config = BreakerConfig::default().consecutive_failures(5);
        let breaker = config.build_with_clock(Clock::tokio()).unwrap();
        let client = tower::ServiceBuilder::new()
            .timeout(Duration::from_millis(millis))
            .layer(breaker.for_service())
            .service_fn(|()| std::future::pending::<std::io::Result<()>>());
        for _ in 0..calls {
            assert_eq!(breaker.state(), State::Closed);
            client.clone().oneshot(()).await.unwrap_err();
        }
        assert_eq!(breaker.state(), state);
    }
}
