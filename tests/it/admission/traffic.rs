//! Routes and callers that could mislead admission, through `Guard` on a paused clock.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use floodwall::guard::Guard;
use floodwall::prelude::*;
use floodwall_tests::ticking_clock;
use futures_util::future::join_all;
use futures_util::stream;
use http::{Request, Response};
use http_body_util::BodyExt;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tower::{Layer, ServiceExt, service_fn};

/// Requests of one kind. Times are in seconds.
#[derive(Clone, Copy)]
struct Traffic {
    path: &'static str,
    /// How many names follow the path, if any do.
    names: u32,
    rate: f64,
    /// When it begins, when it begins to be measured, and when it ends.
    times: [f64; 3],
    work: [f64; 2],
    needs_pool: bool,
    body_after: f64,
    patience: f64,
}

/// The pool's 8 workers do 200 of these a second.
const DB: Traffic = Traffic {
    path: "/db",
    names: 0,
    rate: 50.0,
    times: [3.0, 3.0, 10.0],
    work: [0.03, 0.05],
    needs_pool: true,
    body_after: 0.0,
    patience: 1.0,
};
const FLOOD: Traffic = Traffic {
    rate: 600.0,
    times: [10.0, 18.0, 28.0],
    ..DB
};
const GOLD: Traffic = Traffic {
    path: "/pay",
    rate: 25.0,
    times: [3.0, 18.0, 28.0],
    ..DB
};
const CACHE: Traffic = Traffic {
    path: "/cache",
    rate: 50.0,
    work: [0.001, 0.02],
    needs_pool: false,
    ..GOLD
};

/// The share of each kind that is answered in time.
async fn answered<const N: usize>(all: [Traffic; N]) -> Vec<f64> {
    let policy = "version = 1\n[admission]\n[class.gold]\npriority = 1\nwhen.path = '/pay'";
    let guard = Guard::builder()
        .clock(ticking_clock())
        .load_toml(policy)
        .unwrap();
    let (pool, start) = (Arc::new(Semaphore::new(8)), Instant::now());
    let offer = async |(seed, traffic): (u64, Traffic)| {
        let (mut rng, mut calls) = (fastrand::Rng::with_seed(seed), Vec::new());
        let [mut time, measured, end] = traffic.times;
        while time < end {
            sleep_until(start + seconds(time)).await;
            let call = tokio::spawn(call(guard.clone(), pool.clone(), traffic, rng.fork()));
            calls.extend((time >= measured).then_some(call));
            time -= (1.0 - rng.f64()).ln() / traffic.rate;
        }
        let answers = join_all(calls).await;
        answers.iter().filter(|it| matches!(it, Ok(true))).count() as f64 / answers.len() as f64
    };
    join_all((1..).zip(all).map(offer)).await
}

async fn call(
    guard: Guard,
    pool: Arc<Semaphore>,
    traffic: Traffic,
    mut rng: fastrand::Rng,
) -> bool {
    let work = seconds(traffic.work[0] + rng.f64() * (traffic.work[1] - traffic.work[0]));
    let app = service_fn(move |request: Request<Body>| {
        let pool = pool.clone();
        async move {
            request.into_body().collect().await.unwrap();
            // The work is finished even if its caller has gone.
            let job = tokio::spawn(async move {
                let _worker = match traffic.needs_pool {
                    true => pool.acquire().await.ok(),
                    false => None,
                };
                sleep(work).await;
            });
            job.await.unwrap();
            Ok::<_, Infallible>(Response::new(Body::empty()))
        }
    });
    let mut path = traffic.path.to_owned();
    if traffic.names > 0 {
        path += &format!("/n{}", rng.u32(..traffic.names));
    }
    let arrives = Instant::now() + seconds(traffic.body_after);
    let body = match traffic.body_after > 0.0 {
        true => Body::from_stream(stream::once(async move {
            sleep_until(arrives).await;
            Ok::<_, Infallible>("late")
        })),
        false => Body::empty(),
    };
    let answer = guard
        .for_server()
        .layer(app)
        .oneshot(Request::post(path).body(body).unwrap());
    let answer = timeout(seconds(traffic.body_after + traffic.patience), answer).await;
    answer.is_ok_and(|answer| answer.unwrap().status().is_success())
}

fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

#[tokio::test(start_paused = true)]
async fn a_flood_whose_bodies_come_late_is_still_shed_by_rank() {
    for body_after in [0.3, 2.0] {
        let shares = answered([
            GOLD,
            Traffic {
                body_after,
                ..FLOOD
            },
            DB,
        ])
        .await;
        assert!(
            shares[0] > 0.99 && shares[1] > 0.15,
            "{body_after}: {shares:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_route_that_is_flooded_is_no_long_poll() {
    let export = Traffic {
        path: "/export",
        rate: 0.5,
        times: [0.0, 0.0, 40.0],
        work: [5.5, 6.5],
        patience: 30.0,
        ..DB
    };
    let flood = Traffic {
        rate: 4.0,
        times: [40.0, 200.0, 300.0],
        ..export
    };
    let cache = Traffic {
        rate: 10.0,
        times: [0.0, 0.0, 300.0],
        ..CACHE
    };
    let shares = answered([cache, flood, export]).await;
    assert!(shares[0] > 0.99 && shares[1] > 0.1, "{shares:?}");
}

#[tokio::test(start_paused = true)]
async fn long_polls_of_any_length_are_left_alone() {
    for longest in [8.0, 25.0] {
        let page = Traffic {
            times: [0.0, 0.0, 50.0],
            ..CACHE
        };
        let poll = Traffic {
            path: "/poll",
            rate: 40.0,
            times: [10.0, 10.0, 50.0],
            work: [0.0, longest],
            patience: 60.0,
            ..page
        };
        let shares = answered([page, poll]).await;
        assert!(
            shares[0] > 0.999 && shares[1] > 0.99,
            "{longest}: {shares:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn paths_that_were_answered_once_make_way_for_busy_routes() {
    let users = Traffic {
        path: "/users",
        names: 150,
        rate: 400.0,
        times: [0.0, 0.0, 3.0],
        ..CACHE
    };
    let shares = answered([CACHE, GOLD, FLOOD, DB, users]).await;
    assert!(shares[0] > 0.99 && shares[1] > 0.99, "{shares:?}");
}

#[tokio::test(start_paused = true)]
async fn new_paths_do_not_get_round_an_overload() {
    let items = Traffic {
        path: "/items",
        names: 100,
        rate: 225.0,
        times: [13.0, 18.0, 28.0],
        ..DB
    };
    let shares = answered([GOLD, items, FLOOD, DB]).await;
    assert!(shares[0] > 0.99 && shares[1] < 0.4, "{shares:?}");
}
