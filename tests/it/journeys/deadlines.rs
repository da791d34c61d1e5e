//! Reading a caller's deadline, passing it on, and what a caller gains by lying about it.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use floodwall::prelude::*;
use floodwall_tests::text;
use http::{Response, StatusCode};
use tokio::time::sleep;
use tower::{Layer, ServiceBuilder, ServiceExt};

use super::reads::{SECOND, page, page_with};

const MILLI: Duration = Duration::from_millis(1);
const GRPC: (&str, &str) = ("content-type", "application/grpc");

fn within(millis: &str) -> Request {
    page_with(&[("floodwall-timeout-ms", millis)])
}

fn guard(rules: &str) -> Guard {
    let builder = Guard::builder().clock(floodwall::core::Clock::tokio());
    builder.load_toml(&format!("version = 1\n{rules}")).unwrap()
}

/// An upstream that gives `status`, and keeps the timeout of each call.
fn upstream(status: u16) -> (Router, Arc<Mutex<Vec<String>>>) {
    let seen = Arc::<Mutex<Vec<String>>>::default();
    let timeouts = seen.clone();
    let handler = async move |headers: http::HeaderMap| {
        let timeout = headers
            .get("grpc-timeout")
            .or(headers.get("floodwall-timeout-ms"));
        timeouts
            .lock()
            .unwrap()
            .push(timeout.map_or("none", |it| it.to_str().unwrap()).into());
        StatusCode::from_u16(status).unwrap()
    };
    (Router::new().fallback(handler), seen)
}

#[tokio::test(start_paused = true)]
async fn a_handler_reads_the_time_left_behind_any_layer() {
    let app = Router::new().fallback(async || {
        sleep(100 * MILLI).await;
        format!("{:?}", CallContext::current().time_left())
    });
    let apps = [
        app.clone()
            .layer(RateLimit::new(Rate::per_second(99)).for_server()),
        app.clone().layer(Breaker::default().for_server()),
        app.clone().layer(Admission::new(9).for_server()),
        app.clone().layer(Degrade::default().for_server()),
        app.clone().layer(guard("").for_server()),
        app.clone()
            .layer(guard("exempt.path = '/page'").for_server()),
    ];
    for app in apps {
        for (request, left) in [
            (within("250"), "Some(150ms)"),
            (page_with(&[GRPC, ("grpc-timeout", "1S")]), "Some(900ms)"),
            (page(), "None"),
            (within("-1"), "None"),
            (within("99999999999999999999999"), "None"),
        ] {
            assert_eq!(
                text(app.clone().oneshot(request).await.unwrap()).await,
                left
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn time_spent_in_queues_and_between_layers_is_gone() {
    let slowly = async |request: Request| {
        sleep(100 * MILLI).await;
        request
    };
    let pace = RateLimitConfig::new(Rate::per_second(1)).max_wait(9 * SECOND);
    let pace = pace
        .build_with_clock(floodwall::core::Clock::tokio())
        .unwrap();
    let app = Router::new()
        .fallback(async || format!("{:?}", CallContext::current().time_left()))
        .layer(guard("").for_server())
        .layer(axum::middleware::map_request(slowly))
        .layer(pace.for_server());
    for left in ["Some(4.9s)", "Some(4s)"] {
        assert_eq!(
            text(app.clone().oneshot(within("5000")).await.unwrap()).await,
            left
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_deadline_is_passed_on_only_if_that_is_set_and_a_late_call_is_not_sent() {
    let (upstream, seen) = upstream(200);
    let (by_policy, in_code) = (
        guard("propagate.deadline = true"),
        Propagate::new().deadline(true),
    );
    let calls = async {
        sleep(400 * MILLI).await;
        drop(
            Propagate::new()
                .for_http_client()
                .layer(upstream.clone())
                .oneshot(page())
                .await,
        );
        let by_policy = by_policy.for_http_client().layer(upstream.clone());
        let in_code = in_code.for_http_client().layer(upstream);
        let call = async |request: fn() -> Request| {
            let first = by_policy.clone().oneshot(request()).await;
            let second = in_code.clone().oneshot(request()).await;
            [first, second].map(|answer| {
                answer
                    .err()
                    .map(|error| error.rejection().unwrap().reason())
            })
        };
        for request in [
            page,
            || within("50"),
            || within("5000"),
            || page_with(&[GRPC]),
        ] {
            assert_eq!(call(request).await, [None; 2]);
        }
        sleep(600 * MILLI).await;
        for request in [page, || page_with(&[GRPC])] {
            assert_eq!(call(request).await, [Some(Reason::DeadlineTooShort); 2]);
        }
        let detached = CallContext::current().without_deadline();
        assert_eq!(detached.scope(call(page)).await, [None; 2]);
    };
    CallContext::default()
        .with_timeout(SECOND)
        .scope(calls)
        .await;
    let sent = "none 600 600 50 50 600 600 600000u 600000u none none";
    assert_eq!(seen.lock().unwrap().join(" "), sent);
}

#[tokio::test(start_paused = true)]
async fn retries_stop_at_the_deadline() {
    let (upstream, seen) = upstream(503);
    let retries = RetryPolicy::default()
        .attempts(9)
        .backoff(400 * MILLI, 400 * MILLI);
    let client = ServiceBuilder::new()
        .layer(Propagate::new().deadline(true).for_http_client())
        .layer(
            retries
                .clock(floodwall::core::Clock::tokio())
                .for_http_client(),
        )
        .service(upstream);
    let context = CallContext::default().with_timeout(SECOND);
    assert_eq!(
        context
            .scope(client.oneshot(page()))
            .await
            .unwrap()
            .status(),
        503
    );
    let sent: Vec<u64> = seen
        .lock()
        .unwrap()
        .iter()
        .map(|it| it.parse().unwrap())
        .collect();
    assert!(
        (3..=5).contains(&sent.len()) && sent.is_sorted_by(|a, b| a >= &(b + 200)),
        "{sent:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn short_deadlines_open_no_circuit_along_the_chain_and_real_failures_still_do() {
    const BREAKER: &str = "breaker.a.consecutive_failures = 3";
    let work = async |request: Request| {
        sleep(50 * MILLI).await;
        let status = if request.uri() == "/page" { 200 } else { 500 };
        Ok::<_, Infallible>(
            Response::builder()
                .status(status)
                .body(Body::empty())
                .unwrap(),
        )
    };
    let client = ServiceBuilder::new()
        .layer(guard(&format!("propagate.deadline = true\n{BREAKER}")).for_http_client())
        // A socket would carry no extensions.
        .map_response(|mut answer: Response<_>| {
            answer.extensions_mut().clear();
            answer
        })
        .layer(guard("admission.limit = 9").for_server())
        .service_fn(work);
    let forward =
        async move |uri: http::Uri| match client.oneshot(floodwall_tests::get(uri.path())).await {
            Ok(answer) if answer.status() == 200 => StatusCode::OK,
            _ => StatusCode::BAD_GATEWAY,
        };
    let front = Router::new()
        .fallback(forward)
        .layer(guard(BREAKER).for_server());
    let status = async |request: Request| front.clone().oneshot(request).await.unwrap().status();

    for lie in ["0", "20"] {
        for _ in 0..5 {
            assert_eq!(status(page()).await, 200);
        }
        for _ in 0..5 {
            assert_eq!(status(within(lie)).await, 502);
        }
    }
    for expected in [502, 502, 502, 503] {
        let mut broken = within("5000");
        *broken.uri_mut() = "/broken".parse().unwrap();
        assert_eq!(status(broken).await, expected);
    }
}
