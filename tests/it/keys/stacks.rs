//! Selectors behind a real rate limit, in real servers.

use std::convert::Infallible;
use std::net::SocketAddr;

use axum::body::Body;
use axum::extract::connect_info::MockConnectInfo;
use axum::{Router, routing};
use bytes::Bytes;
use floodwall::http::{ClientIpConfig, client_ip, json, path, route};
use floodwall::prelude::*;
use floodwall::rate::RateLimit;
use floodwall_tests::{Probe, TestServer, ask, ask_stream, channel, get, reqwest_client};
use futures_util::stream;
use http::header::{ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, RETRY_AFTER};
use http::{Method, Request, Response};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tonic::transport::server::{Server, TcpIncoming};
use tower::{ServiceBuilder, ServiceExt};
use tower_http::cors::CorsLayer;

use super::support::Log;

/// A limit that nothing refills while a test runs.
fn allow(count: u32) -> RateLimit {
    RateLimit::new(format!("{count}/day").parse().unwrap())
}

/// Answers every request with its body.
fn echo() -> Router {
    Router::new().fallback(async |body: Bytes| body)
}

async fn status(call: reqwest::RequestBuilder) -> u16 {
    call.send().await.unwrap().status().as_u16()
}

async fn statuses<const N: usize>(server: &TestServer, paths: [&str; N]) -> Vec<u16> {
    let (client, mut statuses) = (reqwest_client(), Vec::new());
    for path in paths {
        statuses.push(status(client.get(server.url(path))).await);
    }
    statuses
}

#[tokio::test]
async fn without_connect_info_callers_share_one_budget_and_one_warning_names_the_fix() {
    let log = Log::start();
    let app = echo().layer(allow(2).per(client_ip()).for_server());
    let server =
        TestServer::start(|listener| async { axum::serve(listener, app).await.unwrap() }).await;
    assert_eq!(statuses(&server, ["/"; 3]).await, [200, 200, 429]);
    assert_eq!(log.count("into_make_service_with_connect_info"), 1);
}

#[tokio::test]
async fn a_limit_on_get_and_head_covers_all_that_a_get_handler_serves() {
    let reads = floodwall::http::method().is_any(["GET", "HEAD"]);
    let app = Router::new().route("/", routing::get(async || "hello"));
    let app = app.layer(allow(1).when(reads).for_server());
    for (method, status) in [(Method::HEAD, 200), (Method::HEAD, 429), (Method::GET, 429)] {
        let request = Request::builder().method(method).body(Body::empty());
        let response = app.clone().oneshot(request.unwrap()).await.unwrap();
        assert_eq!(response.status(), status);
    }
}

#[tokio::test]
async fn callers_behind_a_proxy_have_a_budget_each() {
    let behind = ClientIpConfig::new().trusted_proxies(["127.0.0.1".parse().unwrap()]);
    let limit = allow(1).per(behind.build().unwrap());
    let server = TestServer::axum(echo().layer(limit.for_server())).await;
    for (forged, appended, expected) in [
        ("198.51.100.1", "203.0.113.7:5001", 200),
        ("198.51.100.2", "203.0.113.7:5002", 429),
        ("198.51.100.1", "203.0.113.8", 200),
    ] {
        let call = reqwest_client().get(server.url("/"));
        let call = call
            .header("x-forwarded-for", forged)
            .header("x-forwarded-for", appended);
        assert_eq!(status(call).await, expected);
    }
}

#[tokio::test]
async fn mock_connect_info_gives_the_address() {
    let app = echo().layer(allow(1).per(client_ip()).for_server());
    for (host, expected) in [(1, 200), (2, 200), (1, 429)] {
        let peer = MockConnectInfo(SocketAddr::from(([192, 0, 2, host], 4000)));
        let answer = app.clone().layer(peer).oneshot(get("/")).await.unwrap();
        assert_eq!(answer.status(), expected);
    }
}

#[tokio::test]
async fn tonic_gives_the_address_and_its_health_check_can_be_exempt() {
    let limit = (allow(1).when(client_ip().is("127.0.0.1")))
        .unless(path().is("/grpc.health.v1.Health/Check"));
    let router = Server::builder()
        .layer(limit.for_server())
        .add_service(Probe::default().service());
    let server = TestServer::start(|listener| async {
        router
            .serve_with_incoming(TcpIncoming::from(listener))
            .await
            .unwrap();
    })
    .await;

    ask(channel(&server), "ok").await.unwrap();
    ask_stream(channel(&server), "ok").await.unwrap();
    let refusal = ask_stream(channel(&server), "ok").await.unwrap_err();
    assert_eq!(refusal.code(), tonic::Code::ResourceExhausted);
    ask(channel(&server), "ok").await.unwrap();
}

#[tokio::test]
async fn a_grpc_message_passes_a_json_rule_unchanged() {
    let limit = allow(5).per(json("/user"));
    let router = Server::builder()
        .layer(limit.for_server())
        .add_service(Probe::default().service());
    let server = TestServer::start(|listener| async {
        router
            .serve_with_incoming(TcpIncoming::from(listener))
            .await
            .unwrap();
    })
    .await;
    let as_ordered = ask(channel(&server), "5").await.unwrap_err();
    assert_eq!(as_ordered.code(), tonic::Code::NotFound);
}

#[tokio::test]
async fn a_route_is_one_key_and_so_are_all_unmatched_paths() {
    let inner = || Router::new().route("/x", routing::get(async || ()));
    let app = Router::new()
        .route("/users/{id}", routing::get(async || ()))
        .nest("/a", inner())
        .nest("/b", inner())
        .layer(allow(1).per(route()).for_server());
    let server = TestServer::axum(app).await;
    assert_eq!(
        statuses(&server, ["/users/1", "/users/2"]).await,
        [200, 429]
    );
    assert_eq!(
        statuses(&server, ["/a/x", "/b/x", "/a/x"]).await,
        [200, 200, 429]
    );
    assert_eq!(
        statuses(&server, ["/1", "/2", "/a/3"]).await,
        [404, 429, 429]
    );
}

