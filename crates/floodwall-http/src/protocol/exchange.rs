use std::mem;
use std::time::Duration;

use floodwall_core::{Call, Code, Outcome, Permit, Report, Side};
use http::{HeaderMap, Response};
use http_body::Body;

use super::ResponseBody;
use super::grpc::{self, Flavor};
use super::judge::{self, Classifier};

/// What servers and clients both do with one request and its answer.
#[derive(Clone, Debug)]
pub(super) struct Exchange {
    pub(super) judge: Classifier,
    pub(super) grpc: Option<Flavor>,
    /// Whether a server's request came with [`Unserved`](super::Unserved).
    pub(super) is_unserved: bool,
}

impl Exchange {
    pub(super) const fn new(side: Side) -> Self {
        Self {
            judge: Classifier { side, hooks: None },
            grpc: None,
            is_unserved: false,
        }
    }

    #[inline]
    pub(super) fn begin(&mut self, headers: &HeaderMap) -> Call {
        self.grpc = Flavor::of(headers);
        Call::new(self.judge.side).with_timeout(self.grpc.and_then(|_| grpc::timeout(headers)))
    }

    pub(super) fn waited(&self, headers: &mut HeaderMap, waited: Duration) {
        if self.grpc.is_some() {
            grpc::shorten_timeout(headers, waited);
        }
    }

    /// Reports the response's head, and leaves what is still held with its body.
    #[inline]
    pub(super) fn answered<B: Body>(
        &self,
        response: Response<B>,
        permit: Permit,
    ) -> Response<ResponseBody<B>> {
        let watch = if permit.is_empty() {
            permit.finish(Outcome::Success);
            None
        } else {
            self.watch(&response, permit)
        };
        response.map(|body| ResponseBody::watched(body, watch))
    }

    fn watch<B: Body>(&self, response: &Response<B>, permit: Permit) -> Option<BodyPermit> {
        let mut watch = BodyPermit {
            permit,
            verdict: self.verdict(response),
            judge: self.judge.clone(),
        };
        if response.body().is_end_stream() {
            watch.ended(None);
            return None;
        }
        let so_far = watch.verdict.unwrap_or(Outcome::Success.into());
        watch.permit.answered(&so_far);
        (!watch.permit.is_empty()).then_some(watch)
    }

    /// How the request went, unless that is in the trailers.
    #[inline]
    fn verdict<B>(&self, response: &Response<B>) -> Option<Report> {
        if judge::is_ours(response.extensions()) {
            return Some(Outcome::Ignored.into());
        }
        let code = judge::code_of(response)?;
        Some(self.judge.report(code, response.headers()))
    }
}

/// A permit that lasts as long as a response body.
#[derive(Debug)]
pub(super) struct BodyPermit {
    permit: Permit,
    /// How the request went, if the head told that. Only a body that fails can change it.
    verdict: Option<Report>,
    judge: Classifier,
}

impl BodyPermit {
    /// Takes over the permit of another watch on the same response.
    pub(super) fn join(mut self, mut other: Self) -> Self {
        self.permit.join(mem::take(&mut other.permit));
        self
    }

    #[inline]
    pub(super) fn streamed(&mut self, bytes: usize) {
        self.permit.streamed(bytes as u64);
    }

    #[inline]
    pub(super) fn ended(mut self, trailers: Option<&HeaderMap>) {
        if self.verdict.is_none() {
            self.verdict = Some(self.judge_trailers(trailers));
        }
    }

    pub(super) fn failed(mut self) {
        let is_ours = |report: &Report| report.outcome() == Outcome::Ignored;
        self.verdict = (self.verdict.filter(is_ours)).or_else(|| Some(self.judge.broken()));
    }

    fn judge_trailers(&self, trailers: Option<&HeaderMap>) -> Report {
        let none = HeaderMap::new();
        let trailers = trailers.unwrap_or(&none);
        let code = grpc::status(trailers).unwrap_or(grpc::UNKNOWN);
        self.judge.report(Code::Grpc(code), trailers)
    }
}

/// hyper drops many bodies that went well without polling them to the end, so a verdict stands.
impl Drop for BodyPermit {
    #[inline]
    fn drop(&mut self) {
        if let Some(report) = self.verdict {
            mem::take(&mut self.permit).finish(report);
        }
    }
}
