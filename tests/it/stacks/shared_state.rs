//! axum applies a layer for each route, connection or request. They must all share one state.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::response::IntoResponse;
use axum::routing::{self, MethodRouter, Route};
use floodwall::core::ManualClock;
use floodwall::prelude::*;
use floodwall_tests::{TestServer, get, hyper_client};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Semaphore;
use tower::{Layer, Service};

use super::five::Five;

/// Exactly what `Router::layer` asks of a layer.
trait AxumLayer: Layer<Route, Service: AxumService> + Clone + Send + Sync + 'static {}
impl<L: Layer<Route, Service: AxumService> + Clone + Send + Sync + 'static> AxumLayer for L {}

trait AxumService:
    Service<Request, Response: IntoResponse, Error = Infallible, Future: Send>
    + Clone
    + Send
    + Sync
    + 'static
{
}
impl<S> AxumService for S where
    S: Service<Request, Response: IntoResponse, Error = Infallible, Future: Send>
        + Clone
        + Send
        + Sync
        + 'static
{
}

const WAYS: [&str; 3] = ["layer", "route_layer", "MethodRouter::layer"];

fn two_routes(way: &str, handler: MethodRouter, layer: impl AxumLayer) -> Router {
    let routes = |a, b| Router::new().route("/a", a).route("/b", b);
    match way {
        "layer" => routes(handler.clone(), handler).layer(layer),
        "route_layer" => routes(handler.clone(), handler).route_layer(layer),
        _ => routes(handler.clone().layer(layer.clone()), handler.layer(layer)),
    }
}

/// Plain `axum::serve`, which applies the layers again for every connection.
async fn serve(app: Router, with_state: bool) -> TestServer {
    let app = if with_state { app.with_state(()) } else { app };
    TestServer::start(async |listener| axum::serve(listener, app).await.unwrap()).await
}

/// The statuses of twenty requests on twenty connections, as they come.
fn twenty_requests(server: &TestServer) -> FuturesUnordered<impl Future<Output = u16>> {
    let paths = ["/a", "/b"].into_iter().cycle().take(20);
    let responses = paths.map(|path| hyper_client().request(get(&server.url(path))));
    responses
        .map(async |response| response.await.unwrap().status().as_u16())
        .collect()
}

#[test]
fn every_layer_fits_axum_and_needs_no_runtime_to_be_built() {
    let five = Five::new();
    let app = two_routes(
        "layer",
        routing::get("ok"),
        five.rate.per(client_ip()).for_server(),
    )
    .layer(five.concurrency.per(client_ip()).for_server())
    .layer(
        five.admission
            .clone()
            .class(1, attr("plan").is("gold"))
            .for_server(),
    )
    .layer(five.breaker.per(route()).for_server())
    .layer(five.degrade.for_server());
    let response = tokio_test::task::spawn(tower::ServiceExt::oneshot(app, get("/a"))).poll();
    assert_eq!(tokio_test::assert_ready_ok!(response).status(), 200);
}

#[tokio::test]
async fn one_quota_covers_every_route_and_connection() {
    for (way, with_state) in WAYS.into_iter().flat_map(|way| [(way, false), (way, true)]) {
        let limit = RateLimitConfig::new(Rate::per_second(5)).build_with_clock(ManualClock::new());
        let app = two_routes(way, routing::get("ok"), limit.unwrap().for_server());
        let server = serve(app, with_state).await;

        let mut statuses: Vec<_> = twenty_requests(&server).collect().await;
        statuses.sort();
        assert_eq!(
            statuses,
            [&[200; 5][..], &[429; 15]].concat(),
            "{way}, {with_state}"
        );
    }
}

#[tokio::test]
async fn one_set_of_slots_covers_every_route_and_connection() {
    for (way, with_state) in WAYS.into_iter().flat_map(|way| [(way, false), (way, true)]) {
        let release = Arc::new(Semaphore::new(0));
        let held = release.clone();
        let handler = routing::get(async move || drop(held.acquire().await));
        let app = two_routes(way, handler, ConcurrencyLimit::new(5).for_server());
        let server = serve(app, with_state).await;

        let mut statuses = twenty_requests(&server);
        let refused: Vec<_> = statuses.by_ref().take(15).collect().await;
        release.close();
        assert_eq!(refused, [503; 15], "{way}, {with_state}");
        assert_eq!(
            statuses.collect::<Vec<_>>().await,
            [200; 5],
            "{way}, {with_state}"
        );
    }
}
