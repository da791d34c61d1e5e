//! An answer passes through unchanged, and is reported once, when it ends.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::{Router, routing};
use floodwall::core::{Code, Outcome, Reason, Rejection, Report};
use floodwall::http::{HttpClient, ResponseBody};
use floodwall::prelude::*;
use floodwall_tests::{
    Probe, TestServer, ask, ask_stream, channel, get, hyper_client, open_body, text,
};
use http::{HeaderMap, Request, Response, StatusCode};
use http_body::Body as _;
use http_body_util::BodyExt;
use tower::{Layer, ServiceExt, service_fn};

use super::{Wall, Witness};

fn report(outcome: Outcome, code: Code) -> Report {
    Report::from(outcome).with_code(code)
}

async fn serve(
    witness: &Witness,
    request: Request<Body>,
    answer: Response<Body>,
) -> ResponseBody<Body> {
    let answer = std::sync::Mutex::new(Some(answer));
    let app = service_fn(|_| {
        std::future::ready(Ok::<_, Infallible>(answer.lock().unwrap().take().unwrap()))
    });
    let Ok(response) = witness.for_server().layer(app).oneshot(request).await;
    response.into_body()
}

fn grpc_request() -> Request<Body> {
    let request = Request::post("/").header("content-type", "application/grpc");
    request.body(Body::empty()).unwrap()
}

#[tokio::test]
async fn a_streamed_answer_is_reported_when_its_body_ends_though_the_body_is_kept() {
    let witness = Witness::default();
    let (sender, body) = open_body();
    let mut body = serve(&witness, get("/"), Response::new(body)).await;
    sender.data("one");
    body.frame().await.unwrap().unwrap();
    assert_eq!(witness.take(), []);

    drop(sender);
    assert!(body.frame().await.is_none());
    assert_eq!(witness.take(), [report(Outcome::Success, Code::Http(200))]);
    drop(body);
    assert_eq!(witness.take(), []);
}

#[tokio::test]
async fn a_sized_answer_keeps_its_length_and_ends_with_its_last_frame() {
    let witness = Witness::default();
    let mut body = serve(&witness, get("/"), Response::new("hello".into())).await;
    assert_eq!(body.size_hint().exact(), Some(5));
    body.frame().await.unwrap().unwrap();
    assert!(body.is_end_stream());
    assert_eq!(witness.take().len(), 1);

    let _empty = serve(&witness, get("/"), Response::default()).await;
    assert_eq!(witness.take().len(), 1);
}

#[tokio::test]
async fn trailers_pass_unchanged_and_end_the_request() {
    let witness = Witness::default();
    let (sender, body) = open_body();
    let mut body = serve(&witness, get("/"), Response::new(body)).await;
    let trailers = HeaderMap::from_iter([("checksum".parse().unwrap(), 7.into())]);
    sender.trailers(trailers.clone());
    assert_eq!(
        body.frame().await.unwrap().unwrap().trailers_ref(),
        Some(&trailers)
    );
    assert_eq!(witness.take().len(), 1);
}

#[tokio::test]
async fn a_body_that_breaks_is_a_failure_and_one_that_is_dropped_keeps_its_status() {
    let witness = Witness::default();
    let (sender, body) = open_body();
    let mut body = serve(&witness, get("/"), Response::new(body)).await;
    sender.fail();
    assert!(body.frame().await.unwrap().is_err());
    assert_eq!(witness.take(), [report(Outcome::Failure, Code::Transport)]);

    let mut answer = Response::new(Body::from("gone"));
    *answer.status_mut() = StatusCode::BAD_GATEWAY;
    drop(serve(&witness, get("/"), answer).await);
    assert_eq!(witness.take(), [report(Outcome::Failure, Code::Http(502))]);
}

#[tokio::test]
async fn content_length_reaches_the_wire_for_get_and_head() {
    let app = Router::new().route("/", routing::get("hello"));
    let server = TestServer::axum(app.layer(Witness::default().for_server())).await;
    for method in [http::Method::GET, http::Method::HEAD] {
        let mut request = get(&server.url("/"));
        *request.method_mut() = method;
        let response = hyper_client().request(request).await.unwrap();
        assert_eq!(response.headers()["content-length"], "5");
    }
}

#[tokio::test]
async fn a_grpc_verdict_comes_from_the_headers_or_the_trailers() {
    let witness = Witness::default();
    let server = Probe::default().serve().await;
    let channel = witness.for_grpc_client().layer(channel(&server));
    let unavailable = [report(Outcome::Failure, Code::Grpc(14))];

    ask(channel.clone(), "14").await.unwrap_err();
    assert_eq!(witness.take(), unavailable);

    let mut stream = ask_stream(channel.clone(), "14").await.unwrap();
    stream.message().await.unwrap().unwrap();
    assert_eq!(stream.message().await.unwrap_err().message(), "as ordered");
    assert_eq!(witness.take(), unavailable);

    ask(channel.clone(), "ok").await.unwrap();
    assert_eq!(witness.take(), [report(Outcome::Success, Code::Grpc(0))]);

    ask(channel.clone(), "5").await.unwrap_err();
    assert_eq!(witness.take(), [report(Outcome::Success, Code::Grpc(5))]);

    drop(ask_stream(channel, "hang").await.unwrap());
    assert_eq!(witness.take(), [Outcome::Abandoned.into()]);
}

#[tokio::test]
async fn a_grpc_answer_that_ends_with_no_status_is_a_failure() {
    let witness = Witness::default();
    let answer = Response::builder().header("content-type", "application/grpc+proto");
    let body = serve(&witness, grpc_request(), answer.body("cut".into()).unwrap()).await;
    body.collect().await.unwrap();
    assert_eq!(witness.take(), [report(Outcome::Failure, Code::Grpc(2))]);
}

#[tokio::test]
async fn a_caller_cannot_make_a_good_answer_a_failure_by_claiming_grpc() {
    let witness = Witness::default();
    let body = serve(&witness, grpc_request(), Response::new("a page".into())).await;
    body.collect().await.unwrap();
    assert_eq!(witness.take(), [report(Outcome::Success, Code::Http(200))]);
}

#[tokio::test]
async fn a_refusal_further_in_is_ignored_and_an_upstreams_is_not() {
    let wait = Duration::from_secs(3);
    let wall = Wall(Rejection::new(Reason::Overloaded).with_retry_after(wait));
    let (on_server, on_client) = (Witness::default(), Witness::default());
    let app = Router::new()
        .layer(wall.for_server())
        .layer(on_server.for_server());
    let server = TestServer::axum(app).await;

    let client = on_client.for_http_client().layer(hyper_client());
    text(client.oneshot(get(&server.url("/"))).await.unwrap()).await;
    assert_eq!(on_server.take(), [Outcome::Ignored.into()]);
    let refused = report(Outcome::Failure, Code::Http(503)).with_retry_after(Some(wait));
    assert_eq!(on_client.take(), [refused]);
}

#[tokio::test]
async fn the_users_function_judges_answers() {
    let server = TestServer::axum(Router::new()).await;
    let witness = Witness::default();
    let protocol = HttpClient::new()
        .classify_with(|code, _| (code == Code::Http(404)).then_some(Outcome::Failure));
    let client = witness.layer_for(protocol).layer(hyper_client());
    text(client.oneshot(get(&server.url("/"))).await.unwrap()).await;
    assert_eq!(witness.take(), [report(Outcome::Failure, Code::Http(404))]);
}
