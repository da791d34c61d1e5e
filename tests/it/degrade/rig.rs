//! An app whose answers the test chooses, behind a gate that refuses when told to.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use floodwall::core::{Call, Decision, Gate, GateLayer, ManualClock, Permit, Reason, Rejection};
use floodwall::degrade::{DEGRADED_HEADER, Degrade, DegradeConfig, Reads, Tier};
use floodwall::http::{Attrs, ForHttp, Head, Server};
use floodwall_tests::text;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::{HeaderMap, StatusCode};
use tower::ServiceExt;

pub(super) const SECOND: Duration = Duration::from_secs(1);

type Handler = Arc<dyn Fn(Request) -> BoxFuture<'static, Response> + Send + Sync>;
pub(super) type Headers<'a> = &'a [(&'a str, &'a str)];

pub(super) struct Rig {
    pub(super) degrade: Degrade,
    pub(super) clock: ManualClock,
    pub(super) app: Router,
    handler: Arc<Mutex<Handler>>,
    gate: Refuser,
}

/// A whole response.
#[derive(Debug)]
pub(super) struct Answer {
    pub(super) status: u16,
    pub(super) headers: HeaderMap,
    pub(super) body: String,
}

#[derive(Clone, Default)]
pub(super) struct Refuser(Arc<Mutex<Option<Reason>>>);

impl Rig {
    pub(super) fn new(tier: Tier) -> Self {
        Self::with(DegradeConfig::new().tier(tier))
    }

    pub(super) fn with(config: DegradeConfig) -> Self {
        Self::on(ManualClock::new(), config)
    }

    pub(super) fn on(clock: ManualClock, config: DegradeConfig) -> Self {
        let degrade = config.build_with_clock(&clock).unwrap();
        let live: Handler = Arc::new(|_| async { "live".into_response() }.boxed());
        let handler = Arc::new(Mutex::new(live));
        let (current, gate) = (handler.clone(), Refuser::default());
        let app = Router::new()
            .fallback(move |request: Request| current.lock().unwrap().clone()(request))
            .layer(GateLayer::new(gate.clone(), Server::new()))
            .layer(degrade.for_server());
        Self {
            degrade,
            clock,
            app,
            handler,
            gate,
        }
    }

    pub(super) fn handle<F>(&self, handler: impl Fn(Request) -> F + Send + Sync + 'static)
    where
        F: Future<Output: IntoResponse> + Send + 'static,
    {
        *self.handler.lock().unwrap() =
            Arc::new(move |request| handler(request).map(IntoResponse::into_response).boxed());
    }

    pub(super) fn answer(&self, status: u16, headers: Headers<'_>, body: &str) {
        let pairs =
            (headers.iter()).map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let headers: HeaderMap = pairs.collect();
        let answer = (
            StatusCode::from_u16(status).unwrap(),
            headers,
            body.to_owned(),
        );
        self.handle(move |_| std::future::ready(answer.clone()));
    }

    /// Answers the next request with this body.
    pub(super) fn stream(&self, body: Body) {
        let body = Mutex::new(Some(body));
        self.handle(move |_| std::future::ready(body.lock().unwrap().take().unwrap()));
    }

    pub(super) fn fail(&self) {
        self.answer(500, &[], "down");
    }

    pub(super) fn hang(&self) {
        self.handle(|_| std::future::pending::<()>());
    }

    pub(super) fn refuse(&self, reason: impl Into<Option<Reason>>) {
        self.gate.refuse(reason);
    }

    pub(super) async fn head_of(&self, request: Request) -> Response {
        self.app.clone().oneshot(request).await.unwrap()
    }

    pub(super) async fn send(&self, request: Request) -> Answer {
        let response = self.head_of(request).await;
        Answer {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            body: text(response).await,
        }
    }

    pub(super) async fn get(&self, uri: &str, headers: Headers<'_>) -> Answer {
        self.send(request("GET", uri, headers, "")).await
    }

    pub(super) async fn post(&self, uri: &str, headers: Headers<'_>, body: &str) -> Answer {
        self.send(request("POST", uri, headers, body)).await
    }

    /// The answer to a GET during which the clock moves on.
    pub(super) async fn get_during(&self, uri: &str, time: Duration) -> Answer {
        let mut answer = Box::pin(self.get(uri, &[]));
        assert!((&mut answer).now_or_never().is_none());
        self.clock.advance(time);
        answer.await
    }
}

impl Answer {
    /// Where it came from.
    pub(super) fn source(&self) -> &str {
        (self.headers.get(DEGRADED_HEADER)).map_or("app", |source| source.to_str().unwrap())
    }
}

impl Refuser {
    pub(super) fn refuse(&self, reason: impl Into<Option<Reason>>) {
        *self.0.lock().unwrap() = reason.into();
    }
}

impl Gate<Head> for Refuser {
    fn admit(&self, _: &mut Head, _: Call) -> Decision {
        match *self.0.lock().unwrap() {
            Some(reason) => Decision::Reject(Rejection::new(reason)),
            None => Decision::Admit(Permit::empty()),
        }
    }
}

pub(super) fn cached() -> Tier {
    Tier::new("reviews", 3).reads([Reads::Cache])
}

/// A request. A header named `attr:NAME` goes into its attrs instead.
pub(super) fn request(method: &str, uri: &str, headers: Headers<'_>, body: &str) -> Request {
    let mut request = Request::builder().method(method).uri(uri);
    let mut attrs = Attrs::new();
    for &(name, value) in headers {
        match name.strip_prefix("attr:") {
            Some(name) => attrs.insert(name.to_owned(), value),
            None => request = request.header(name, value),
        }
    }
    request
        .extension(attrs)
        .body(body.to_owned().into())
        .unwrap()
}

/// Waits for what another thread is doing.
pub(super) async fn eventually(mut holds: impl FnMut() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::time::timeout(60 * SECOND, wait)
        .await
        .expect("it never happened");
}
