//! The layers stack in each protocol, with no annotations, inside `tokio::spawn`.

use std::convert::Infallible;
use std::future::ready;
use std::io;
use std::time::Duration;

use axum::body::Body;
use axum::{Router, routing};
use floodwall::breaker::Force;
use floodwall::core::Error;
use floodwall::prelude::*;
use floodwall_tests::{Probe, TestServer, ask, channel, get, hyper_client, reqwest_client, text};
use http::{Request, Response};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tonic::Code;
use tonic::service::LayerExt;
use tonic::transport::Endpoint;
use tonic::transport::server::TcpIncoming;
use tower::{ServiceBuilder, ServiceExt};

use super::five::Five;

const LONG: Duration = Duration::from_secs(60);

/// Runs `test` as a task, which proves that it is `Send`.
async fn spawned(test: impl Future<Output = ()> + Send + 'static) {
    tokio::spawn(test).await.unwrap();
}

async fn hello_server() -> TestServer {
    TestServer::axum(Router::new().route("/", routing::get("hello"))).await
}

/// Four gates and degradation, with a tower `Timeout` among them where errors allow it.
macro_rules! client_stack {
    ($five:expr, $protocol:ident) => {
        ServiceBuilder::new()
            .layer($five.rate.$protocol())
            .layer($five.degrade.$protocol())
            .layer($five.concurrency.$protocol())
            .timeout(LONG)
            .layer($five.breaker.$protocol())
            .layer($five.admission.$protocol())
            .timeout(LONG)
    };
}

macro_rules! server_stack {
    ($five:expr) => {
        ServiceBuilder::new()
            .layer($five.rate.for_server())
            .layer($five.degrade.for_server())
            .layer($five.concurrency.for_server())
            .layer($five.breaker.for_server())
            .layer($five.admission.for_server())
    };
}

#[tokio::test]
async fn a_plain_service_refuses_with_a_typed_error() {
    spawned(async {
        let five = Five::new();
        let double =
            client_stack!(five, for_service).service_fn(|n: u32| ready(io::Result::Ok(2 * n)));
        assert_eq!(double.clone().oneshot(21).await.unwrap(), 42);

        five.breaker.force(Force::Open, None);
        let error = double.oneshot(21).await.unwrap_err();
        assert!(matches!(error, Error::Rejected(why) if why.reason() == Reason::CircuitOpen));
    })
    .await;
}

#[tokio::test]
async fn an_http_client_gives_back_the_rejection_or_its_own_error() {
    spawned(async {
        let (five, server) = (Five::new(), hello_server().await);
        let client = client_stack!(five, for_http_client).service(hyper_client());
        let response = client.clone().oneshot(get(&server.url("/"))).await.unwrap();
        assert_eq!(text(response).await, "hello");

        let hangs_up =
            TestServer::start(async |listener| while listener.accept().await.is_ok() {}).await;
        let error = client
            .clone()
            .oneshot(get(&hangs_up.url("/")))
            .await
            .unwrap_err();
        assert!(
            matches!(error, Error::Inner(inner) if inner.is::<hyper_util::client::legacy::Error>())
        );

        five.spend_quota();
        let error = client.oneshot(get(&server.url("/"))).await.unwrap_err();
        assert_eq!(
            error.rejection().unwrap().retry_after(),
            Some(Duration::from_millis(1))
        );
    })
    .await;
}

#[tokio::test]
async fn reqwest_keeps_its_url_and_length() {
    spawned(async {
        let (five, server) = (Five::new(), hello_server().await);
        let client = client_stack!(five, for_reqwest).service(reqwest_client());
        let request = || reqwest_client().get(server.url("/")).build().unwrap();

        let response = client.clone().oneshot(request()).await.unwrap();
        assert_eq!(response.url().as_str(), server.url("/"));
        assert_eq!(response.content_length(), Some(5));
        assert_eq!(response.text().await.unwrap(), "hello");

        five.breaker.force(Force::Open, None);
        let error = client.oneshot(request()).await.unwrap_err();
        assert_eq!(error.rejection().unwrap().reason(), Reason::CircuitOpen);
    })
    .await;
}

#[tokio::test]
async fn a_grpc_client_tells_local_refusals_from_the_servers_replies() {
    spawned(async {
        let (five, server) = (Five::new(), Probe::default().serve().await);
        let channel = client_stack!(five, for_grpc_client).service(channel(&server));
        let channel = ServiceBuilder::new().timeout(LONG).service(channel);
        let verdict = async |order| {
            let status = ask(channel.clone(), order).await.unwrap_err();
            (
                status.code(),
                Rejection::find(&status).map(Rejection::reason),
            )
        };
        ask(channel.clone(), "ok").await.unwrap();
        assert_eq!(verdict("14").await, (Code::Unavailable, None));

        five.breaker.force(Force::Open, None);
        assert_eq!(
            verdict("ok").await,
            (Code::Unavailable, Some(Reason::CircuitOpen))
        );
        five.spend_quota();
        assert_eq!(
            verdict("ok").await,
            (Code::ResourceExhausted, Some(Reason::RateLimited))
        );
    })
    .await;
}

