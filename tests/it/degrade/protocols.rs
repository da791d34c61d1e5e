//! Real clients and servers, on loopback.

use axum::Router;
use floodwall::breaker::Breaker;
use floodwall::core::{GateLayer, Reason};
use floodwall::degrade::{
    Cause, DEFERRED_ID_HEADER, DEGRADED_HEADER, DegradeConfig, Fallback, Reads, Tier, Writes,
};
use floodwall::http::{HttpClient, path};
use floodwall::prelude::*;
use floodwall_tests::{
    Probe, TestServer, ask, ask_stream, channel, get, hyper_client, reqwest_client, text,
};
use prost::Message;
use tonic::Code;
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};
use tower::{Layer, ServiceBuilder, ServiceExt};

use super::methods::{orders, to_orders};
use super::rig::{Refuser, cached, eventually};

fn grpc_reads() -> Tier {
    cached().read_when(path().matches("/grpc.health.v1.Health/{method}").unwrap())
}

fn check(service: &str) -> HealthCheckRequest {
    HealthCheckRequest {
        service: service.into(),
    }
}

/// A server that leaves no connection open, so that it is unreachable as soon as it is gone.
async fn upstream() -> TestServer {
    TestServer::axum(Router::new().fallback(async || ([("connection", "close")], "good"))).await
}

#[tokio::test]
async fn http_clients_get_the_copy_when_the_connection_is_refused_and_then_the_circuit_opens() {
    let server = upstream().await;
    let url = server.url("/a");
    let degrade = DegradeConfig::new().tier(cached()).build().unwrap();
    let hyper = ServiceBuilder::new()
        .layer(degrade.for_http_client())
        .layer(Breaker::default().for_http_client())
        .service(hyper_client());
    let reqwest = reqwest_middleware::ClientBuilder::new(reqwest_client());
    let reqwest = reqwest.with(degrade.for_reqwest()).build();
    assert_eq!(
        text(hyper.clone().oneshot(get(&url)).await.unwrap()).await,
        "good"
    );
    drop(server);
    tokio::task::yield_now().await;

    let mut causes = Vec::new();
    for _ in 0..15 {
        let copy = tokio::spawn(hyper.clone().oneshot(get(&url)))
            .await
            .unwrap()
            .unwrap();
        causes.extend(
            copy.extensions()
                .get()
                .map(floodwall::degrade::Degraded::cause),
        );
        assert_eq!(text(copy).await, "good");
    }
    causes.dedup();
    assert_eq!(causes, [Cause::Error, Cause::Breaker]);
    let copy = reqwest.get(&url).send().await.unwrap();
    assert_eq!(copy.url().as_str(), url);
    assert_eq!(copy.headers()[DEGRADED_HEADER], "cache");
    assert_eq!(copy.text().await.unwrap(), "good");
    assert!(
        reqwest
            .get(format!("{url}/other"))
            .send()
            .await
            .unwrap_err()
            .is_connect()
    );
}

#[tokio::test]
async fn a_client_gets_a_substitute_for_its_own_quota_only_if_it_asks() {
    let server = upstream().await;
    for (tier, is_served) in [(cached(), false), (cached().on([Cause::Quota]), true)] {
        let (degrade, gate) = (
            DegradeConfig::new().tier(tier).build().unwrap(),
            Refuser::default(),
        );
        let client = GateLayer::new(gate.clone(), HttpClient::new()).layer(hyper_client());
        let client = degrade.for_http_client().layer(client);
        text(client.clone().oneshot(get(&server.url("/"))).await.unwrap()).await;
        gate.refuse(Reason::RateLimited);
        assert_eq!(
            client.oneshot(get(&server.url("/"))).await.is_ok(),
            is_served
        );
    }
}

