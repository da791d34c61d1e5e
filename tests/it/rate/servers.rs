use std::time::Duration;

use axum::Router;
use axum::routing::post;
use floodwall::core::{Code, ManualClock, QuotaHeaders};
use floodwall::http::{Refusal, client_ip, form};
use floodwall::prelude::*;
use floodwall::rate::{Rate, RateLimitConfig};
use floodwall_tests::{TestServer, get, reqwest_client, text};
use http::StatusCode;
use tower::ServiceExt;

fn hello() -> Router {
    Router::new().route("/", axum::routing::get(async || "hello"))
}

#[tokio::test]
async fn retry_after_is_rounded_up_and_obeying_it_works() {
    for (period, seconds) in [(200, 1), (1000, 1), (1001, 2)] {
        let time = ManualClock::new();
        let rate = Rate::new(1, Duration::from_millis(period)).unwrap();
        let limit = RateLimitConfig::new(rate).build_with_clock(&time).unwrap();
        let app = hello().layer(limit.for_server());
        let ask = async || app.clone().oneshot(get("/")).await.unwrap();

        assert_eq!(ask().await.status(), 200);
        assert_eq!(ask().await.headers()["retry-after"], seconds.to_string());
        time.advance(Duration::from_secs(seconds));
        assert_eq!(ask().await.status(), 200);
    }
}

#[tokio::test]
async fn one_client_has_one_budget_over_many_connections() {
    let config = RateLimitConfig::new(Rate::per_second(3)).headers(QuotaHeaders::XRateLimit);
    let limit = config.build_with_clock(ManualClock::new()).unwrap();
    let server = TestServer::axum(hello().layer(limit.per(client_ip()).for_server())).await;
    for (status, remaining) in [(200, "2"), (200, "1"), (200, "0"), (429, "0")] {
        let response = reqwest_client().get(server.url("/")).send().await.unwrap();
        assert_eq!(response.status(), status);
        assert_eq!(response.headers()["x-ratelimit-remaining"], remaining);
    }
    assert_eq!(limit.stats().hardest_hit[0].key, "127.0.0.1");
}

#[tokio::test]
async fn a_limit_can_have_its_own_refusal() {
    let refusal = Refusal::new()
        .status(StatusCode::FORBIDDEN)
        .json(r#"{"sold":"out"}"#);
    let limit = RateLimitConfig::new(Rate::per_second(0)).refusal(refusal);
    let app = hello().layer(limit.build().unwrap().for_server());
    let response = app.oneshot(get("/")).await.unwrap();
    assert_eq!(response.status(), 403);
    assert_eq!(text(response).await, r#"{"sold":"out"}"#);
}

#[tokio::test]
async fn only_failed_logins_count() {
    let login = async |body: String| match body.ends_with("right") {
        true => StatusCode::OK,
        false => StatusCode::UNAUTHORIZED,
    };
    let config = RateLimitConfig::new(Rate::per_minute(2))
        .count([Code::Http(401)])
        .ignore_case(true);
    let limit = config.build_with_clock(ManualClock::new()).unwrap();
    let app = Router::new()
        .route("/", post(login))
        .layer(limit.per(form("user")).for_server());
    let (server, client) = (TestServer::axum(app).await, reqwest_client());
    for (user, password, status) in [
        ("bob", "right", 200),
        ("bob", "right", 200),
        ("bob", "wrong", 401),
        ("BOB", "wrong", 401),
        ("bob", "right", 429),
        ("eve", "right", 200),
    ] {
        let request = client
            .post(server.url("/"))
            .body(format!("user={user}&password={password}"));
        assert_eq!(request.send().await.unwrap().status(), status);
    }
}
