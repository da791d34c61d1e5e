use std::task::{Context, Poll};

use bytes::Bytes;
use floodwall_core::Protocol;
use floodwall_http::__private::Unserved;
use floodwall_http::{Head, ResponseBody};
use http::Response;
use http_body::Body;
use tower_layer::Layer;
use tower_service::Service;

use super::ResponseFuture;
use crate::{Degrade, TierHandle};

/// Puts a [`Degrade`] round HTTP and gRPC services. All of them share its state.
#[derive(Clone, Debug)]
pub struct DegradeLayer<P> {
    degrade: Degrade,
    protocol: P,
}

impl<P> DegradeLayer<P> {
    pub(crate) fn new(degrade: Degrade, protocol: P) -> Self {
        Self { degrade, protocol }
    }
}

impl<S, P: Clone> Layer<S> for DegradeLayer<P> {
    type Service = DegradeService<S, P>;

    fn layer(&self, inner: S) -> Self::Service {
        DegradeService {
            inner,
            degrade: self.degrade.clone(),
            protocol: self.protocol.clone(),
        }
    }
}

/// A service whose refusals and failures a [`Degrade`] replaces.
#[derive(Clone, Debug)]
pub struct DegradeService<S, P> {
    inner: S,
    degrade: Degrade,
    protocol: P,
}

impl<S, P> DegradeService<S, P> {
    /// The wrapped service.
    pub fn get_ref(&self) -> &S {
        &self.inner
    }

    /// Gives back the wrapped service.
    pub fn into_inner(self) -> S {
        self.inner
    }
}

impl<S, P, Req, B> Service<Req> for DegradeService<S, P>
where
    S: Service<Req, Response = Response<B>> + Clone,
    P: Protocol<Req, Response<B>, S::Error, View = Head, Response = Response<ResponseBody<B>>>,
    B: Body<Data = Bytes>,
{
    type Response = P::Response;
    type Error = P::Error;
    type Future = ResponseFuture<S::Future, S, P, Req, Result<P::Response, P::Error>>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), P::Error>> {
        let ready = self.inner.poll_ready(cx);
        ready.map_err(|error| self.protocol.map_error(error))
    }

    #[inline]
    fn call(&mut self, request: Req) -> Self::Future {
        ResponseFuture::in_any_tier(
            &self.degrade,
            &mut self.inner,
            self.protocol.clone(),
            request,
        )
    }
}

impl TierHandle {
    /// Serves `request` in this tier, as [`DegradeService`] does once it has found the tier. The
    /// tier's `when` and `unless` are not asked.
    ///
    /// `service` must have been polled ready. If the request's body has to be read first, the future
    /// takes that instance and leaves a clone in its place. A write is deferred only if the first
    /// gate in `service` refuses it: what lies behind that gate is the app.
    #[inline]
    #[expect(clippy::type_complexity, reason = "callers need to name this type")]
    #[doc(hidden)]
    pub fn serve<S, P, Req, B>(
        self,
        service: &mut S,
        protocol: P,
        request: Req,
    ) -> ResponseFuture<S::Future, S, P, Req, Result<P::Response, P::Error>>
    where
        S: Service<Req, Response = Response<B>> + Clone,
        P: Protocol<Req, Response<B>, S::Error, View = Head>,
    {
        ResponseFuture::in_tier(self, Unserved::UntilNextGate, service, protocol, request)
    }
}
