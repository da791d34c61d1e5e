//! A guarded app on a manual clock, which tests poll by hand.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::body::Body;
use axum::extract::ConnectInfo;
use floodwall::core::{ManualClock, Rank, Rejection};
use floodwall::guard::{Guard, GuardBuilder};
use floodwall::http::Attrs;
use floodwall::prelude::*;
use futures_util::FutureExt;
use http::{Request, Response};
use http_body_util::BodyExt;
use tokio::sync::oneshot;
use tokio::task::unconstrained;
use tokio_test::task::{self, Spawn};
use tower::{Layer, ServiceExt, service_fn};

pub(super) const SECOND: Duration = Duration::from_secs(1);

/// The app answers with the status in `x-status`, and with the request's body or else `live`.
pub(super) struct Rig {
    pub(super) guard: Guard,
    pub(super) time: ManualClock,
    served: Arc<AtomicUsize>,
}

pub(super) type Call = Spawn<Pin<Box<dyn Future<Output = Response<Body>> + Send>>>;

/// A request that the app does not answer until it is told to.
pub(super) struct Held {
    pub(super) call: Call,
    release: oneshot::Sender<()>,
}

#[derive(Clone)]
struct Release(futures_util::future::Shared<oneshot::Receiver<()>>);

impl Rig {
    /// A rig for `rules`, which get their `version` line here.
    pub(super) fn new(rules: &str) -> Self {
        Self::build(|builder| builder.load_toml(&policy(rules)).unwrap())
    }

    pub(super) fn build(load: impl FnOnce(GuardBuilder) -> Guard) -> Self {
        let time = ManualClock::new();
        let guard = load(Guard::builder().clock(&time));
        Self {
            guard,
            time,
            served: Arc::default(),
        }
    }

    pub(super) fn apply(&self, rules: &str) {
        self.guard.apply_toml(&policy(rules)).unwrap();
    }

    /// How many requests have reached the app.
    pub(super) fn served(&self) -> usize {
        self.served.load(Ordering::Relaxed)
    }

    pub(super) fn start(&self, request: Ask) -> Call {
        let served = self.served.clone();
        let app = service_fn(move |request| {
            served.fetch_add(1, Ordering::Relaxed);
            answer(request)
        });
        let response = self.guard.for_server().layer(app).oneshot(request.0);
        task::spawn(Box::pin(unconstrained(async {
            response.await.unwrap().map(Body::new)
        })))
    }

    /// Starts a request that stays in the app, or in a queue before it.
    pub(super) fn hold(&self, mut request: Ask) -> Held {
        let (release, released) = oneshot::channel();
        request
            .0
            .extensions_mut()
            .insert(Release(released.shared()));
        let mut call = self.start(request);
        assert!(settle(&mut call).is_none(), "it was answered at once");
        Held { call, release }
    }

    /// The answer to a request that does not wait.
    pub(super) fn send(&self, request: Ask) -> Response<String> {
        settle(&mut self.start(request)).expect("the request is waiting")
    }

    pub(super) fn status(&self, request: Ask) -> u16 {
        self.send(request).status().as_u16()
    }

    /// How many of `tries` such requests are answered with 200.
    pub(super) fn passes(&self, tries: usize, request: impl Fn() -> Ask) -> usize {
        (0..tries).filter(|_| self.status(request()) == 200).count()
    }

    /// The rule that refuses this request, if one does.
    pub(super) fn refused_by(&self, request: Ask) -> Option<String> {
        let response = self.send(request);
        Some(response.extensions().get::<Rejection>()?.rule()?.to_owned())
    }
}

impl Held {
    /// Lets the app answer, and gives the status.
    pub(super) fn finish(mut self) -> u16 {
        drop(self.release);
        settle(&mut self.call)
            .expect("the request is waiting")
            .status()
            .as_u16()
    }
}

/// Polls `call` for as long as it makes progress, and reads the answer if there is one.
pub(super) fn settle(call: &mut Call) -> Option<Response<String>> {
    loop {
        if let std::task::Poll::Ready(response) = call.poll() {
            let (head, body) = response.into_parts();
            let body = body.collect().now_or_never().unwrap().unwrap().to_bytes();
            return Some(Response::from_parts(
                head,
                String::from_utf8(body.into()).unwrap(),
            ));
        }
        if !call.is_woken() {
            return None;
        }
    }
}

pub(super) fn policy(rules: &str) -> String {
    format!("version = 1\n{rules}")
}

async fn answer(request: Request<Body>) -> Result<Response<Body>, Infallible> {
    let (head, body) = request.into_parts();
    if let Some(Release(released)) = head.extensions.get().cloned() {
        let _ = released.await;
    }
    let status = head
        .headers
        .get("x-status")
        .map_or("200", |status| status.to_str().unwrap());
    let body = body.collect().await.unwrap().to_bytes();
    let body = if body.is_empty() { "live".into() } else { body };
    let response = Response::builder()
        .status(status)
        .extension(Rank::current());
    Ok(response.body(body.into()).unwrap())
}

/// A request, built in one line.
pub(super) struct Ask(pub(super) Request<Body>);

pub(super) fn get(uri: &str) -> Ask {
    Ask(floodwall_tests::get(uri))
}

pub(super) fn post(uri: &str, body: impl Into<Body>) -> Ask {
    Ask(Request::post(uri).body(body.into()).unwrap())
}

impl Ask {
    pub(super) fn header(mut self, name: &'static str, value: &str) -> Self {
        self.0.headers_mut().append(name, value.parse().unwrap());
        self
    }

    pub(super) fn attr(mut self, name: &'static str, value: &str) -> Self {
        let attrs = self.0.extensions_mut().get_or_insert_default::<Attrs>();
        attrs.insert(name, value.to_owned());
        self
    }

    pub(super) fn peer(mut self, address: &str) -> Self {
        let address = SocketAddr::new(address.parse().unwrap(), 4000);
        self.0.extensions_mut().insert(ConnectInfo(address));
        self
    }

    /// Makes the app answer with `status`.
    pub(super) fn answered(self, status: u16) -> Self {
        self.header("x-status", &status.to_string())
    }
}
