//! axum's hello-world under wrk: bare, behind `Guard`, behind the peers, and refusing everything.
//!
//! The server has one thread and wrk has another, over loopback. A shared machine's speed moves by a
//! quarter from one second to the next, so the stacks take short turns under one run of wrk.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::error_handling::HandleErrorLayer;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::Response;
use axum::{Router, ServiceExt as _, routing};
use floodwall::prelude::*;
use floodwall_benches::cases::policies::wrk_policy;
use floodwall_benches::{Report, verdict};
use tokio::net::TcpListener;
use tokio::process::Command;
use tower::layer::util::Identity;
use tower::{ServiceBuilder, ServiceExt, service_fn};
use tower_governor::GovernorLayer;
use tower_governor::governor::GovernorConfigBuilder;
use tower_resilience::circuitbreaker::CircuitBreakerLayer;

const ROUNDS: u32 = 200;
const TURN: Duration = Duration::from_millis(30);

struct Stack {
    name: &'static str,
    app: Router,
    refuses: bool,
}

fn hello() -> Router {
    Router::new().route("/", routing::get("Hello, World!"))
}

fn guarded(rate: &str) -> Router {
    hello().layer(Guard::from_toml(&wrk_policy(rate)).unwrap().for_server())
}

fn behind_peers() -> Router {
    let mut quota = GovernorConfigBuilder::default();
    let quota = quota.period(Duration::from_micros(1)).burst_size(1_000_000);
    let layers = ServiceBuilder::new()
        .layer(GovernorLayer::new(quota.finish().unwrap()))
        .layer(HandleErrorLayer::new(async |_| {
            StatusCode::SERVICE_UNAVAILABLE
        }))
        .load_shed()
        .concurrency_limit(1000)
        .layer(CircuitBreakerLayer::builder().build().unwrap());
    hello().layer(layers)
}

/// Sends each request to the stack whose turn it is.
struct Turns<const N: usize> {
    stacks: [Stack; N],
    current: AtomicUsize,
    answers: AtomicU32,
}

impl<const N: usize> Turns<N> {
    async fn answer(&self, request: Request) -> Result<Response, Infallible> {
        let stack = &self.stacks[self.current.load(Relaxed)];
        let response = stack.app.clone().oneshot(request).await?;
        if response.status().is_success() != stack.refuses {
            self.answers.fetch_add(1, Relaxed);
        }
        Ok(response)
    }

    /// Gives every stack a turn, and returns their answers a second.
    async fn round(&self) -> [f64; N] {
        let mut rates = [0.0; N];
        for (index, rate) in rates.iter_mut().enumerate() {
            self.current.store(index, Relaxed);
            self.answers.store(0, Relaxed);
            let start = Instant::now();
            tokio::time::sleep(TURN).await;
            *rate = f64::from(self.answers.load(Relaxed)) / start.elapsed().as_secs_f64();
        }
        rates
    }

    async fn under_wrk(&'static self) -> Vec<[f64; N]> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let app = service_fn(|request| self.answer(request));
        let app = app.into_make_service_with_connect_info::<SocketAddr>();
        tokio::spawn(axum::serve(listener, app).into_future());
        let longest = 2 * TURN * ROUNDS * N as u32;
        let _wrk = Command::new("wrk")
            .args(["-t1", "-c32", &format!("-d{}s", longest.as_secs()), &url])
            .kill_on_drop(true)
            .spawn()
            .expect("wrk must be on PATH");
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            rounds.push(self.round().await);
        }
        rounds
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    // `with_state` makes the routes ready, as serving a router directly would.
    let stack = |name, app: Router, refuses| Stack {
        name,
        app: app.with_state(()),
        refuses,
    };
    let stacks = [
        stack("bare axum", hello(), false),
        stack(
            "Guard: per-IP limit, admission, breaker, tier",
            guarded("1000000/s"),
            false,
        ),
        stack(
            "tower_governor, tower's limit, tower-resilience's breaker",
            behind_peers(),
            false,
        ),
        stack("Guard, refusing everything", guarded("1/day"), true),
        stack(
            "a layer that does nothing",
            hello().layer(Identity::new()),
            false,
        ),
    ];
    let turns = Box::leak(Box::new(Turns {
        stacks,
        current: AtomicUsize::new(0),
        answers: AtomicU32::new(0),
    }));
    let rounds = turns.under_wrk().await;

    let mut report = Report::new(["Stack", "Answers a second", "Share of bare"]);
    let rate =
        |index: usize| rounds.iter().map(|round| round[index]).sum::<f64>() / f64::from(ROUNDS);
    let share = |index| rate(index) / rate(0);
    for (index, stack) in turns.stacks.iter().enumerate() {
        report.row([
            stack.name.into(),
            format!("{:.0}", rate(index)),
            format!("{:.1}%", 100.0 * share(index)),
        ]);
    }
    println!("{report}");
    println!(
        "Guard keeps no less than the peers: {}",
        verdict(share(1) >= share(2))
    );
    println!(
        "Guard refuses more cheaply than it serves: {}",
        verdict(share(3) > share(1))
    );
}
