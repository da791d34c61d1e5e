//! A setting that does nothing on its layer's side of a call is logged once.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use floodwall::core::{Gate, GateLayer, QuotaHeaders};
use floodwall::http::{HttpClient, Server};
use floodwall::prelude::*;
use floodwall_tests::get;
use http::Response;
use tower::{Layer, ServiceExt, service_fn};

use crate::keys::support::Log;

/// The warnings about `setting` after two calls on a server, and then after two on a client.
async fn warnings(gate: impl Gate<Head> + Clone, setting: &str) -> [usize; 2] {
    let log = Log::start();
    let app = service_fn(async |_| Ok::<_, Infallible>(Response::new(Body::empty())));
    for _ in 0..2 {
        let server = GateLayer::new(gate.clone(), Server::new()).layer(app);
        server.oneshot(get("/")).await.unwrap();
    }
    let on_server = log.count(setting);
    for _ in 0..2 {
        let client = GateLayer::new(gate.clone(), HttpClient::new()).layer(app);
        client.oneshot(get("/")).await.unwrap();
    }
    [on_server, log.count(setting) - on_server]
}

#[tokio::test]
async fn a_setting_for_the_other_side_is_logged_once() {
    let usual = RateLimitConfig::new(Rate::per_second(100));
    let pause = |seconds| {
        usual
            .clone()
            .respect_retry_after(Duration::from_secs(seconds))
    };
    for (config, setting, expected) in [
        (usual.clone(), "does nothing", [0, 0]),
        (pause(0), "does nothing", [0, 0]),
        (pause(5), "respect_retry_after", [1, 0]),
        (
            usual.clone().headers(QuotaHeaders::XRateLimit),
            "headers",
            [0, 1],
        ),
    ] {
        let limit = || config.clone().build().unwrap();
        let other = usual.clone().build().unwrap();
        assert_eq!(warnings(limit(), setting).await, expected);
        assert_eq!(warnings(limit().per(path()), setting).await, expected);
        assert_eq!(warnings(other.within(limit()), setting).await, expected);
        assert_eq!(warnings(other.and(limit()), setting).await, expected);
    }
}

#[tokio::test]
async fn a_change_is_logged_only_if_it_brings_the_setting() {
    let config = RateLimitConfig::new(Rate::per_second(100));
    let limit = config.clone().build().unwrap();
    let config = config.headers(QuotaHeaders::XRateLimit);
    limit.reconfigure(config.clone()).unwrap();
    assert_eq!(warnings(limit.clone(), "headers").await, [0, 1]);
    limit.reconfigure(config.burst(50)).unwrap();
    assert_eq!(warnings(limit, "headers").await, [0, 0]);
}
