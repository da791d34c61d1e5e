//! A caller that sends all of its body before it reads still gets its refusal.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::routing::any;
use bytes::Bytes;
use floodwall::guard::Guard;
use floodwall::prelude::*;
use floodwall::rate::RateLimit;
use floodwall_tests::TestServer;
use futures_util::stream;
use http::{Request, Response, Version};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};

const SIZE: usize = 16 << 20;

fn app() -> Router {
    Router::new().route("/", any("served"))
}

fn closed() -> RateLimit {
    RateLimit::new("0/s".parse().unwrap())
}

/// The first line of the answer, which is read only when all has been sent.
async fn send(server: &TestServer, headers: &str, body: &[u8]) -> String {
    let mut socket = TcpStream::connect(server.address()).await.unwrap();
    let head = format!("POST / HTTP/1.1\r\nhost: a\r\n{headers}\r\n\r\n");
    socket.write_all(head.as_bytes()).await.unwrap();
    socket.write_all(body).await.expect("the pipe is whole");
    let mut line = String::new();
    BufReader::new(socket).read_line(&mut line).await.unwrap();
    line
}

async fn upload(server: &TestServer) -> String {
    send(
        server,
        &format!("content-length: {SIZE}"),
        &vec![b' '; SIZE],
    )
    .await
}

#[tokio::test]
async fn each_stage_of_a_guard_lets_a_refused_upload_finish() {
    for (rules, status) in [
        ("limit.a.rate = '0/s'", "429"),
        ("limit.a = { key = 'json:/a', rate = '9/s' }", "413"),
        (
            "limit.a = { key = 'ip', concurrency = 0, max_wait = '1ms' }",
            "429",
        ),
        ("admission.limit = 0", "503"),
        ("admission = { limit = 0, max_wait = '1ms' }", "503"),
        ("degrade.read_only = true", "503"),
        (
            "degrade.keep = 1\ntier.a = { level = 2, writes = 'fallback', fallback.body = '' }",
            "200",
        ),
    ] {
        let guard = Guard::from_toml(&format!("version = 1\n{rules}")).unwrap();
        let server = TestServer::axum(app().layer(guard.for_server())).await;
        let line = upload(&server).await;
        assert!(line.contains(status), "{rules}: {line}");
    }
}

#[tokio::test]
async fn a_plain_layer_does_so_however_the_body_is_sent() {
    let server = TestServer::axum(app().layer(closed().for_server())).await;
    let body = vec![b' '; SIZE];
    let chunked = [format!("{SIZE:x}\r\n").as_bytes(), &body, b"\r\n0\r\n\r\n"].concat();
    let closing = format!("connection: close\r\ncontent-length: {SIZE}");
    for (headers, body) in [("transfer-encoding: chunked", chunked), (&closing, body)] {
        assert!(send(&server, headers, &body).await.contains("429"));
    }
}

#[tokio::test]
async fn so_does_a_layer_on_bare_hyper() {
    let server = TestServer::start(|listener| async move {
        let app = service_fn(|_| async { Ok::<_, Infallible>(Response::new(Body::empty())) });
        let app = TowerToHyperService::new(closed().for_server().layer(app));
        let socket = TokioIo::new(listener.accept().await.unwrap().0);
        let http = hyper::server::conn::http1::Builder::new();
        let _ = http.serve_connection(socket, app).await;
    });
    assert!(upload(&server.await).await.contains("429"));
}

#[tokio::test]
async fn a_caller_that_asks_first_is_not_told_to_send() {
    let server = TestServer::axum(app().layer(closed().for_server())).await;
    let headers = format!("expect: 100-continue\r\ncontent-length: {SIZE}");
    assert!(send(&server, &headers, b"").await.contains("429"));
}

#[tokio::test(start_paused = true)]
async fn an_endless_body_is_given_up() {
    for (version, pause, size, expected) in [
        (Version::HTTP_11, 1, 1 << 20, 65),
        (Version::HTTP_11, 4000, 1, 7),
        (Version::HTTP_11, 6000, 1, 0),
        (Version::HTTP_2, 1, 1, 0),
    ] {
        let pieces = Arc::new(AtomicU64::new(0));
        let body = stream::unfold(pieces.clone(), move |pieces| async move {
            sleep(Duration::from_millis(pause)).await;
            pieces.fetch_add(1, Relaxed);
            Some((Ok::<_, Infallible>(Bytes::from(vec![0; size])), pieces))
        });
        let request = Request::post("/").version(version);
        let request = request.body(Body::from_stream(body)).unwrap();
        let response = app().layer(closed().for_server()).oneshot(request).await;
        assert_eq!(response.unwrap().status(), 429);
        assert_eq!(pieces.load(Relaxed), 0, "the answer does not wait");
        sleep(Duration::from_secs(31)).await;
        assert_eq!(Arc::strong_count(&pieces), 1, "the body is dropped");
        assert_eq!(pieces.load(Relaxed), expected);
    }
}
