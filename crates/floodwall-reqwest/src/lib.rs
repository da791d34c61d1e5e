//! floodwall's layers for reqwest.
//!
//! [`ForReqwest`] gives every mechanism a [`ReqwestLayer`], which works in two ways:
//!
//! - as reqwest-middleware, so that `client.get(url).send()` keeps working:
//!   `ClientBuilder::new(client).with(breaker.for_reqwest()).build()`;
//! - as a tower layer round `reqwest::Client`, which is then called with a `reqwest::Request`.
//!
//! Either way [`Rejection::find`](floodwall_core::Rejection::find) finds a refusal in the error.
//!
//! ```
//! use floodwall_breaker::{Breaker, Force};
//! use floodwall_core::{Reason, Rejection};
//! use floodwall_reqwest::ForReqwest;
//! use reqwest_middleware::ClientBuilder;
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let breaker = Breaker::default();
//! let client = ClientBuilder::new(reqwest::Client::new())
//!     .with(breaker.for_reqwest())
//!     .build();
//!
//! // While the circuit is open, calls fail at once and nothing is sent.
//! breaker.force(Force::Open, None);
//! let error = client.get("http://127.0.0.1:8080/").send().await.unwrap_err();
//! assert_eq!(Rejection::find(&error).unwrap().reason(), Reason::CircuitOpen);
//! # }
//! ```
//!
//! The layer converts each request and response to the `http` crate's types and back, which
//! allocates and parses the URL again. In return, every selector and mechanism works unchanged.

mod as_http;
mod converted;
mod middleware;
mod service;

use floodwall_core::Mechanism;
use floodwall_http::HttpClient;
use tower_layer::Layer;

pub use self::as_http::{AsHttp, AsHttpFuture};
pub use self::middleware::{Handoff, HandoffFuture};
pub use self::service::{ReqwestService, ResponseFuture};

/// Adds [`for_reqwest`](Self::for_reqwest) to every mechanism.
pub trait ForReqwest: Mechanism {
    /// A tower layer and a middleware for reqwest. A refusal is an error, in which
    /// [`Rejection::find`](floodwall_core::Rejection::find) finds it.
    fn for_reqwest(&self) -> ReqwestLayer<Self::Layer<HttpClient>> {
        ReqwestLayer::new(self.layer_for(HttpClient::new()))
    }
}

impl<M: Mechanism> ForReqwest for M {}

/// Makes a layer for `http` clients fit reqwest.
#[derive(Clone, Debug)]
pub struct ReqwestLayer<L> {
    http_layer: L,
}

impl<L> ReqwestLayer<L> {
    /// Adapts `http_layer`: one made with [`HttpClient`], or a stack whose outermost layer is.
    ///
    /// As middleware it is applied anew for each request, so a layer that keeps its state in the
    /// service it makes, as tower's `ConcurrencyLimitLayer` does, limits nothing.
    pub fn new(http_layer: L) -> Self {
        Self { http_layer }
    }
}

impl<S, L: Layer<AsHttp<S>>> Layer<S> for ReqwestLayer<L> {
    type Service = ReqwestService<L::Service>;

    fn layer(&self, client: S) -> Self::Service {
        ReqwestService::new(self.http_layer.layer(AsHttp::new(client)))
    }
}
