//! The tower middleware.
//!
//! A request passes three stages, each of which delivers through the protocol: the limits, in this
//! module's own future; its tier, in floodwall-degrade's; and breakers with admission, as one gate.

mod flat;
mod future;
mod inside;
mod rendered;

use std::fmt;
use std::task::{Context, Poll};

use bytes::Bytes;
use floodwall_core::Protocol;
use floodwall_http::{Head, ResponseBody};
use http::Response;
use http_body::Body;
use tower_layer::Layer;
use tower_service::Service;

use self::flat::{Delivered, Flat};
pub use self::future::ResponseFuture;
use self::inside::Inside;
use self::rendered::Rendered;
use crate::Guard;

/// Puts a [`Guard`] round HTTP and gRPC services. All of them share its policy and state.
#[derive(Clone, Debug)]
pub struct GuardLayer<P> {
    guard: Guard,
    protocol: P,
}

impl<P> GuardLayer<P> {
    pub(crate) fn new(guard: Guard, protocol: P) -> Self {
        Self { guard, protocol }
    }
}

impl<S, P: Clone> Layer<S> for GuardLayer<P> {
    type Service = GuardService<S, P>;

    fn layer(&self, inner: S) -> Self::Service {
        let renderer = self.guard.0.resources.hooks.renderer.clone();
        GuardService {
            guard: self.guard.clone(),
            inside: Inside::new(inner, Rendered::new(self.protocol.clone(), renderer)),
        }
    }
}

/// A service behind a [`Guard`].
///
/// `poll_ready` only forwards. A request that waits keeps the instance of `S` that was polled ready.
#[derive(Clone)]
pub struct GuardService<S, P> {
    guard: Guard,
    inside: Inside<S, P>,
}

impl<S, P, Req, B, E> Service<Req> for GuardService<S, P>
where
    S: Service<Req, Response = Response<B>> + Clone,
    B: Body<Data = Bytes>,
    P: Protocol<Req, Response<B>, S::Error, View = Head, Response = Delivered<B>, Error = E>,
    P: Protocol<
            Req,
            Delivered<B>,
            E,
            View = Head,
            Response = Delivered<ResponseBody<B>>,
            Error = E,
        >,
{
    type Response = Delivered<B>;
    type Error = E;
    type Future = ResponseFuture<S::Future, S, P, Req, B, E>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), E>> {
        self.inside.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Req) -> Self::Future {
        ResponseFuture::new(&mut self.inside, self.guard.0.rules.load(), request)
    }
}

impl<S, P> fmt::Debug for GuardService<S, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GuardService")
            .field("guard", &self.guard)
            .finish_non_exhaustive()
    }
}