#[tokio::test]
async fn a_layer_inside_a_nested_router_sees_the_whole_path_and_route() {
    for field in [path(), route()] {
        let limit = allow(1).per(field).for_server();
        let inner = Router::new()
            .route("/x", routing::get(async || ()))
            .layer(limit);
        let app = Router::new()
            .nest("/a", inner.clone())
            .nest_service("/b", inner.clone())
            .nest_service("/c", inner);
        let server = TestServer::axum(app).await;
        assert_eq!(
            statuses(&server, ["/a/x", "/b/x", "/c/x", "/b/x"]).await,
            [200, 200, 200, 429]
        );
    }
}

#[tokio::test]
async fn preflights_cost_nothing_and_a_browser_can_read_the_refusal() {
    let cors = CorsLayer::permissive().expose_headers([RETRY_AFTER]);
    let app = echo()
        .layer(allow(2).per(client_ip()).for_server())
        .layer(cors);
    let server = TestServer::axum(app).await;
    let call = |method| {
        reqwest_client()
            .request(method, server.url("/"))
            .header("origin", "https://a.test")
    };
    for expected in [200, 200, 429] {
        let preflight = call(Method::OPTIONS).header("access-control-request-method", "GET");
        assert_eq!(status(preflight).await, 200);
        let answer = call(Method::GET).send().await.unwrap();
        assert_eq!(answer.status(), expected);
        assert_eq!(answer.headers()[ACCESS_CONTROL_ALLOW_ORIGIN], "*");
        assert_eq!(
            answer.headers()[ACCESS_CONTROL_EXPOSE_HEADERS],
            "retry-after"
        );
        assert_eq!(answer.headers().contains_key(RETRY_AFTER), expected == 429);
    }
}

#[tokio::test]
async fn an_exempt_health_check_uses_no_quota_and_needs_no_address() {
    let log = Log::start();
    let limit = allow(1).per(client_ip()).unless(path().is("/healthz"));
    let app = echo().layer(limit.for_server());
    let server =
        TestServer::start(|listener| async { axum::serve(listener, app).await.unwrap() }).await;
    assert_eq!(statuses(&server, ["/healthz"; 2]).await, [200, 200]);
    assert_eq!(log.count("no peer address"), 0);
    assert_eq!(
        statuses(&server, ["/", "/healthz-x", "/healthz"]).await,
        [200, 429, 200]
    );
}

#[tokio::test]
async fn a_json_key_is_read_from_the_wire_and_the_handler_gets_the_body() {
    let limit = allow(1).per(json("/user"));
    let server = TestServer::axum(echo().layer(limit.for_server())).await;
    let post = || reqwest_client().post(server.url("/"));

    let body = format!(r#"{{"pad":"{}","user":"ada"}}"#, "x".repeat(300_000));
    let pieces = body
        .as_bytes()
        .chunks(7000)
        .map(|piece| Ok::<_, Infallible>(piece.to_vec()));
    let chunked = reqwest::Body::wrap_stream(stream::iter(pieces.collect::<Vec<_>>()));
    assert_eq!(
        post()
            .body(chunked)
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap(),
        body
    );

    assert_eq!(status(post().body(r#"{"user":"\u0061da"}"#)).await, 429);
    assert_eq!(status(post().body(r#"{"user":"bob"}"#)).await, 200);
    assert_eq!(
        status(post().header("content-encoding", "gzip").body("x")).await,
        415
    );
}

#[tokio::test]
async fn a_body_that_announces_too_much_is_refused_before_it_is_sent() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let server = TestServer::axum(echo().layer(allow(1).per(json("/user")).for_server())).await;
    let mut socket = tokio::net::TcpStream::connect(server.address())
        .await
        .unwrap();
    let start = "POST / HTTP/1.1\r\nhost: a.test\r\ncontent-length: 2000000\r\n\r\n{";
    socket.write_all(start.as_bytes()).await.unwrap();
    let mut status_line = [0; 12];
    socket.read_exact(&mut status_line).await.unwrap();
    assert_eq!(&status_line, b"HTTP/1.1 413");
}

#[tokio::test]
async fn on_bare_hyper_a_body_rule_fails_loudly_until_the_body_is_converted() {
    async fn serve<B: http_body::Body + Send + 'static>(convert: fn(Incoming) -> B) -> TestServer {
        TestServer::start(move |listener| async move {
            let (socket, peer) = listener.accept().await.unwrap();
            let limit = allow(1)
                .per(json("/user"))
                .when(client_ip().is("127.0.0.1"));
            let service = ServiceBuilder::new()
                .map_request(move |mut request: Request<Incoming>| {
                    request.extensions_mut().insert(peer);
                    request.map(convert)
                })
                .layer(limit.for_server())
                .service_fn(|_: Request<B>| async {
                    Ok::<_, Infallible>(Response::new(Body::empty()))
                });
            let http = hyper::server::conn::http1::Builder::new();
            tokio::spawn(
                http.serve_connection(TokioIo::new(socket), TowerToHyperService::new(service)),
            );
        })
        .await
    }
    for (server, expected) in [
        (serve(|body| body).await, 500),
        (serve(Body::new).await, 200),
    ] {
        let call = reqwest_client()
            .post(server.url("/"))
            .body(r#"{"user":"ada"}"#);
        assert_eq!(status(call).await, expected);
    }
}
