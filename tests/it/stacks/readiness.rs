//! Only the instance of a service that was polled ready may be called, also after a wait.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::Body;
use floodwall::prelude::*;
use floodwall_tests::{Probe, ask, channel, text};
use futures_util::future::join_all;
use http::{Request, Response};
use tower::{Layer, Service, ServiceBuilder, ServiceExt};

use super::five::Five;

const CALLS: u64 = 100;

/// Like a tower `Buffer`, it panics unless this very instance was polled ready.
#[derive(Default)]
struct Strict {
    ready: bool,
}

impl Clone for Strict {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Service<Request<Body>> for Strict {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Response<Body>, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.ready = true;
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Request<Body>) -> Self::Future {
        assert!(
            std::mem::take(&mut self.ready),
            "called without being polled ready"
        );
        Box::pin(async {
            tokio::task::yield_now().await;
            Ok(Response::new("ok".into()))
        })
    }
}

/// Mechanisms that make all but the first of many calls wait.
fn narrow() -> Five {
    let (five, long) = (Five::new(), Duration::from_secs(600));
    let rate = RateLimitConfig::new(Rate::per_second(1000))
        .burst(1)
        .max_wait(long);
    five.rate.reconfigure(rate).unwrap();
    five.concurrency
        .reconfigure(ConcurrencyLimitConfig::new(1).max_wait(long))
        .unwrap();
    five.admission
        .reconfigure(AdmissionConfig::default().limit(1).max_wait(long))
        .unwrap();
    five
}

/// Runs `calls` while time creeps on.
async fn run<T>(five: &Five, calls: impl Future<Output = T>) -> T {
    let time = async {
        for _ in 0..CALLS {
            tokio::task::yield_now().await;
            five.clock.advance(Duration::from_millis(1));
        }
    };
    tokio::join!(calls, time).0
}

async fn all_are_answered<S, B>(five: &Five, layer: impl Layer<Strict, Service = S>)
where
    S: Service<Request<Body>, Response = Response<B>, Error = Infallible> + Clone,
    B: http_body::Body<Error: std::fmt::Debug>,
{
    let service = layer.layer(Strict::default());
    let calls = (0..CALLS).map(async |_| {
        let chunks = futures_util::stream::iter([Ok::<_, Infallible>(r#"{"id": 1}"#)]);
        let request = Request::post("/reviews")
            .body(Body::from_stream(chunks))
            .unwrap();
        text(service.clone().oneshot(request).await.unwrap()).await
    });
    assert_eq!(run(five, join_all(calls)).await, ["ok"; CALLS as usize]);
}

#[tokio::test]
async fn every_layer_calls_the_instance_that_was_ready() {
    let five = narrow();
    all_are_answered(&five, five.rate.for_server()).await;
    assert_eq!(five.rate.stats().delayed, CALLS - 1);
    all_are_answered(&five, five.rate.per(json("/id")).for_server()).await;
    all_are_answered(&five, five.concurrency.for_server()).await;
    assert_eq!(five.concurrency.stats().delayed, CALLS - 1);
    all_are_answered(&five, five.admission.for_server()).await;
    assert_eq!(five.admission.stats().delayed, CALLS - 1);
    all_are_answered(&five, five.breaker.for_server()).await;

    let search = Tier::new("search", 2)
        .read_when(method().is("POST"))
        .reads([Reads::Cache]);
    five.degrade
        .reconfigure(DegradeConfig::new().tier(search))
        .unwrap();
    all_are_answered(&five, five.degrade.for_server()).await;
}

#[tokio::test]
async fn waiting_calls_go_through_a_real_channel() {
    let (five, probe) = (narrow(), Probe::default());
    let server = probe.serve().await;
    let channel = ServiceBuilder::new()
        .layer(five.degrade.for_grpc_client())
        .layer(five.rate.for_grpc_client())
        .layer(five.concurrency.for_grpc_client())
        .layer(five.admission.for_grpc_client())
        .layer(five.breaker.for_grpc_client())
        .service(channel(&server));

    let calls = (0..CALLS).map(async |_| ask(channel.clone(), "ok").await.unwrap());
    run(&five, join_all(calls)).await;
    assert_eq!(probe.calls() as u64, CALLS);
    assert!(five.rate.stats().delayed > 0 && five.concurrency.stats().delayed > 0);
}
