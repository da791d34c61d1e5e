//! A refusal that a handler passes on is no sign that the write has not run.

use axum::extract::Request;
use axum::{Extension, Router};
use floodwall::core::{GateLayer, Reason, Rejection};
use floodwall::degrade::{DegradeConfig, Tier, Writes};
use floodwall::http::Server;
use floodwall::prelude::*;
use http::StatusCode;
use tempfile::TempDir;
use tower::ServiceExt;

use super::rig::{Refuser, Rig, request};

fn deferring(folder: &TempDir, file: &str) -> DegradeConfig {
    let config = DegradeConfig::new().tier(Tier::new("all", 3).writes(Writes::Defer));
    config.journal(folder.path().join(file))
}

fn overloaded() -> Router {
    let gate = Refuser::default();
    gate.refuse(Reason::Overloaded);
    (Router::new().fallback(async || ())).layer(GateLayer::new(gate, Server::new()))
}

fn write(user: &str) -> Request {
    request("POST", "/", &[("attr:user", user)], "order")
}

#[tokio::test]
async fn a_write_whose_handler_passes_on_a_refusal_is_not_deferred() {
    let folder = tempfile::tempdir().unwrap();
    let rig = Rig::with(deferring(&folder, "outer"));
    let _drainer = rig.degrade.run_deferred(rig.app.clone());

    let rejection = Extension(Rejection::new(Reason::CircuitOpen));
    rig.handle(move |_| std::future::ready((StatusCode::SERVICE_UNAVAILABLE, rejection.clone())));
    assert_eq!(rig.send(write("ada")).await.status, 503);

    rig.handle(|_| overloaded().oneshot(write("the handler")));
    assert_eq!(rig.send(write("ada")).await.status, 503);

    // The handler's own request could be deferred, but finds that journal full.
    let inner = deferring(&folder, "inner").journal_size(1).build().unwrap();
    let app = overloaded().layer(inner.for_server());
    let _inner_drainer = inner.run_deferred(app.clone());
    rig.handle(move |_| app.clone().oneshot(write("the handler")));
    assert_eq!(rig.send(write("ada")).await.status, 503);
    assert_eq!(inner.stats().journal.unwrap().refused, 1);
}

#[tokio::test]
async fn a_write_is_deferred_whichever_of_several_gates_refuses_it() {
    let folder = tempfile::tempdir().unwrap();
    let degrade = deferring(&folder, "j").build().unwrap();
    let app = overloaded()
        .layer(Breaker::default().for_server())
        .layer(degrade.for_server());
    let _drainer = degrade.run_deferred(app.clone());
    assert_eq!(app.oneshot(write("ada")).await.unwrap().status(), 202);
}

#[tokio::test]
async fn a_guard_defers_only_what_its_own_rules_refuse() {
    let folder = tempfile::tempdir().unwrap();
    let guard = Guard::from_toml(&format!(
        "version = 1\ndegrade.journal = {:?}\ntier.all = {{ level = 3, writes = 'defer' }}\n\
         admission = {{ limit = 1, max_wait = '1ms' }}",
        folder.path().join("j")
    ))
    .unwrap();
    let forward = async |request: Request| overloaded().oneshot(request).await;
    let app = Router::new().fallback(forward).layer(guard.for_server());
    let _drainer = guard.run_deferred(app.clone());
    let status = async |user| app.clone().oneshot(write(user)).await.unwrap().status();
    assert_eq!(status("ada").await, 503);

    let _slot = guard.admission().unwrap().try_acquire().unwrap();
    assert_eq!(status("bob").await, 202);
}
