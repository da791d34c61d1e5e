use std::fmt;
use std::sync::Arc;

use floodwall_core::{Code, Outcome, Rejection, Report, Side};
use http::{Extensions, HeaderMap};

use super::{Refusal, grpc, retry_after};

/// Marks, in its extensions, a response that was given in the service's place.
///
/// Outer layers count such a response as neither a success nor a failure. A refusal is marked by
/// its [`Rejection`] instead.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Substituted;

/// Whether floodwall made the response with these extensions.
#[inline]
pub(super) fn is_ours(extensions: &Extensions) -> bool {
    extensions.get::<Rejection>().is_some() || extensions.get::<Substituted>().is_some()
}

/// The user's functions. They are behind one pointer, since a protocol is cloned for each request.
#[derive(Clone, Default)]
pub(super) struct Hooks {
    pub(super) classifier: Option<Classifier>,
    pub(super) renderer: Option<Renderer>,
}

type Classifier = Arc<dyn Fn(Code, &HeaderMap) -> Option<Outcome> + Send + Sync>;
type Renderer = Arc<dyn Fn(&Rejection) -> Refusal + Send + Sync>;

/// Turns a status into a report.
#[derive(Clone)]
pub(super) struct Judge {
    pub(super) side: Side,
    pub(super) hooks: Option<Arc<Hooks>>,
}

impl Judge {
    pub(super) fn hooks_mut(&mut self) -> &mut Hooks {
        Arc::make_mut(self.hooks.get_or_insert_default())
    }

    /// The report for `code`, which came with these headers or trailers.
    #[inline]
    pub(super) fn report(&self, code: Code, headers: &HeaderMap) -> Report {
        let chosen = self
            .hooks
            .as_ref()
            .and_then(|hooks| hooks.classifier.as_ref()?(code, headers));
        let report = Report::from(chosen.unwrap_or_else(|| outcome(code))).with_code(code);
        match (self.side, code) {
            (Side::Client, Code::Http(429 | 503) | Code::Grpc(1..)) => {
                report.with_retry_after(retry_after(headers))
            }
            _ => report,
        }
    }

    /// The report for an error in place of an answer, or of the rest of one.
    pub(super) fn broken(&self) -> Report {
        self.report(Code::Transport, &HeaderMap::new())
    }
}

#[inline]
fn outcome(code: Code) -> Outcome {
    use grpc::{DATA_LOSS, DEADLINE_EXCEEDED, INTERNAL, RESOURCE_EXHAUSTED, UNAVAILABLE, UNKNOWN};
    match code {
        Code::Http(429) | Code::Grpc(RESOURCE_EXHAUSTED) => Outcome::Overloaded,
        Code::Http(500..600)
        | Code::Grpc(UNKNOWN | DEADLINE_EXCEEDED | INTERNAL | UNAVAILABLE | DATA_LOSS)
        | Code::Transport => Outcome::Failure,
        _ => Outcome::Success,
    }
}

impl fmt::Debug for Judge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Judge")
            .field("side", &self.side)
            .finish_non_exhaustive()
    }
}
