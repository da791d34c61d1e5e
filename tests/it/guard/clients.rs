//! One guard on every protocol, over real sockets and inside spawned tasks.

use std::time::Duration;

use axum::Router;
use axum::routing::{any, get as on_get};
use floodwall::core::{Reason, Rejection};
use floodwall::guard::Guard;
use floodwall::prelude::*;
use floodwall_tests::{TestServer, channel, get, hyper_client, reqwest_client, text};
use http::{HeaderMap, StatusCode};
use tokio_stream::wrappers::TcpListenerStream;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tower::{Layer, ServiceBuilder, ServiceExt};

use super::rig::policy;

const EVERYTHING: &str = r#"
    limit.hosts = { key = "host", rate = "2/h", concurrency = 4, respect_retry_after = "30s" }
    breaker.hosts.key = "host"
    admission = {}
    class.all.priority = 2
    tier.all = { level = 3, reads = "fallback", fallback.body = "stand-in" }
"#;

fn guard() -> Guard {
    Guard::from_toml(&policy(EVERYTHING)).unwrap()
}

async fn upstream() -> TestServer {
    let rank = async |headers: HeaderMap| headers["floodwall-rank"].to_str().unwrap().to_owned();
    let app = Router::new()
        .route("/rank", on_get(rank))
        .route(
            "/busy",
            on_get(async || (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "100")])),
        )
        .fallback(any(async || StatusCode::INTERNAL_SERVER_ERROR));
    TestServer::axum(app).await
}

async fn spawned(test: impl Future<Output = ()> + Send + 'static) {
    tokio::spawn(test).await.unwrap();
}

#[tokio::test]
async fn guards_an_axum_server_across_connections() {
    let app = Router::new()
        .route("/", on_get(async || "hello"))
        .layer(guard().for_server());
    let server = TestServer::axum(app).await;
    for expected in [200, 200, 429] {
        assert_eq!(
            reqwest_client()
                .get(server.url("/"))
                .send()
                .await
                .unwrap()
                .status(),
            expected
        );
    }
}

#[tokio::test]
async fn guards_a_hyper_client() {
    spawned(async {
        let server = upstream().await;
        let client = ServiceBuilder::new()
            .layer(guard().for_http_client())
            .timeout(Duration::from_secs(20))
            .service(hyper_client());
        for (path, expected) in [("/rank", "3.2"), ("/broken", "stand-in")] {
            assert_eq!(
                text(
                    client
                        .clone()
                        .oneshot(get(&server.url(path)))
                        .await
                        .unwrap()
                )
                .await,
                expected
            );
        }
        let error = client.oneshot(get(&server.url("/rank"))).await.unwrap_err();
        assert_eq!(error.rejection().unwrap().rule(), Some("hosts"));
    })
    .await;
}

#[tokio::test]
async fn guards_reqwest_as_middleware() {
    spawned(async {
        let server = upstream().await;
        let client = reqwest_middleware::ClientBuilder::new(reqwest_client())
            .with(guard().for_reqwest())
            .build();
        for (path, expected) in [("/rank", "3.2"), ("/broken", "stand-in")] {
            let response = client.get(server.url(path)).send().await.unwrap();
            assert_eq!(response.url().path(), path);
            assert_eq!(response.text().await.unwrap(), expected);
        }
        assert!(
            client
                .get(server.url("/rank"))
                .send()
                .await
                .unwrap_err()
                .to_string()
                .contains("rate limit")
        );
    })
    .await;
}

#[tokio::test]
async fn guards_reqwest_as_a_service_and_respects_retry_after() {
    spawned(async {
        let server = upstream().await;
        let client = guard().for_reqwest().layer(reqwest_client());
        let busy = || reqwest_client().get(server.url("/busy")).build().unwrap();
        assert_eq!(client.clone().oneshot(busy()).await.unwrap().status(), 429);
        let error = client.oneshot(busy()).await.unwrap_err();
        assert!(error.rejection().unwrap().retry_after().unwrap() <= Duration::from_secs(30));
    })
    .await;
}

#[tokio::test]
async fn a_limit_without_a_rate_respects_retry_after_unless_told_not_to() {
    let server = upstream().await;
    for (setting, pauses) in [("", true), (", respect_retry_after = '0s'", false)] {
        let rules = format!("limit.a = {{ concurrency = 2 {setting} }}");
        let guard = Guard::from_toml(&policy(&rules)).unwrap();
        let client = guard.for_http_client().layer(hyper_client());
        let busy = || client.clone().oneshot(get(&server.url("/busy")));
        assert_eq!(busy().await.unwrap().status(), 429);
        assert_eq!(busy().await.is_err(), pauses, "{setting}");
    }
}

#[tokio::test]
async fn guards_a_tonic_server_and_a_tonic_client() {
    spawned(async {
        let (_reporter, health) = tonic_health::server::health_reporter();
        let router = tonic::transport::Server::builder()
            .layer(guard().for_server())
            .add_service(health);
        let server = TestServer::start(|listener| async {
            router
                .serve_with_incoming(TcpListenerStream::new(listener))
                .await
                .unwrap();
        })
        .await;
        let local =
            Guard::from_toml(&policy("limit.calls.rate = '3/h'\nbreaker.all = {}")).unwrap();
        let mut client = HealthClient::new(local.for_grpc_client().layer(channel(&server)));
        for _ in 0..2 {
            client.check(HealthCheckRequest::default()).await.unwrap();
        }
        for expected in [None, Some(Reason::RateLimited)] {
            let status = client
                .check(HealthCheckRequest::default())
                .await
                .unwrap_err();
            assert_eq!(status.code(), tonic::Code::ResourceExhausted);
            assert_eq!(Rejection::find(&status).map(Rejection::reason), expected);
        }
    })
    .await;
}
