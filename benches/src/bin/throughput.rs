//! axum's hello-world under wrk: bare, behind `Guard`, behind the peers, and refusing everything.
//!
//! Each server has one thread and wrk has another, over loopback. The servers take turns.

use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;
use std::time::Duration;

use axum::error_handling::HandleErrorLayer;
use axum::http::StatusCode;
use axum::{Router, routing};
use floodwall::prelude::*;
use floodwall_benches::{Report, median, verdict};
use tokio::net::TcpListener;
use tokio::runtime;
use tower::ServiceBuilder;
use tower::layer::util::Identity;
use tower_governor::GovernorLayer;
use tower_governor::governor::GovernorConfigBuilder;
use tower_resilience::circuitbreaker::CircuitBreakerLayer;

const ROUNDS: usize = 7;
const SHARE_OF_BARE: f64 = 0.92;

struct Stack {
    name: &'static str,
    app: Router,
    refuses: bool,
}

fn hello() -> Router {
    Router::new().route("/", routing::get("Hello, World!"))
}

fn guarded(rate: &str) -> Router {
    let policy = format!(
        "version = 1
        limit.per-ip = {{ key = 'ip', rate = '{rate}' }}
        breaker.app.when.path = '/'
        tier.home = {{ level = 1, when.path = '/' }}
        [admission]"
    );
    hello().layer(Guard::from_toml(&policy).unwrap().for_server())
}

fn behind_peers() -> Router {
    let mut quota = GovernorConfigBuilder::default();
    let quota = quota.period(Duration::from_micros(1)).burst_size(1_000_000);
    let layers = ServiceBuilder::new()
        .layer(HandleErrorLayer::new(async |_| {
            StatusCode::SERVICE_UNAVAILABLE
        }))
        .load_shed()
        .concurrency_limit(1000)
        .layer(CircuitBreakerLayer::builder().build().unwrap());
    hello()
        .layer(layers)
        .layer(GovernorLayer::new(quota.finish().unwrap()))
}

/// Answers a second, over two seconds.
fn load(stack: &Stack) -> f64 {
    let runtime = runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let output = runtime.block_on(async {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let app = stack
            .app
            .clone()
            .into_make_service_with_connect_info::<SocketAddr>();
        tokio::spawn(axum::serve(listener, app).into_future());
        let wrk = || {
            Command::new("wrk")
                .args(["-t1", "-c32", "-d2s"])
                .arg(url)
                .output()
        };
        tokio::task::spawn_blocking(wrk).await.unwrap()
    });
    let output = String::from_utf8(output.expect("wrk must be on PATH").stdout).unwrap();
    assert_eq!(
        output.contains("Non-2xx"),
        stack.refuses,
        "{}: {output}",
        stack.name
    );
    let rate = output
        .lines()
        .find_map(|line| line.strip_prefix("Requests/sec:"));
    rate.unwrap().trim().parse().unwrap()
}

fn main() {
    let stack = |name, app, refuses| Stack { name, app, refuses };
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
    let rounds: Vec<_> = (0..ROUNDS).map(|_| stacks.each_ref().map(load)).collect();

    let mut report = Report::new(["Stack", "Answers a second", "Share of bare"]);
    let share = |index: usize| median(rounds.iter().map(|round| round[index] / round[0]).collect());
    for (index, stack) in stacks.iter().enumerate() {
        let rate = median(rounds.iter().map(|round| round[index]).collect());
        report.row([
            stack.name.into(),
            format!("{rate:.0}"),
            format!("{:.0}%", 100.0 * share(index)),
        ]);
    }
    println!("{report}");
    println!(
        "Guard keeps {:.0}% of bare: {}",
        100.0 * SHARE_OF_BARE,
        verdict(share(1) >= SHARE_OF_BARE)
    );
    println!(
        "Refusing is cheaper than serving: {}",
        verdict(share(3) > share(1))
    );
}
