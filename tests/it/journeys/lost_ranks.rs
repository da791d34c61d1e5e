//! Each place that loses a rank says so once, and has a line that keeps it.

use std::net::SocketAddr;
use std::process::Command;
use std::{env, thread};

use axum::Router;
use axum::extract::Request;
use floodwall::prelude::*;
use floodwall_tests::text;
use tower::{Layer, ServiceExt};

use super::reads::{page, page_with};
use crate::keys::support::Log;

/// Whether this test has the process to itself. If not, it is run again in one where it has, since
/// some warnings are given once in a process.
fn is_alone() -> bool {
    const MARK: &str = "FLOODWALL_TEST_ALONE";
    if env::var_os(MARK).is_some() {
        return true;
    }
    let mut again = Command::new(env::current_exe().unwrap());
    again
        .args(["--exact", thread::current().name().unwrap()])
        .env(MARK, "1");
    let output = String::from_utf8(again.output().unwrap().stdout).unwrap();
    assert!(output.contains(" 1 passed"), "{output}");
    false
}

fn shows_rank() -> Router {
    Router::new().fallback(async || Rank::current().map_or("none".into(), |rank| rank.to_string()))
}

fn from_inside(mut request: Request) -> Request {
    request
        .extensions_mut()
        .insert(SocketAddr::from(([10, 0, 0, 1], 80)));
    request
}

fn ranked() -> Request {
    from_inside(page_with(&[("floodwall-rank", "1.2")]))
}

fn guarded(rules: &str) -> Router {
    shows_rank().layer(
        Guard::from_toml(&format!("version = 1\n{rules}"))
            .unwrap()
            .for_server(),
    )
}

async fn twice(app: &Router, request: fn() -> Request) -> String {
    app.clone().oneshot(request()).await.unwrap();
    text(app.clone().oneshot(request()).await.unwrap()).await
}

#[tokio::test]
async fn a_spawned_task_loses_the_rank_unless_it_is_given_the_context() {
    if !is_alone() {
        return;
    }
    let log = Log::start();
    let upstream = shows_rank().layer(RankTrust::new(["10.0.0.0/8".parse().unwrap()]).for_server());
    let client = Propagate::new().for_http_client().layer(upstream);
    let handler = async move |request: Request| {
        let call = async { text(client.oneshot(from_inside(page())).await.unwrap()).await };
        let task = match request.headers().get("x-context").map(|it| it == "current") {
            Some(true) => tokio::spawn(CallContext::current().scope(call)),
            Some(false) => tokio::spawn(CallContext::default().scope(call)),
            None => tokio::spawn(call),
        };
        task.await.unwrap()
    };
    let app = Router::new()
        .fallback(handler)
        .layer(Admission::new(9).class(1, |_: &Head| true).for_server());

    assert_eq!(
        twice(&app, || page_with(&[("x-context", "current")])).await,
        "2.1"
    );
    assert_eq!(
        twice(&app, || page_with(&[("x-context", "default")])).await,
        "2.5"
    );
    assert_eq!(log.count("a call has no rank"), 0);
    assert_eq!(twice(&app, page).await, "2.5");
    assert_eq!(log.count("a call has no rank"), 1);
}

#[tokio::test]
async fn a_service_with_no_admission_loses_the_rank_unless_it_trusts_its_callers() {
    if !is_alone() {
        return;
    }
    let log = Log::start();
    assert_eq!(
        twice(&guarded("limit.a.rate = '9/s'"), ranked).await,
        "none"
    );
    assert_eq!(log.count("nothing here reads it"), 1);
    assert_eq!(
        twice(&guarded("trust_rank_from = '10.0.0.0/8'"), ranked).await,
        "1.2"
    );
    assert_eq!(log.count("WARN"), 1);
}

#[tokio::test]
async fn a_layer_outside_one_that_reads_the_rank_does_not_warn() {
    if !is_alone() {
        return;
    }
    let log = Log::start();
    let app = shows_rank()
        .layer(RankTrust::new(["10.0.0.0/8".parse().unwrap()]).for_server())
        .layer(Guard::from_toml("version = 1").unwrap().for_server());
    assert_eq!((&*twice(&app, ranked).await, log.count("WARN")), ("1.2", 0));
}

#[tokio::test]
async fn a_rank_that_is_not_believed_and_one_that_is_not_sent_are_logged_once() {
    let no_peer = || page_with(&[("floodwall-rank", "1.2")]);
    for (rules, request, warning) in [
        (
            "[admission]",
            ranked as fn() -> Request,
            "add it to `trust_rank_from`",
        ),
        ("trust_rank_from = '10.9.0.0/16'", ranked, "10.0.0.1"),
        (
            "trust_rank_from = '10.0.0.0/8'",
            no_peer,
            "needs the peer's address",
        ),
        (
            "trust_rank_from = '10.0.0.0/8'",
            || from_inside(page()),
            "sent no rank",
        ),
    ] {
        let log = Log::start();
        assert_eq!(twice(&guarded(rules), request).await, "2.5");
        assert_eq!([log.count(warning), log.count("WARN")], [1, 1], "{rules}");
    }
}
