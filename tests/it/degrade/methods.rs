//! Requests that are not what their method or content type says.

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use floodwall::degrade::{DegradeConfig, Fallback, Reads, Tier, Writes};
use floodwall::guard::Guard;
use floodwall::http::method;
use floodwall::prelude::*;
use floodwall_tests::{Probe, TestServer, ask, ask_stream, channel};
use http::{Method, Uri};
use tower::ServiceExt;

use super::rig::{Rig, request};

/// The probe, as a service that is not gRPC's health check.
pub(super) fn orders(probe: &Probe) -> Router {
    let service = probe
        .service()
        .map_request(|request: Request| with_path(request, "/grpc.health.v1.Health/Check"));
    Router::new().route_service("/shop.Orders/Place", service)
}

pub(super) fn to_orders<B>(request: http::Request<B>) -> http::Request<B> {
    with_path(request, "/shop.Orders/Place")
}

fn with_path<B>(mut request: http::Request<B>, path: &'static str) -> http::Request<B> {
    *request.uri_mut() = Uri::from_static(path);
    request
}

/// Makes a client's calls to [`orders`] with this method and content type.
fn sent_as<B>(
    method: &'static str,
    content_type: &'static str,
) -> impl Fn(http::Request<B>) -> http::Request<B> + Clone {
    move |mut request| {
        *request.method_mut() = method.parse().unwrap();
        let content_type = content_type.parse().unwrap();
        request.headers_mut().insert("content-type", content_type);
        to_orders(request)
    }
}

fn guard(rules: &str) -> Guard {
    Guard::from_toml(&format!("version = 1\n{rules}")).unwrap()
}

#[tokio::test]
async fn a_grpc_call_is_counted_by_its_status_whatever_its_content_type() {
    for content_type in ["application/grpc", "text/plain"] {
        let probe = Probe::default();
        let guard = guard("limit.a = { rate = '2/day', count = 'UNAUTHENTICATED' }");
        let server = TestServer::axum(orders(&probe).layer(guard.for_server())).await;
        let client = channel(&server).map_request(sent_as("POST", content_type));
        for order in ["ok", "ok", "ok", "16", "16", "16", "ok"] {
            ask(client.clone(), order).await.ok();
        }
        assert_eq!(probe.calls(), 5, "{content_type}");
    }
}

#[tokio::test]
async fn a_grpc_write_does_not_pass_read_only_mode_under_another_method() {
    let (probe, guard) = (Probe::default(), guard("degrade.read_only = true"));
    let server = TestServer::axum(orders(&probe).layer(guard.for_server())).await;
    for method in ["POST", "GET", "OPTIONS", "TRACE"] {
        for content_type in ["application/grpc", "text/plain"] {
            let client = channel(&server).map_request(sent_as(method, content_type));
            ask(client, "ok").await.unwrap_err();
            assert_eq!(probe.calls(), 0, "{method} as {content_type}");
        }
    }
    guard.degrade().set_read_only(false, None);
    let client = channel(&server).map_request(sent_as("GET", "text/plain"));
    ask(client, "ok").await.unwrap();
}

#[tokio::test]
async fn a_get_is_a_write_only_with_a_body_and_a_grpc_path() {
    let tier = Tier::new("all", 3).read_when(method().is("GET"));
    let rig = Rig::with(DegradeConfig::new().tier(tier).read_only(true));
    for (path, body, status) in [
        ("/shop.Orders/Place", "message", 503),
        ("/api/Orders/place", "message", 503),
        ("/shop.Orders/List?message=", "", 200),
        ("/books/_search", "{}", 200),
        ("/v1.0/Search", "{}", 200),
    ] {
        let answer = rig.send(request("GET", path, &[], body)).await;
        assert_eq!(answer.status, status, "{path}");
    }
    let unknown_length = futures_util::stream::empty::<std::io::Result<String>>();
    let request = Request::get("/Products/List").body(Body::from_stream(unknown_length));
    assert_eq!(rig.send(request.unwrap()).await.status, 200);
}

#[tokio::test]
async fn health_checks_are_served_in_read_only_mode() {
    let (probe, guard) = (Probe::default(), guard("degrade.read_only = true"));
    let routes = tonic::service::Routes::new(probe.service()).into_axum_router();
    let server = TestServer::axum(routes.layer(guard.for_server())).await;
    ask(channel(&server), "").await.unwrap();
    ask_stream(channel(&server), "").await.unwrap();
    assert_eq!(probe.calls(), 2);
}

#[tokio::test]
async fn tunnels_health_checks_and_reflection_are_never_deferred_or_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let tier = Tier::new("all", 3).writes(Writes::Defer);
    let tier = tier.reads([Reads::Fallback]).fallback(Fallback::new(""));
    let config = DegradeConfig::new().tier(tier).read_only(true);
    let rig = Rig::with(config.journal(folder.path().join("journal")));
    tokio::spawn(rig.degrade.run_deferred(rig.app.clone()));
    let grpc = [("content-type", "application/grpc")];
    let call = |path| request("POST", path, &grpc, "");
    for (keep, expected) in [(9, "live"), (2, "")] {
        rig.degrade.set_keep(keep, None).unwrap();
        let mut websocket = request(Method::CONNECT.as_str(), "https://shop/chat", &[], "");
        let protocol = hyper::ext::Protocol::from_static("websocket");
        websocket.extensions_mut().insert(protocol);
        let answer = rig.send(websocket).await;
        assert_eq!(answer.status, if keep == 9 { 200 } else { 503 });
        for path in [
            "/grpc.health.v1.Health/Check",
            "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
        ] {
            let answer = rig.send(call(path)).await;
            assert_eq!(
                (answer.source(), &*answer.body),
                ("app", expected),
                "{path}"
            );
        }
    }
    assert_eq!(
        rig.send(call("/shop.Orders/Place")).await.source(),
        "deferred"
    );
}
