//! What a refused caller receives.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::response::Response;
use floodwall::core::{Name, Quota, QuotaHeaders, Reason, Rejection};
use floodwall::http::{Refusal, Server};
use floodwall::prelude::*;
use floodwall_tests::{Probe, TestServer, ask, channel, get, text};
use http::StatusCode;
use serde_json::{Value, json};
use tonic::service::Routes;
use tower::ServiceExt;

use super::Wall;

const HOSTILE_NAME: &str = "a\"b\\c\r\nx: 100% é";

async fn refuse_with(server: Server, rejection: Rejection) -> Response {
    let app = Router::new().layer(Wall(rejection).layer_for(server));
    app.oneshot(get("/")).await.unwrap()
}

async fn refuse(rejection: Rejection) -> Response {
    refuse_with(Server::new(), rejection).await
}

#[tokio::test]
async fn each_reason_has_its_status() {
    for (reason, status) in [
        (Reason::RateLimited, 429),
        (Reason::TooCostly, 429),
        (Reason::Banned, 429),
        (Reason::TooManyInFlight, 429),
        (Reason::Overloaded, 503),
        (Reason::CircuitOpen, 503),
        (Reason::StoreUnavailable, 503),
        (Reason::MissingKey, 400),
        (Reason::BodyTimeout, 408),
        (Reason::BodyTooLarge, 413),
        (Reason::BodyCompressed, 415),
    ] {
        let response = refuse(Rejection::new(reason)).await;
        assert_eq!(response.status(), status, "{reason:?}");
        assert_eq!(response.headers().get("retry-after"), None);
        assert_eq!(
            response.extensions().get::<Rejection>().unwrap().reason(),
            reason
        );
    }
}

#[tokio::test]
async fn retry_after_is_rounded_up() {
    for (millis, header) in [(200, "1"), (1000, "1"), (1001, "2")] {
        let wait = Duration::from_millis(millis);
        let response = refuse(Rejection::new(Reason::RateLimited).with_retry_after(wait)).await;
        assert_eq!(response.headers()["retry-after"], header);
    }
}

#[tokio::test]
async fn the_body_is_a_problem_that_names_the_rule() {
    let response =
        refuse(Rejection::new(Reason::RateLimited).with_rule(Name::from(HOSTILE_NAME))).await;
    assert_eq!(
        response.headers()["content-type"],
        "application/problem+json"
    );
    assert_eq!(response.headers()["cache-control"], "no-store");
    let problem: Value = serde_json::from_str(&text(response).await).unwrap();
    let expected = json!({
        "type": "https://iana.org/assignments/http-problem-types#quota-exceeded",
        "title": "Too Many Requests",
        "status": 429,
        "detail": "the rate limit is exceeded",
        "reason": "rate-limited",
        "violated-policies": [HOSTILE_NAME],
    });
    assert_eq!(problem, expected);
}

#[tokio::test]
async fn the_user_can_replace_the_body_and_a_rule_can_replace_the_users() {
    let server = Server::new().render_with(|rejection| {
        Refusal::new().json(json!([rejection.reason().as_str()]).to_string())
    });
    let rejection = Rejection::new(Reason::CircuitOpen).with_retry_after(Duration::from_secs(5));

    let response = refuse_with(server.clone(), rejection.clone()).await;
    assert_eq!(response.status(), 503);
    assert_eq!(response.headers()["retry-after"], "5");
    assert_eq!(response.headers()["content-type"], "application/json");
    assert_eq!(text(response).await, r#"["circuit-open"]"#);

    let own = Arc::new(Refusal::new().status(StatusCode::FORBIDDEN));
    let response = refuse_with(server, rejection.with_attachment(own)).await;
    assert_eq!(response.status(), 403);
    assert!(text(response).await.contains(r#""status":403"#));
}

#[tokio::test]
async fn quota_is_announced_in_the_chosen_format() {
    let announced = async |headers| {
        let quota = Quota::new(headers, 100, Duration::from_secs(60))
            .with_remaining(0, Duration::from_millis(29_500))
            .with_rule(Name::from("per \"user\""));
        let response = refuse(Rejection::new(Reason::RateLimited).with_quota(quota)).await;
        response.into_parts().0.headers
    };
    let headers = announced(QuotaHeaders::XRateLimit).await;
    assert_eq!(headers["x-ratelimit-limit"], "100");
    assert_eq!(headers["x-ratelimit-remaining"], "0");
    assert_eq!(headers["x-ratelimit-reset"], "30");

    let headers = announced(QuotaHeaders::IetfDraft10).await;
    assert_eq!(
        headers["ratelimit-policy"],
        r#""per %22user%22";q=100;w=60"#
    );
    assert_eq!(headers["ratelimit"], r#""per %22user%22";r=0;t=30"#);
}

#[tokio::test]
async fn a_grpc_caller_gets_a_status_with_the_rule_and_a_pushback() {
    let rejection = Rejection::new(Reason::Overloaded)
        .with_rule(Name::from(HOSTILE_NAME))
        .with_retry_after(Duration::from_micros(1500));
    let app = Routes::new(Probe::default().service()).into_axum_router();
    let server = TestServer::axum(app.layer(Wall(rejection.clone()).for_server())).await;

    let status = ask(channel(&server), "ok").await.unwrap_err();
    assert_eq!(status.code(), tonic::Code::ResourceExhausted);
    assert_eq!(status.message(), rejection.to_string());
    assert_eq!(
        status.metadata().get("grpc-retry-pushback-ms").unwrap(),
        "2"
    );
}
