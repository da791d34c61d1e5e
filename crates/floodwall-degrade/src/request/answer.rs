//! What the service's answer means for the tier, the cache and the reads that follow.

use std::task::{Context, Poll};

use bytes::Bytes;
use floodwall_core::{Code, Outcome, Rejection};
#[cfg(feature = "deferred")]
use floodwall_http::__private::Unserved;
use floodwall_http::__private::{Fault, code_of};
use floodwall_http::{ResponseBody, Substituted};
use http::Response;
use http_body::Body;

use super::TierRequest;
use crate::role::Role;
use crate::{Cause, DEGRADED_HEADER};

impl TierRequest {
    /// Whether `response` is good and the cache has no use for it, so that
    /// [`served`](Self::served) can stand in for [`answered`](Self::answered).
    #[inline]
    pub fn passes<B>(&self, response: &Response<B>, classified: Option<Outcome>) -> bool {
        #[cfg(feature = "deferred")]
        if self.write.is_some() {
            return false;
        }
        self.lookup.is_none()
            && self.resource.is_none()
            && self.coalesced.is_none()
            && response.extensions().get::<Rejection>().is_none()
            && !self.has_failed(response, classified)
    }

    /// Takes note of the service's answer, and of what the user's classifier says of it. For an
    /// error, that is the refusal in it, if any. It starts on a substitute for one that will not do.
    pub fn answered<B: Body<Data = Bytes>>(
        &mut self,
        answer: Result<&mut Response<ResponseBody<B>>, Option<&Rejection>>,
        classified: Option<Outcome>,
    ) {
        let (refusal, response) = match answer {
            Ok(response) => (response.extensions().get().cloned(), Some(response)),
            Err(refusal) => (refusal.cloned(), None),
        };
        match (refusal, response) {
            (Some(refusal), response) => {
                self.is_unsettled = false;
                self.check_unserved(response.map(Response::extensions_mut));
                self.refused(&refusal);
            }
            (None, Some(response)) if self.has_failed(response, classified) => {
                let is_http = matches!(code(response), Code::Http(_));
                self.failure = is_http.then(|| response.status());
                self.degrade(Some(Cause::Error), None);
            }
            (None, Some(response)) => {
                (self.substitute, self.is_unsettled) = (None, false);
                self.served();
                #[cfg(feature = "deferred")]
                self.write.iter().for_each(|write| write.answered(response));
                self.update_cache(response, classified);
                match &mut self.coalesced {
                    Some(read) if classified == Some(Outcome::Overloaded) => read.failed(),
                    Some(read) => read.answered(code(response), response),
                    None => {}
                }
            }
            (None, None) => {
                let has_failed = matches!(classified, None | Some(Outcome::Failure));
                self.degrade(has_failed.then_some(Cause::Error), None);
            }
        }
    }

    /// Whether the service's answer must wait, for a substitute or to be [shared](Self::poll_share).
    pub fn holds_answer(&self) -> bool {
        self.is_substituting() || (self.coalesced.as_ref()).is_some_and(|read| read.is_reading())
    }

    /// Reads the service's answer for the identical reads that wait for it, if there are any.
    pub fn poll_share<B: Body<Data = Bytes>>(
        &mut self,
        cx: &mut Context<'_>,
        response: &mut Response<ResponseBody<B>>,
    ) -> Poll<()> {
        (self.coalesced.as_mut()).map_or(Poll::Ready(()), |read| read.poll_share(cx, response))
    }

    #[inline]
    fn has_failed<B>(&self, response: &Response<B>, classified: Option<Outcome>) -> bool {
        let fault = || Fault::of(code(response), response.headers(), self.side);
        let has_failed = match classified {
            Some(outcome) => outcome == Outcome::Failure,
            None => fault().is_some_and(Fault::is_outage),
        };
        has_failed && response.extensions().get::<Substituted>().is_none()
    }

    /// Without the mark, a handler has passed the refusal on. The mark goes no further out, where
    /// this request may be one that a handler has made.
    #[cfg_attr(not(feature = "deferred"), expect(unused_variables))]
    fn check_unserved(&mut self, refusal: Option<&mut http::Extensions>) {
        #[cfg(feature = "deferred")]
        if self.write.is_some()
            && refusal
                .and_then(http::Extensions::remove::<Unserved>)
                .is_none()
        {
            self.write = None;
        }
    }

    fn update_cache<B: Body<Data = Bytes>>(
        &mut self,
        response: &mut Response<ResponseBody<B>>,
        classified: Option<Outcome>,
    ) {
        if (self.lookup.is_none() && self.resource.is_none())
            || classified == Some(Outcome::Overloaded)
            || response.headers().contains_key(DEGRADED_HEADER)
        {
            return;
        }
        let (cache, code) = (&self.tier.shared().cache, code(response));
        match (self.lookup.take(), &self.resource, self.role, code) {
            (Some(lookup), ..) => lookup.answered(cache, code, response),
            (_, Some(resource), Role::Write, Code::Http(200..400 | 410))
            | (_, Some(resource), Role::Read, Code::Http(404 | 410)) => cache.outdate_all(resource),
            _ => {}
        }
    }
}

/// A gRPC call that has begun to answer is good so far.
#[inline]
fn code<B>(response: &Response<B>) -> Code {
    code_of(response).unwrap_or(Code::Http(200))
}