#[tokio::test]
async fn an_http_server_records_what_hyper_sends() {
    let degrade = DegradeConfig::new().tier(cached()).build().unwrap();
    let chunks = || futures_util::stream::iter(["go", "od"].map(Ok::<_, std::io::Error>));
    let streamed = move || axum::body::Body::from_stream(chunks());
    let app = Router::new()
        .route("/whole", axum::routing::get(async || "good"))
        .route("/chunked", axum::routing::get(async move || streamed()))
        .route(
            "/sized",
            axum::routing::get(async move || ([("content-length", "4")], streamed())),
        );
    let server = TestServer::axum(app.layer(degrade.for_server())).await;
    let client = reqwest_client();
    for keep in [9, 2] {
        degrade.set_keep(keep, None).unwrap();
        for path in ["/whole", "/chunked", "/sized"] {
            let response = client.get(server.url(path)).send().await.unwrap();
            assert_eq!(response.text().await.unwrap(), "good", "{path}");
        }
    }
    assert_eq!(degrade.stats().tiers[0].cached, 3);
}

#[tokio::test]
async fn a_grpc_server_gives_copies_by_message_and_only_of_calls_that_ended_well() {
    let (probe, degrade) = (
        Probe::default(),
        DegradeConfig::new().tier(grpc_reads()).build().unwrap(),
    );
    let routes = tonic::service::Routes::new(probe.service()).into_axum_router();
    let server = TestServer::axum(routes.layer(degrade.for_server())).await;
    let channel = channel(&server);
    ask(channel.clone(), "tea").await.unwrap();
    let mut failing = ask_stream(channel.clone(), "14").await.unwrap();
    while failing
        .message()
        .await
        .is_ok_and(|message| message.is_some())
    {}

    degrade.set_keep(2, None).unwrap();
    let copy = HealthClient::new(channel.clone())
        .check(check("tea"))
        .await
        .unwrap();
    assert_eq!(copy.metadata().get("floodwall-degraded").unwrap(), "cache");
    assert_eq!(copy.into_inner().status, 1);
    assert_eq!(
        ask(channel.clone(), "coffee").await.unwrap_err().code(),
        Code::Unavailable
    );
    assert_eq!(
        ask_stream(channel, "14").await.unwrap_err().code(),
        Code::Unavailable
    );
    assert_eq!(probe.calls(), 2);
}

#[tokio::test]
async fn a_grpc_client_gets_a_fallback_that_is_valid_grpc_or_none() {
    let server = Probe::default().serve().await;
    let message = HealthCheckResponse { status: 2 }.encode_to_vec();
    let unavailable = Fallback::json("{}").status(http::StatusCode::SERVICE_UNAVAILABLE);
    for (fallback, expected) in [
        (Fallback::grpc(message), Ok(2)),
        (unavailable, Err(Code::Unavailable)),
        (Fallback::json("[]"), Err(Code::Internal)),
    ] {
        let tier = grpc_reads().reads([Reads::Fallback]).fallback(fallback);
        let degrade = DegradeConfig::new().tier(tier).build().unwrap();
        let mut client = HealthClient::new(degrade.for_grpc_client().layer(channel(&server)));
        assert_eq!(
            client.check(check("5")).await.unwrap_err().code(),
            Code::NotFound
        );
        let call = tokio::spawn(async move { client.check(check("13")).await });
        let answer = call.await.unwrap().map(|reply| reply.into_inner().status);
        assert_eq!(answer.map_err(|status| status.code()), expected);
    }
}

#[tokio::test]
async fn a_grpc_write_is_deferred_and_judged_by_its_status() {
    let (folder, probe) = (tempfile::tempdir().unwrap(), Probe::default());
    let config = DegradeConfig::new().tier(Tier::new("all", 3).writes(Writes::Defer));
    let degrade = config
        .journal(folder.path().join("j"))
        .keep(2)
        .build()
        .unwrap();
    let app = orders(&probe).layer(degrade.for_server());
    tokio::spawn(degrade.run_deferred(app.clone()));
    let server = TestServer::axum(app).await;
    for order in ["tea", "3"] {
        let receipt = HealthClient::new(channel(&server).map_request(to_orders))
            .check(check(order))
            .await
            .unwrap();
        assert!(receipt.metadata().contains_key(DEFERRED_ID_HEADER.as_str()));
    }
    assert_eq!(probe.calls(), 0);
    degrade.set_keep(9, None).unwrap();
    let stats = || degrade.stats().journal.unwrap();
    eventually(|| stats().waiting == 0).await;
    assert_eq!(
        (probe.calls(), stats().completed, stats().set_aside),
        (2, 1, 1)
    );
}
