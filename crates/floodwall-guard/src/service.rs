//! The tower layer and its service.

use std::fmt;
use std::task::{Context, Poll};

use bytes::Bytes;
use floodwall_core::{Mechanism, Protocol};
use floodwall_http::{Head, ResponseBody};
use http::Response;
use http_body::Body;
use tower_layer::Layer;
use tower_service::Service;

use crate::Guard;
use crate::future::{Delivered, ResponseFuture};

floodwall_core::needs_protocol!(Guard);

impl Mechanism for Guard {
    type Layer<P> = GuardLayer<P>;

    fn layer_for<P>(&self, protocol: P) -> GuardLayer<P> {
        let guard = self.clone();
        GuardLayer { guard, protocol }
    }
}

/// Puts a [`Guard`] round HTTP and gRPC services. All of them share its policy and state.
#[derive(Clone, Debug)]
pub struct GuardLayer<P> {
    guard: Guard,
    protocol: P,
}

impl<S, P: Clone> Layer<S> for GuardLayer<P> {
    type Service = GuardService<S, P>;

    fn layer(&self, inner: S) -> Self::Service {
        GuardService {
            inner,
            guard: self.guard.clone(),
            protocol: self.protocol.clone(),
        }
    }
}

/// A service behind a [`Guard`].
///
/// `poll_ready` only forwards. A request that waits keeps the instance of `S` that was polled ready.
#[derive(Clone)]
pub struct GuardService<S, P> {
    inner: S,
    guard: Guard,
    protocol: P,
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
        let map_error = Protocol::<Req, Response<B>, S::Error>::map_error;
        (self.inner.poll_ready(cx)).map_err(|error| map_error(&self.protocol, error))
    }

    #[inline]
    fn call(&mut self, request: Req) -> Self::Future {
        let policy = self.guard.0.live.load();
        ResponseFuture::new(&policy, &mut self.inner, self.protocol.clone(), request)
    }
}

impl<S, P> fmt::Debug for GuardService<S, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GuardService")
            .field("guard", &self.guard)
            .finish_non_exhaustive()
    }
}
