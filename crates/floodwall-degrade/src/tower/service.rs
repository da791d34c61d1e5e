use std::task::{Context, Poll};

use bytes::Bytes;
use floodwall_core::{Mechanism, Protocol};
use floodwall_http::{Head, ResponseBody};
use http::Response;
use http_body::Body;
use tower_layer::Layer;
use tower_service::Service;

use super::ResponseFuture;
use crate::Degrade;

floodwall_core::needs_protocol!(Degrade);

impl Mechanism for Degrade {
    type Layer<P> = DegradeLayer<P>;

    fn layer_for<P>(&self, protocol: P) -> DegradeLayer<P> {
        DegradeLayer::new(self.clone(), protocol)
    }
}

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
        ResponseFuture::new(
            &self.degrade,
            &mut self.inner,
            self.protocol.clone(),
            request,
        )
    }
}
