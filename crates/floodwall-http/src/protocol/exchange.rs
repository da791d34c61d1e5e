use std::time::Duration;

use floodwall_core::{Call, Code, Outcome, Permit, Report, Side};
use http::{HeaderMap, Response, StatusCode};
use http_body::Body;

use super::ResponseBody;
use super::grpc::{self, Flavor};
use super::judge::{self, Judge};

/// What servers and clients both do with one request and its answer.
#[derive(Clone, Debug)]
pub(super) struct Exchange {
    pub(super) judge: Judge,
    pub(super) grpc: Option<Flavor>,
    /// Whether a server's request came with [`Unserved`](super::Unserved).
    pub(super) is_unserved: bool,
}

impl Exchange {
    pub(super) const fn new(side: Side) -> Self {
        Self {
            judge: Judge { side, hooks: None },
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
        mut permit: Permit,
    ) -> Response<ResponseBody<B>> {
        if permit.is_empty() {
            return response.map(ResponseBody::new);
        }
        let verdict = self.verdict(&response);
        if response.body().is_end_stream() {
            Watch { permit, verdict }.ended(None);
            return response.map(ResponseBody::new);
        }
        permit.answered(&match verdict {
            Verdict::Known(report, _) => report,
            Verdict::InTrailers(_) => Outcome::Success.into(),
        });
        let watch = (!permit.is_empty()).then_some(Watch { permit, verdict });
        response.map(|body| ResponseBody::watched(body, watch))
    }

    #[inline]
    fn verdict<B>(&self, response: &Response<B>) -> Verdict {
        let headers = response.headers();
        let known = |code| Verdict::Known(self.judge.report(code, headers), self.judge.clone());
        if judge::is_ours(response.extensions()) {
            return Verdict::Known(Outcome::Ignored.into(), self.judge.clone());
        }
        // The answer must say that it is gRPC too. Otherwise a caller could turn any 200 into a
        // failure, for lack of trailers, by choosing its request's content type.
        let flavor = self.grpc.and_then(|_| Flavor::of(headers));
        match (flavor, flavor.and_then(|_| grpc::status(headers))) {
            (_, Some(code)) => known(Code::Grpc(code)),
            (Some(Flavor::Native), None) if response.status() == StatusCode::OK => {
                Verdict::InTrailers(self.judge.clone())
            }
            _ => known(Code::Http(response.status().as_u16())),
        }
    }
}

#[derive(Debug)]
enum Verdict {
    /// The head told how the request went. Only a body that fails can change that.
    Known(Report, Judge),
    InTrailers(Judge),
}

/// A permit that lasts as long as a response body.
#[derive(Debug)]
pub(super) struct Watch {
    permit: Permit,
    verdict: Verdict,
}

impl Watch {
    #[inline]
    pub(super) fn streamed(&mut self, bytes: usize) {
        self.permit.streamed(bytes as u64);
    }

    #[inline]
    pub(super) fn ended(self, trailers: Option<&HeaderMap>) {
        self.permit.finish(match self.verdict {
            Verdict::Known(report, _) => report,
            Verdict::InTrailers(judge) => {
                let none = HeaderMap::new();
                let trailers = trailers.unwrap_or(&none);
                let code = grpc::status(trailers).unwrap_or(grpc::UNKNOWN);
                judge.report(Code::Grpc(code), trailers)
            }
        });
    }

    pub(super) fn failed(self) {
        self.permit.finish(match self.verdict {
            Verdict::Known(report, _) if report.outcome() == Outcome::Ignored => report,
            Verdict::Known(_, judge) | Verdict::InTrailers(judge) => judge.broken(),
        });
    }

    /// hyper drops many bodies that went well without polling them to the end, so a status stands.
    pub(super) fn dropped(self) {
        if let Verdict::Known(report, _) = self.verdict {
            self.permit.finish(report);
        }
    }
}