#[tokio::test]
async fn a_grpc_transport_error_keeps_its_meaning_through_the_layers() {
    let refused = tower::service_fn(|_| {
        let refused = io::Error::from(io::ErrorKind::ConnectionRefused);
        ready(Err::<TokioIo<tokio::net::TcpStream>, _>(refused))
    });
    let channel = Endpoint::from_static("http://127.0.0.1").connect_with_connector_lazy(refused);
    let channel = client_stack!(Five::new(), for_grpc_client).service(channel);
    let status = ask(channel, "ok").await.unwrap_err();
    assert_eq!(status.code(), Code::Unavailable);
    assert!(Rejection::find(&status).is_none());
}

#[tokio::test]
async fn a_timeout_under_a_grpc_layer_is_deadline_exceeded() {
    let server = Probe::default().serve().await;
    let channel = ServiceBuilder::new()
        .layer(Breaker::default().for_grpc_client())
        .timeout(Duration::from_millis(1))
        .service(channel(&server));
    assert_eq!(
        ask(channel, "hang").await.unwrap_err().code(),
        Code::DeadlineExceeded
    );
}

#[tokio::test]
async fn a_bare_hyper_server_refuses_with_a_response() {
    let five = Five::new();
    let hello =
        |_: Request<Incoming>| ready(Ok::<_, Infallible>(Response::new(Body::from("hello"))));
    let service = TowerToHyperService::new(server_stack!(five).service_fn(hello));
    let server = TestServer::start(async move |listener| {
        while let Ok((socket, _)) = listener.accept().await {
            let http = hyper::server::conn::http1::Builder::new();
            tokio::spawn(http.serve_connection(TokioIo::new(socket), service.clone()));
        }
    })
    .await;

    let response = hyper_client().request(get(&server.url("/"))).await.unwrap();
    assert_eq!(text(response).await, "hello");
    five.spend_quota();
    let response = hyper_client().request(get(&server.url("/"))).await.unwrap();
    assert_eq!(response.status(), 429);
}

async fn check_grpc_refusals(five: &Five, probe: &Probe, server: &TestServer) {
    let code = async || ask(channel(server), "ok").await.unwrap_err().code();
    ask(channel(server), "ok").await.unwrap();

    five.concurrency
        .reconfigure(ConcurrencyLimitConfig::new(0))
        .unwrap();
    assert_eq!(code().await, Code::ResourceExhausted);
    five.concurrency
        .reconfigure(ConcurrencyLimitConfig::new(10))
        .unwrap();
    five.breaker.force(Force::Open, None);
    assert_eq!(code().await, Code::Unavailable);
    five.spend_quota();
    assert_eq!(code().await, Code::ResourceExhausted);
    assert_eq!(probe.calls(), 1);

    let call =
        Request::post("/grpc.health.v1.Health/Check").header("content-type", "application/grpc");
    let response = channel(server).oneshot(call.body(tonic::body::Body::empty()).unwrap());
    let response = response.await.unwrap();
    assert_eq!(response.status(), 200);
    assert_eq!(response.headers()["content-type"], "application/grpc");
    assert_eq!(response.headers()["grpc-status"], "8");
    assert!(
        http_body::Body::is_end_stream(response.body()),
        "not trailers-only"
    );
}

#[tokio::test]
async fn a_tonic_server_refuses_with_a_status() {
    let (five, probe) = (Five::new(), Probe::default());
    let mut tonic = tonic::transport::Server::builder().layer(server_stack!(five));
    let router = tonic.add_service(probe.service());
    let server = TestServer::start(async |listener| {
        router
            .serve_with_incoming(TcpIncoming::from(listener))
            .await
            .unwrap();
    })
    .await;
    check_grpc_refusals(&five, &probe, &server).await;
}

#[tokio::test]
async fn one_tonic_service_can_be_guarded_alone() {
    let (five, probe) = (Five::new(), Probe::default());
    let service = server_stack!(five).named_layer(probe.service());
    let router = tonic::transport::Server::builder().add_service(service);
    let server = TestServer::start(async |listener| {
        router
            .serve_with_incoming(TcpIncoming::from(listener))
            .await
            .unwrap();
    })
    .await;
    check_grpc_refusals(&five, &probe, &server).await;
}

#[tokio::test]
async fn layers_that_read_requests_can_be_awaited_in_a_task() {
    spawned(async {
        let (five, server) = (Five::new(), hello_server().await);
        let client = ServiceBuilder::new()
            .layer(five.rate.per(host()).for_http_client())
            .layer(five.rate.per(path()).and(&five.rate).for_http_client())
            .layer(
                five.concurrency
                    .per(host())
                    .unless(path().is("/x"))
                    .for_http_client(),
            )
            .layer(
                five.breaker
                    .per(|head: &Head| head.uri().port_u16())
                    .for_http_client(),
            )
            .layer(
                five.admission
                    .class(1, path().is("/"))
                    .fair_by(host())
                    .for_http_client(),
            )
            .service(hyper_client());
        let response = client.oneshot(get(&server.url("/"))).await.unwrap();
        assert_eq!(text(response).await, "hello");
    })
    .await;
}
