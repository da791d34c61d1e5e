//! Which answers are failures, to a tier and to a breaker.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use floodwall::breaker::State;
use floodwall::core::{Code, Outcome};
use floodwall::guard::Guard;
use floodwall::http::{HttpClient, Server};
use floodwall::prelude::*;
use floodwall_tests::{Probe, TestServer, ask, channel, get, hyper_client, text};
use http::{HeaderMap, Request, Response};
use tokio_stream::wrappers::TcpListenerStream;
use tonic::Status;
use tower::{Layer, ServiceExt, service_fn};

const GRPC_TIER: &str =
    "tier.a = { level = 3, read_when.method = 'POST', reads = 'fallback', fallback.body = '' }";

fn guard(rules: &str) -> Guard {
    Guard::from_toml(&format!("version = 1\n{rules}")).unwrap()
}

fn grpc_degrade() -> Degrade {
    let tier = Tier::new("a", 3).read_when(method().is("POST"));
    let tier = tier
        .reads([Reads::Fallback])
        .fallback(Fallback::grpc(Vec::new()));
    DegradeConfig::new().tier(tier).build().unwrap()
}

async fn behind(guard: &Guard) -> TestServer {
    let routes = tonic::service::Routes::new(Probe::default().service()).into_axum_router();
    TestServer::axum(routes.layer(guard.for_server())).await
}

#[tokio::test]
async fn a_tonic_upstreams_own_timeout_is_a_failure() {
    let router = tonic::transport::Server::builder()
        .timeout(Duration::from_millis(1))
        .add_service(Probe::default().service());
    let serve = |listener| router.serve_with_incoming(TcpListenerStream::new(listener));
    let server = TestServer::start(|listener| async { serve(listener).await.unwrap() }).await;
    let bare = ask(channel(&server), "hang").await.unwrap_err();
    assert_eq!(bare.code(), tonic::Code::Cancelled);

    let (breaker, guard) = (
        Breaker::default(),
        guard(&format!("{GRPC_TIER}\n[breaker.b]")),
    );
    let layered = breaker.for_grpc_client().layer(channel(&server));
    let layered = grpc_degrade().for_grpc_client().layer(layered);
    let guarded = guard.for_grpc_client().layer(channel(&server));
    for _ in 0..10 {
        ask(layered.clone(), "hang").await.unwrap();
        ask(guarded.clone(), "hang").await.unwrap();
    }
    assert_eq!(breaker.state(), State::Open);
    assert_eq!(guard.breaker("b").unwrap().state(), State::Open);
}

#[tokio::test]
async fn a_handlers_cancelled_is_a_failure_only_if_it_passes_on_a_timeout() {
    let timeout = || Status::from_error(Box::new(tonic::TimeoutExpired(())));
    for (status, failed) in [(timeout(), 1), (Status::cancelled("the caller left"), 0)] {
        let breaker = Breaker::default();
        let app = service_fn(async |_| Ok::<_, Infallible>(status.clone().into_http::<Body>()));
        breaker
            .for_server()
            .layer(app)
            .oneshot(get("/"))
            .await
            .unwrap();
        assert_eq!(breaker.stats().failed, failed, "{status}");
    }
}

#[tokio::test]
async fn a_request_that_tonic_cannot_read_is_no_failure_of_the_server() {
    let guard = guard("[breaker.b]");
    let routes = tonic::service::Routes::new(Probe::default().service()).into_axum_router();
    let app = routes.layer(guard.for_server());
    let bodies: [&[u8]; 6] = [
        b"",
        b"\0\0\0\0\x09cut",
        b"\0\0\0\0\x01\xff",
        b"\x01\0\0\0\0",
        b"\x07\0\0\0\0",
        &[0; 10],
    ];
    for body in bodies {
        let request = Request::post("/grpc.health.v1.Health/Check").body(Body::from(body));
        let response = app.clone().oneshot(request.unwrap()).await.unwrap();
        assert_eq!(response.headers()["grpc-status"], "13");
        let failed = guard.breaker("b").unwrap().stats().failed;
        assert_eq!(failed, 0, "{:?}", response.headers());
    }
}

#[tokio::test]
async fn a_client_degrades_a_grpc_call_that_was_shed_and_not_one_that_is_over_quota() {
    for (rules, is_degraded) in [
        ("admission.limit = 0", true),
        ("limit.a.rate = '0/s'", false),
    ] {
        let (server, local) = (behind(&guard(rules)).await, guard(GRPC_TIER));
        let bare = ask(channel(&server), "").await.unwrap_err();
        assert_eq!(bare.code(), tonic::Code::ResourceExhausted);
        let layered = grpc_degrade().for_grpc_client().layer(channel(&server));
        assert_eq!(ask(layered, "").await.is_ok(), is_degraded, "{rules}");
        let guarded = local.for_grpc_client().layer(channel(&server));
        assert_eq!(ask(guarded, "").await.is_ok(), is_degraded, "{rules}");
    }
}

fn classify(code: Code, headers: &HeaderMap) -> Option<Outcome> {
    match code {
        Code::Http(200) if headers.contains_key("x-error") => Some(Outcome::Failure),
        Code::Http(503) => Some(Outcome::Success),
        Code::Transport => Some(Outcome::Ignored),
        _ => None,
    }
}

#[tokio::test]
async fn a_classifier_decides_what_a_tier_replaces_and_stores() {
    let app = service_fn(async |request: Request<Body>| {
        let mut response = Response::builder();
        let order = request.headers()["x-order"].to_str().unwrap().to_owned();
        response = match order.parse::<u16>() {
            Ok(status) => response.status(status),
            Err(_) => response.header("x-error", "1"),
        };
        response.body(Body::from(order))
    });
    let guard = guard("tier.a = { level = 3, reads = 'cache' }");
    let degrade = DegradeConfig::new()
        .tier(super::rig::cached())
        .build()
        .unwrap();
    let server = Server::new().classify_with(classify);
    let layered = degrade.layer_for(server.clone()).layer(app);
    let guarded = guard.layer_for(server).layer(app);
    for (order, expected) in [
        ("soft error", "soft error"),
        ("500", "500"),
        ("200", "200"),
        ("soft error", "200"),
        ("500", "200"),
        ("503", "503"),
    ] {
        let request = || super::rig::request("GET", "/", &[("x-order", order)], "");
        let answer = layered.clone().oneshot(request()).await.unwrap();
        assert_eq!(text(answer).await, expected);
        let answer = guarded.clone().oneshot(request()).await.unwrap();
        assert_eq!(text(answer).await, expected);
    }
}

#[tokio::test]
async fn an_error_that_the_classifier_excuses_gets_no_substitute() {
    let guard = guard("tier.a = { level = 3, reads = 'fallback', fallback.body = '' }");
    let excusing = HttpClient::new().classify_with(classify);
    for (protocol, is_degraded) in [(HttpClient::new(), true), (excusing, false)] {
        let client = guard.layer_for(protocol).layer(hyper_client());
        assert_eq!(client.oneshot(get("/no-host")).await.is_ok(), is_degraded);
    }
}
