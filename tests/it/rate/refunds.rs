//! A plain rate limit outside other layers charges only for what they let through.

use std::convert::Infallible;
use std::time::Duration;

use axum::{Extension, Router};
use floodwall::breaker::Force;
use floodwall::concurrency::{ConcurrencyLimit, ConcurrencyLimitConfig};
use floodwall::core::{ManualClock, QuotaHeaders, Reason, Rejection};
use floodwall::degrade::{DegradeConfig, Tier};
use floodwall::http::Attrs;
use floodwall::prelude::*;
use floodwall::priority::AdmissionConfig;
use floodwall::rate::{Rate, RateLimitConfig};
use floodwall_tests::{Probe, ask, channel, get};
use http::StatusCode;
use tokio_test::task;
use tower::{ServiceBuilder, ServiceExt};

fn three_a_day() -> RateLimit {
    (RateLimitConfig::new(Rate::per_day(3)).build_with_clock(ManualClock::new())).unwrap()
}

fn left(limit: &RateLimit) -> u64 {
    limit.quota().unwrap().remaining()
}

fn app() -> Router {
    Router::new().fallback(async || ())
}

#[tokio::test]
async fn a_refusal_by_any_layer_further_in_is_not_charged() {
    let admission = AdmissionConfig::new().limit(0).build().unwrap();
    let degrade = DegradeConfig::new().tier(Tier::new("all", 3)).keep(2);
    let breaker = Breaker::default();
    breaker.force(Force::Open, None);
    let guard = Guard::from_toml("version = 1\nadmission.limit = 0").unwrap();
    for inner in [
        app().layer(admission.for_server()),
        app().layer(breaker.for_server()),
        app().layer(degrade.build().unwrap().for_server()),
        app().layer(ConcurrencyLimit::new(0).for_server()),
        app().layer(RateLimit::new(Rate::per_day(0)).for_server()),
        app().layer(guard.for_server()),
    ] {
        let limit = three_a_day();
        let app = inner.layer(limit.for_server());
        for content_type in ["text/plain", "application/grpc"] {
            let mut request = get("/");
            (request.headers_mut()).insert("content-type", content_type.parse().unwrap());
            let response = app.clone().oneshot(request).await.unwrap();
            assert!(response.extensions().get::<Rejection>().is_some());
            assert_eq!(left(&limit), 3);
        }
    }
}

#[tokio::test]
async fn a_handlers_own_answer_is_charged_even_with_a_rejection_in_it() {
    let limit = three_a_day();
    let rejection = Extension(Rejection::new(Reason::CircuitOpen));
    let app = Router::new().fallback(async || (StatusCode::SERVICE_UNAVAILABLE, rejection));
    let app = app.layer(limit.for_server());
    for (content_type, expected) in [("text/plain", 2), ("application/grpc", 1)] {
        let mut request = get("/");
        (request.headers_mut()).insert("content-type", content_type.parse().unwrap());
        app.clone().oneshot(request).await.unwrap();
        assert_eq!(left(&limit), expected);
    }
}

#[tokio::test]
async fn a_limit_outside_authentication_charges_for_guesses_that_an_inner_limit_refuses() {
    let guard = |rule| Guard::from_toml(&format!("version = 1\n{rule}")).unwrap();
    let spent = guard("limit.a = { key = 'attr:user', rate = '0/s' }");
    let keyless = guard("limit.a = { key = 'attr:plan', missing = 'reject', rate = '1/s' }");
    let shed = guard("admission.limit = 0");
    for (inner, after_guesses) in [
        (app().layer(spent.for_server()), 1),
        (app().layer(keyless.for_server()), 1),
        (
            app().layer(RateLimit::new(Rate::per_day(0)).for_server()),
            1,
        ),
        (app().layer(shed.for_server()), 3),
    ] {
        let limit = three_a_day();
        let app = inner.layer(limit.for_server());
        let mut guess = get("/");
        (guess.headers_mut()).insert("authorization", "Bearer 1".parse().unwrap());
        let mut known = get("/?token=1");
        (known.extensions_mut()).insert(Attrs::new().with("user", "ada"));
        for request in [guess, get("/?apiKey=2"), known] {
            app.clone().oneshot(request).await.unwrap();
        }
        assert_eq!(left(&limit), after_guesses);
    }
}

#[tokio::test]
async fn a_call_that_a_client_does_not_send_is_not_charged() {
    let (limit, full) = (three_a_day(), ConcurrencyLimit::new(0));
    let worker = ServiceBuilder::new()
        .layer(limit.for_service())
        .layer(full.for_service())
        .service_fn(async |()| Ok::<_, Infallible>(()));
    assert!(worker.oneshot(()).await.unwrap_err().rejection().is_some());

    let server = Probe::default().serve().await;
    let client = ServiceBuilder::new()
        .layer(limit.for_grpc_client())
        .layer(full.for_grpc_client())
        .service(channel(&server));
    assert!(Rejection::find(&ask(client, "").await.unwrap_err()).is_some());
    assert_eq!(left(&limit), 3);
}

#[tokio::test]
async fn hanging_up_is_free_in_a_queue_and_not_in_the_handler() {
    let slots = ConcurrencyLimitConfig::new(1).max_wait(Duration::MAX);
    let slots = slots.build().unwrap();
    let handlers_own = slots.clone();
    let handler = async move || {
        let client = ServiceBuilder::new().layer(handlers_own.for_service());
        let client = client.service_fn(async |()| Ok::<_, Infallible>(()));
        client.oneshot(()).await.unwrap();
    };
    let limit = three_a_day();
    let app = Router::new().fallback(handler).layer(slots.for_server());
    let app = app.layer(limit.for_server());
    let [in_handler, in_queue] = [(); 2].map(|()| {
        let mut call = task::spawn(app.clone().oneshot(get("/")));
        assert!(call.poll().is_pending());
        call
    });
    assert_eq!(left(&limit), 1);
    drop(in_queue);
    assert_eq!(left(&limit), 2);
    drop(in_handler);
    assert_eq!(left(&limit), 2);
}

#[tokio::test]
async fn of_stacked_limits_the_one_that_keeps_the_caller_out_longest_is_announced() {
    let [second, day] = [Rate::per_second(1), Rate::per_day(1)];
    for rates in [[second, day], [day, second]] {
        let app = rates.into_iter().fold(app(), |app, rate| {
            let config = RateLimitConfig::new(rate).headers(QuotaHeaders::XRateLimit);
            app.layer(
                config
                    .build_with_clock(ManualClock::new())
                    .unwrap()
                    .for_server(),
            )
        });
        let response = app.oneshot(get("/")).await.unwrap();
        assert_eq!(response.headers()["x-ratelimit-reset"], "86400");
    }
}
