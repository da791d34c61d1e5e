use std::task::{Context, Poll};

use tower_service::Service;

use super::{Protocol, ResponseFuture};
use crate::Gate;

/// A service behind a [`Gate`].
///
/// `poll_ready` only forwards, so an idle clone holds nothing of the gate's. A request that waits
/// keeps the instance of `S` that was polled ready, and so any capacity which that has reserved.
#[derive(Clone, Debug)]
pub struct Gated<S, G, P> {
    inner: S,
    gate: G,
    protocol: P,
}

impl<S, G, P> Gated<S, G, P> {
    /// Puts `gate` in front of `inner`.
    pub fn new(inner: S, gate: G, protocol: P) -> Self {
        Self {
            inner,
            gate,
            protocol,
        }
    }

    /// The wrapped service.
    pub fn get_ref(&self) -> &S {
        &self.inner
    }

    /// Gives back the wrapped service.
    pub fn into_inner(self) -> S {
        self.inner
    }
}

impl<S, G, P, Req> Service<Req> for Gated<S, G, P>
where
    S: Service<Req> + Clone,
    G: Gate<P::View> + Clone,
    P: Protocol<Req, S::Response, S::Error>,
{
    type Response = P::Response;
    type Error = P::Error;
    type Future = ResponseFuture<S::Future, S, G, P, Req>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), P::Error>> {
        let ready = self.inner.poll_ready(cx);
        ready.map_err(|error| self.protocol.map_error(error))
    }

    #[inline]
    fn call(&mut self, request: Req) -> Self::Future {
        ResponseFuture::new(&mut self.inner, &self.gate, self.protocol.clone(), request)
    }
}
