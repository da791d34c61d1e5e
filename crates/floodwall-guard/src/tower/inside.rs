//! What a request's tier wraps: the breakers, admission and the app.

use std::sync::Arc;
use std::task::{Context, Poll};

use floodwall_core::{Call, Decision, Gate, Protocol};
use floodwall_http::Head;
use tower_service::Service;

use super::Rendered;
use crate::state::LivePolicy;

/// The rules that one request is judged by. Until it is cloned it leaves their count alone, which
/// all threads would contend for.
pub(super) struct Lease(pub(super) arc_swap::Guard<Arc<LivePolicy>>);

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
    pub(super) app: S,
    pub(super) protocol: Rendered<P>,
    /// The rules of the request that is on its way here.
    pub(super) rules: Option<Lease>,
}

impl<S, P> Inside<S, P> {
    pub(super) fn new(app: S, protocol: Rendered<P>) -> Self {
        Self {
            app,
            protocol,
            rules: None,
        }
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
        let ready = self.app.poll_ready(cx);
        ready.map_err(|error| self.protocol.map_error(error))
    }

    #[inline]
    fn call(&mut self, request: Req) -> Self::Future {
        let rules = self.rules.take().expect("each request brings its rules");
        InsideFuture::new(&mut self.app, &rules, self.protocol.clone(), request)
    }
}
