use std::time::Duration;

use floodwall_core::{Call, Outcome, Permit, Protocol, Rejection};
use floodwall_http::ResponseBody;
use http::Response;

/// An answer that has been through the protocol.
pub(super) type Delivered<B> = Response<ResponseBody<B>>;

/// The protocol `P` for the outer stages, whose answers it has delivered once already. It wraps no
/// second body round the first, since every copy of the response would carry both.
#[derive(Clone)]
pub(super) struct Flat<P>(pub(super) P);

impl<P, Req, B, E> Protocol<Req, Delivered<B>, E> for Flat<P>
where
    P: Protocol<Req, Delivered<B>, E, Response = Delivered<ResponseBody<B>>, Error = E>,
{
    type View = P::View;
    type Response = Delivered<B>;
    type Error = E;

    #[inline]
    fn view(request: &mut Req) -> &mut P::View {
        P::view(request)
    }

    #[inline]
    fn begin(&mut self, request: &mut Req) -> Call {
        self.0.begin(request)
    }

    fn waited(&self, request: &mut Req, waited: Duration) {
        self.0.waited(request, waited);
    }

    #[inline]
    fn classify(&self, response: Option<&Delivered<B>>) -> Option<Outcome> {
        self.0.classify(response)
    }

    fn discard(&self, request: Req) {
        self.0.discard(request);
    }

    fn map_error(&self, error: E) -> E {
        error
    }

    fn rejection_in(error: &E) -> Option<&Rejection> {
        P::rejection_in(error)
    }

    fn reject(&self, rejection: Rejection) -> Result<Delivered<B>, E> {
        Ok(self.0.reject(rejection)?.map(ResponseBody::flatten))
    }

    #[inline]
    fn complete(&self, result: Result<Delivered<B>, E>, permit: Permit) -> Result<Delivered<B>, E> {
        let is_answer =
            |response: &Delivered<B>| response.extensions().get::<Rejection>().is_none();
        if permit.is_blank()
            || permit.is_empty() && permit.quota().is_none() && result.as_ref().is_ok_and(is_answer)
        {
            permit.finish(Outcome::Success);
            return result;
        }
        Ok(self.0.complete(result, permit)?.map(ResponseBody::flatten))
    }
}
