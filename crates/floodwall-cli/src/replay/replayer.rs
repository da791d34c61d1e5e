//! Hands records to the limits that serve live traffic.

use std::time::Duration;

use bytes::Bytes;
use floodwall_core::Rejection;
use floodwall_guard::__private::{Covered, Replay, Ruling};
use floodwall_guard::Check;
use floodwall_http::Head;
use http::{HeaderName, Request};
use http_body_util::Full;

use super::wants::{Absent, Wants};
use crate::traffic::Record;

pub(crate) struct Replayer {
    replay: Replay,
    wants: Wants,
    request: Request<Full<Bytes>>,
}

/// What becomes of a request under the whole policy.
#[derive(Debug)]
pub(crate) enum RequestResult {
    Exempt,
    Admitted { wait: Duration },
    Refused(Rejection),
}

impl Replayer {
    pub(crate) fn new(check: &Check) -> Self {
        Self {
            replay: Replay::new(check),
            wants: Wants::of(check.policy()),
            request: Request::default(),
        }
    }

    pub(crate) fn unapplied(&self) -> &[String] {
        self.replay.unapplied()
    }

    /// The headers that the policy reads. Ask before the first request.
    pub(crate) fn headers(&self) -> Vec<HeaderName> {
        self.wants.headers()
    }

    /// What the policy reads and no request so far has had.
    pub(crate) fn absent(&self) -> Vec<Absent> {
        self.wants.absent()
    }

    /// A recording does not say how long a request took, so it is answered at once.
    pub(crate) fn decide(
        &mut self,
        record: Record,
        each: impl FnMut(Covered<'_>),
    ) -> RequestResult {
        let Record {
            at,
            status,
            response_bytes,
            ..
        } = record;
        record.fill(&mut self.request);
        let head = Head::of_mut(&mut self.request);
        let ruling = self.replay.decide(at, head, each);
        self.wants.meet(head, status, response_bytes);
        match ruling {
            Ruling::Exempt => RequestResult::Exempt,
            Ruling::Reject(rejection) => RequestResult::Refused(rejection),
            Ruling::Admit(admitted) => {
                let wait = admitted.wait();
                admitted.finish(status.map(u16::from), response_bytes);
                RequestResult::Admitted { wait }
            }
        }
    }
}
