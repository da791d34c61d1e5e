//! When a slot is given back.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use axum::body::Body;
use axum::{Router, routing};
use floodwall::concurrency::{ConcurrencyLimit, ConcurrencyLimitConfig};
use floodwall::core::{Until, borrowing};
use floodwall::prelude::*;
use floodwall::priority::Admission;
use floodwall_tests::{TestServer, get, hyper_client, open_body, text};
use futures_util::future::join_all;
use http::{HeaderMap, Request, Response, StatusCode};
use http_body_util::BodyExt;
use tokio::sync::mpsc;
use tower::{Layer, ServiceExt, service_fn};

/// Answers with whatever body it is sent.
async fn echo(request: Request<Body>) -> Result<Response<Body>, Infallible> {
    Ok(Response::new(request.into_body()))
}

#[tokio::test]
async fn a_servers_slot_lasts_until_the_body_ends_fails_or_is_dropped() {
    let limit = ConcurrencyLimit::new(1);
    let service = limit.for_server().layer(service_fn(echo));
    let call = async |body| service.clone().oneshot(Request::new(body)).await.unwrap();
    for ending in ["ends", "trailers", "fails", "dropped"] {
        let (sender, body) = open_body();
        let mut streaming = call(body).await;
        assert_eq!(
            call(Body::empty()).await.status(),
            StatusCode::SERVICE_UNAVAILABLE
        );
        match ending {
            "ends" => drop(sender),
            "trailers" => sender.trailers(HeaderMap::new()),
            "fails" => sender.fail(),
            _ => streaming = call(Body::empty()).await,
        }
        let _last = streaming.body_mut().frame().await;
        assert_eq!(
            call(Body::empty()).await.status(),
            StatusCode::OK,
            "{ending}"
        );
    }
}

#[tokio::test]
async fn an_open_stream_holds_a_fixed_admission_slot_but_not_an_adaptive_one() {
    for (admission, held) in [(Admission::new(1), 1), (Admission::default(), 0)] {
        let (_sender, body) = open_body();
        let service = admission.for_server().layer(service_fn(echo));
        let _streaming = service.oneshot(Request::new(body)).await;
        assert_eq!(admission.stats().in_flight, held);
    }
}

#[tokio::test]
async fn a_client_that_reads_no_body_until_all_have_answered_does_not_hang() {
    let server = TestServer::axum(Router::new().fallback(async || "hello")).await;
    for (hold, max_wait, answers) in [(None, 60_000, 4), (Some(Until::Body), 50, 2)] {
        let config = ConcurrencyLimitConfig::new(2).hold(hold);
        let limit = config
            .max_wait(Duration::from_millis(max_wait))
            .build()
            .unwrap();
        let client = limit.for_http_client().layer(hyper_client());
        let calls = (0..4).map(|_| client.clone().oneshot(get(&server.url("/"))));
        let responses = join_all(calls).await.into_iter().flatten();
        assert_eq!(join_all(responses.map(text)).await, vec!["hello"; answers]);
    }
}

#[tokio::test]
async fn one_callers_limit_holds_across_connections_and_ends_when_it_hangs_up() {
    let limit = ConcurrencyLimit::new(1).per(borrowing(|head: &Head| head.headers().get("x-user")));
    let (arrived, mut arrivals) = mpsc::unbounded_channel();
    let hangs = async move || {
        arrived.send(()).unwrap();
        pending::<()>().await;
    };
    let app = Router::new()
        .route("/hang", routing::get(hangs))
        .fallback(async || ());
    let server = TestServer::axum(app.layer(limit.for_server())).await;
    let call = |user, path| {
        let request = Request::get(server.url(path)).header("x-user", user);
        hyper_client().request(request.body(Body::empty()).unwrap())
    };

    let hanging = tokio::spawn(call("ada", "/hang"));
    arrivals.recv().await;
    assert_eq!(
        call("ada", "/").await.unwrap().status(),
        StatusCode::TOO_MANY_REQUESTS
    );
    assert_eq!(call("grace", "/").await.unwrap().status(), StatusCode::OK);
    let freed = limit.acquire_for("ada");
    hanging.abort();
    drop(
        tokio::time::timeout(Duration::from_secs(30), freed)
            .await
            .unwrap()
            .unwrap(),
    );
}

#[tokio::test]
async fn a_handler_that_panics_gives_its_slots_back() {
    let (limit, admission) = (ConcurrencyLimit::new(1), Admission::new(1));
    let panics = service_fn(async |()| -> Result<(), Infallible> { panic!("on purpose") });
    let service = limit
        .for_service()
        .layer(admission.for_service().layer(panics));
    assert!(
        tokio::spawn(service.oneshot(()))
            .await
            .unwrap_err()
            .is_panic()
    );
    assert_eq!(
        (limit.stats().in_flight, admission.stats().in_flight),
        (0, 0)
    );
}
