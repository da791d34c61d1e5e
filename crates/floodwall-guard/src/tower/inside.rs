//! What a request's tier wraps: the breakers, admission and the app.

use std::sync::Arc;
use std::task::{Context, Poll};

use floodwall_core::{Call, Decision, Gate, Gated, Protocol};
use floodwall_http::Head;
use tower_service::Service;

use super::Rendered;
use crate::rules::Rules;

const LOST: &str = "the service panicked in an earlier call";

/// The rules that one request is judged by. Until it is cloned it leaves their count alone, which
/// all threads would contend for.
pub(super) struct Lease(pub(super) arc_swap::Guard<Arc<Rules>>);

impl Clone for Lease {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0).into())
    }
}

impl Gate<Head> for Lease {
    #[inline]
    fn admit(&self, head: &mut Head, call: Call) -> Decision {
        self.0.admit(head, call)
    }
}

pub(super) type InsideFuture<F, S, P, Req> =
    floodwall_core::ResponseFuture<F, S, Lease, Rendered<P>, Req>;

#[derive(Clone)]
pub(super) struct Inside<S, P> {
    /// It is lent to each request's gate, since cloning a service can allocate.
    service: Option<S>,
    pub(super) protocol: Rendered<P>,
    /// The rules of the request that is on its way here.
    pub(super) rules: Option<Lease>,
}

impl<S, P> Inside<S, P> {
    pub(super) fn new(service: S, protocol: Rendered<P>) -> Self {
        Self {
            service: Some(service),
            protocol,
            rules: None,
        }
    }

    pub(super) fn app(&mut self) -> &mut S {
        self.service.as_mut().expect(LOST)
    }
}

impl<S, P, Req> Service<Req> for Inside<S, P>
where
    S: Service<Req> + Clone,
    P: Protocol<Req, S::Response, S::Error, View = Head>,
{
    type Response = P::Response;
    type Error = P::Error;
    type Future = InsideFuture<S::Future, S, P, Req>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), P::Error>> {
        let ready = self.app().poll_ready(cx);
        ready.map_err(|error| self.protocol.map_error(error))
    }

    #[inline]
    fn call(&mut self, request: Req) -> Self::Future {
        let rules = self.rules.take().expect("each request brings its rules");
        let mut gated = Gated::new(
            self.service.take().expect(LOST),
            rules,
            self.protocol.clone(),
        );
        let future = gated.call(request);
        self.service = Some(gated.into_inner());
        future
    }
}
