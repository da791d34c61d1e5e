//! Breakers, retries and per-host limits round real clients.

mod middleware;
mod outage;
mod polite;
mod retry;
mod scope;
mod verdicts;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::Router;
use floodwall_tests::TestServer;
use http::Response;

type Headers = &'static [(&'static str, &'static str)];

/// A server that gives every request this answer, and its counts of requests and of those with a body.
async fn answering(status: u16, headers: Headers) -> (TestServer, impl Fn() -> (usize, usize)) {
    let counts = Arc::new([AtomicUsize::new(0), AtomicUsize::new(0)]);
    let seen = counts.clone();
    let answer = move |body: bytes::Bytes| async move {
        seen[0].fetch_add(1, SeqCst);
        seen[1].fetch_add(usize::from(!body.is_empty()), SeqCst);
        let head = Response::builder().status(status);
        let head = headers
            .iter()
            .fold(head, |head, &(name, value)| head.header(name, value));
        head.body(axum::body::Body::empty()).unwrap()
    };
    let server = TestServer::axum(Router::new().fallback(answer)).await;
    (server, move || {
        (counts[0].load(SeqCst), counts[1].load(SeqCst))
    })
}
