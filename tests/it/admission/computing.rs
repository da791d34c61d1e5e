//! Handlers that compute without awaiting, on both of tokio's runtimes.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use floodwall::core::ManualClock;
use floodwall::prelude::*;
use floodwall::priority::AdmissionConfig;
use futures_util::future::join_all;
use tower::{Layer, ServiceExt, service_fn};

/// Where a gold request is served, when it is behind forty others in the runtime's queue.
async fn place_of_a_late_gold_request() -> usize {
    let clock = ManualClock::new();
    let admission = AdmissionConfig::default()
        .limit(2)
        .build_with_clock(&clock)
        .unwrap();
    let served = Arc::new(Mutex::new(Vec::new()));
    let log = served.clone();
    let computes = service_fn(move |gold: bool| {
        clock.advance(Duration::from_millis(1));
        log.lock().unwrap().push(gold);
        async { Ok::<_, Infallible>(()) }
    });
    let service = admission
        .class(1, |gold: &bool| *gold)
        .for_service()
        .layer(computes);
    for _ in 0..10 {
        service.clone().oneshot(false).await.unwrap();
    }
    served.lock().unwrap().clear();

    // One more after it, since the multi-threaded runtime runs the newest task first.
    let backlog = (0..42).map(move |at| tokio::spawn(service.clone().oneshot(at == 40)));
    tokio::spawn(async { join_all(backlog).await })
        .await
        .unwrap();
    let served = served.lock().unwrap();
    served.iter().position(|gold| *gold).unwrap()
}

#[tokio::test]
async fn ranks_order_a_backlog_on_the_current_thread_runtime() {
    assert!(place_of_a_late_gold_request().await <= 3);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn ranks_order_a_backlog_on_the_multi_threaded_runtime() {
    assert!(place_of_a_late_gold_request().await <= 3);
}
