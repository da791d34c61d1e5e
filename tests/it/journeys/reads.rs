//! An app that answers when the test says so, behind each kind of layer that can coalesce.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use floodwall::core::ManualClock;
use floodwall::prelude::*;
use futures_util::FutureExt;
use http::StatusCode;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tower::util::BoxCloneService;
use tower::{Layer, ServiceExt, service_fn};

pub(super) const SECOND: Duration = Duration::from_secs(1);

type Calls = Arc<Mutex<VecDeque<oneshot::Sender<Response>>>>;
pub(super) type Read = JoinHandle<Response>;

pub(super) struct Reads {
    pub(super) guard: Guard,
    pub(super) clock: ManualClock,
    service: BoxCloneService<Request, Response, Infallible>,
    calls: Calls,
}

impl Reads {
    /// `Guard` and `Degrade`, on a server and on a client, with a tier that has these settings too.
    pub(super) fn on_every_layer(settings: &str) -> [Self; 4] {
        [0, 1, 2, 3].map(|layer| Self::new(layer, settings))
    }

    /// A server's `Guard`. The rules start inside the tier's table.
    pub(super) fn guarded(rules: &str) -> Self {
        Self::new(0, rules)
    }

    fn new(layer: u8, rules: &str) -> Self {
        let (clock, calls) = (ManualClock::new(), Calls::default());
        let guard = Guard::builder()
            .clock(&clock)
            .load_toml(&policy(rules))
            .unwrap();
        let waiting = calls.clone();
        let app = service_fn(move |_: Request| {
            let (reply, answer) = oneshot::channel();
            waiting.lock().unwrap().push_back(reply);
            async { Ok::<_, Infallible>(answer.await.unwrap()) }
        });
        macro_rules! boxed {
            ($layer:expr) => {{
                let service = $layer.layer(app);
                BoxCloneService::new(service_fn(move |request: Request| {
                    service.clone().oneshot(request).map(|answer| {
                        let refusal = StatusCode::SERVICE_UNAVAILABLE.into_response();
                        Ok(answer.map_or(refusal, |answer| answer.map(Body::new)))
                    })
                }))
            }};
        }
        let service = match layer {
            0 => boxed!(guard.for_server()),
            1 => boxed!(guard.for_http_client()),
            2 => boxed!(guard.degrade().for_server()),
            _ => boxed!(guard.degrade().for_http_client()),
        };
        Self {
            guard,
            clock,
            service,
            calls,
        }
    }

    /// Starts `count` requests, and lets them go as far as they can.
    pub(super) async fn start(&self, count: usize, request: impl Fn() -> Request) -> Vec<Read> {
        let start = |_| {
            let answer = self.service.clone().oneshot(request());
            tokio::spawn(async { answer.await.unwrap() })
        };
        let reads = (0..count).map(start).collect();
        settle().await;
        reads
    }

    /// How many calls the app is working on.
    pub(super) fn calls(&self) -> usize {
        let mut calls = self.calls.lock().unwrap();
        calls.retain(|call| !call.is_closed());
        calls.len()
    }

    /// Has the app answer its oldest call.
    pub(super) async fn answer(&self, answer: impl IntoResponse) {
        assert!(self.calls() > 0, "the app has no call to answer");
        let call = self.calls.lock().unwrap().pop_front().unwrap();
        call.send(answer.into_response()).unwrap();
        settle().await;
    }

    pub(super) async fn advance(&self, time: Duration) {
        self.clock.advance(time);
        settle().await;
    }
}

pub(super) fn policy(rules: &str) -> String {
    format!("version = 1\n[tier.a]\nlevel = 3\ncoalesce = true\n{rules}")
}

/// On tokio's paused clock, this returns once no task can go on.
pub(super) async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

pub(super) fn page() -> Request {
    page_with(&[])
}

pub(super) fn page_with(headers: &[(&str, &str)]) -> Request {
    let add = |request: http::request::Builder, line: &(&str, &str)| request.header(line.0, line.1);
    let request = headers.iter().fold(http::Request::get("/page"), add);
    request.body(Body::empty()).unwrap()
}

/// The bodies of reads that have all been answered.
pub(super) async fn texts(reads: Vec<Read>) -> Vec<String> {
    let mut texts = Vec::new();
    for read in reads {
        assert!(read.is_finished(), "a read is still waiting");
        texts.push(floodwall_tests::text(read.await.unwrap()).await);
    }
    texts
}
