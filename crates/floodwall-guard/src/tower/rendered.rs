use std::sync::Arc;
use std::time::Duration;

use floodwall_core::{Call, Outcome, Permit, Protocol, Rejection, Side};
use floodwall_http::Refusal;

use crate::state::Renderer;

/// The protocol `P`, with the guard's renderer for the refusals of every stage.
#[derive(Clone)]
pub(super) struct Rendered<P> {
    protocol: P,
    renderer: Option<Renderer>,
}

impl<P> Rendered<P> {
    pub(super) fn new(protocol: P, renderer: Option<Renderer>) -> Self {
        Self { protocol, renderer }
    }
}

impl<P: Protocol<Req, Res, E>, Req, Res, E> Protocol<Req, Res, E> for Rendered<P> {
    type View = P::View;
    type Response = P::Response;
    type Error = P::Error;

    #[inline]
    fn view(request: &mut Req) -> &mut P::View {
        P::view(request)
    }

    #[inline]
    fn begin(&mut self, request: &mut Req) -> Call {
        let call = self.protocol.begin(request);
        self.renderer.take_if(|_| call.side() == Side::Client);
        call
    }

    fn waited(&self, request: &mut Req, waited: Duration) {
        self.protocol.waited(request, waited);
    }

    #[inline]
    fn classify(&self, response: Option<&Res>) -> Option<Outcome> {
        self.protocol.classify(response)
    }

    fn discard(&self, request: Req) {
        self.protocol.discard(request);
    }

    fn map_error(&self, error: E) -> P::Error {
        self.protocol.map_error(error)
    }

    fn rejection_in(error: &P::Error) -> Option<&Rejection> {
        P::rejection_in(error)
    }

    fn reject(&self, mut rejection: Rejection) -> Result<P::Response, P::Error> {
        if let (Some(render), None) = (&self.renderer, rejection.attachment::<Refusal>()) {
            let refusal = Arc::new(render(&rejection));
            rejection = rejection.with_attachment(refusal);
        }
        self.protocol.reject(rejection)
    }

    #[inline]
    fn complete(&self, result: Result<Res, E>, permit: Permit) -> Result<P::Response, P::Error> {
        self.protocol.complete(result, permit)
    }
}
