use std::convert::Infallible;
use std::future::ready;
use std::net::SocketAddr;

use floodwall::guard::Guard;
use floodwall::prelude::*;
use futures_util::FutureExt;
use http::{Request, Response};
use tower::{Layer, Service, ServiceExt, service_fn};

const EIGHT_RATES: &str = r#"
    limit.a = { key = "ip", rate = "1000/s" }
    limit.b = { key = "header:x-user", rate = ["1000/s", "9000/h"], when.path = "/users/{id}" }
    limit.c = { within = "b", rate = "50%", when.method = "GET" }
    limit.d = { rate = "1000/s", algorithm = "fixed-window", count = 200 }
    limit.e = { rate = "1000/s", algorithm = "sliding-window", key = "path" }
    limit.f = { rate = "1000/s", algorithm = "smooth", cost = "query:n" }
    limit.g = { rate = "1000/s", mode = "observe" }
    limit.h = { rate = "1000/s", key = "header:x-user", ignore_case = true, overrides.ann = "2000/s" }
"#;

const ONE_OF_EACH: &str = r#"
    exempt.path = "/healthz"
    limit.a = { key = "ip", rate = "1000/s", concurrency = 9 }
    limit.b = { within = "a", concurrency = 5 }
    limit.unneeded = { when = { path = "/other", "json:/id" = 1 }, rate = "1/s" }
    admission.fair_by = "header:x-user"
    class.a = { priority = 1, when.ip = "192.0.2.0/24" }
    breaker.a = { key = "path" }
    breaker.b = { when.method = "GET" }
    tier.a = { level = 3, when.path = "/users/{id}", reads = "fallback", fallback.body = "" }
"#;

/// The request takes three ways through the index, whose plans each repeat the first six rules.
const THREE_ROUTES: &str = r#"
    limit = { a.rate = "99/s", b.rate = "99/s", c.rate = "99/s", d.rate = "99/s", e.rate = "99/s" }
    admission.limit = 9
    tier.a = { level = 3, when.path = "/users/{id}" }
    class.a = { priority = 1, when."header:x-user" = "Ann" }
    breaker.a.when.method = "GET"
"#;

#[test]
fn admitting_allocates_nothing_with_eight_rules_matching() {
    for rules in [EIGHT_RATES, ONE_OF_EACH, THREE_ROUTES] {
        let builder = Guard::builder().clock(floodwall::core::ManualClock::new());
        let guard = builder.load_toml(&super::rig::policy(rules)).unwrap();
        let app = service_fn(|_| {
            ready(Ok::<_, Infallible>(
                Response::new(axum::body::Body::empty()),
            ))
        });
        let mut service = guard.for_server().layer(app);
        let request = || {
            let request = Request::get("/users/7?n=2").header("x-user", "Ann");
            request
                .extension(SocketAddr::from(([192, 0, 2, 1], 80)))
                .body(String::new())
                .unwrap()
        };
        assert!(size_of_val(&service.call(request())) <= 1024);
        let requests: Vec<_> = (0..10).map(|_| request()).collect();
        let send = |request| {
            assert_eq!(
                service
                    .clone()
                    .oneshot(request)
                    .now_or_never()
                    .unwrap()
                    .unwrap()
                    .status(),
                200
            )
        };
        (0..3).for_each(|_| send(request()));
        let counted = allocation_counter::measure(|| requests.into_iter().for_each(send));
        assert_eq!(counted.count_total, 0, "{rules}");
    }
}

#[test]
fn a_request_that_waits_for_quota_takes_little_memory() {
    let limit = RateLimitConfig::new(Rate::per_minute(1));
    let limit = limit
        .build_with_clock(floodwall::core::ManualClock::new())
        .unwrap();
    assert!(limit.try_acquire().is_ok());
    let mut waiters = Vec::with_capacity(100);
    let counted = allocation_counter::measure(|| {
        for _ in 0..100 {
            let mut waiter = Box::pin(limit.acquire());
            assert!(waiter.as_mut().now_or_never().is_none());
            waiters.push(waiter);
        }
    });
    assert!(counted.bytes_current / 100 <= 1500, "{counted:?}");
}

#[test]
fn a_client_sends_every_rank_without_allocating() {
    for (level, priority) in (1..=9).flat_map(|level| (1..=9).map(move |other| (level, other))) {
        let rules = format!("tier.a.level = {level}\nclass.a.priority = {priority}");
        let guard = Guard::from_toml(&super::rig::policy(&rules)).unwrap();
        let rank = format!("{level}.{priority}");
        let upstream = service_fn(|request: Request<String>| {
            assert_eq!(request.headers()["floodwall-rank"], rank);
            ready(Ok::<_, Infallible>(Response::new(String::new())))
        });
        let client = guard.for_http_client().layer(upstream);
        let request = || Request::get("/").header("x-a", "b").body(String::new());
        let send = |request| drop(client.clone().oneshot(request).now_or_never().unwrap());
        send(request().unwrap());
        let next = request().unwrap();
        assert_eq!(allocation_counter::measure(|| send(next)).count_total, 0);
    }
}
