use std::time::Duration;

use crate::clock::MaybeSpan;

/// What a request's end says about the service that was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// It answered properly, even if the answer was "not found".
    Success,
    /// It failed, or could not be reached.
    Failure,
    /// It works, but refused for lack of quota or room: 429, or gRPC's `RESOURCE_EXHAUSTED`.
    Overloaded,
    /// Nothing: floodwall refused the request or answered in the service's place.
    Ignored,
    /// The caller stopped waiting, perhaps because of a timeout.
    Abandoned,
}

/// The service's answer in its protocol's own terms, for rules that list statuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Code {
    /// An HTTP status.
    Http(u16),
    /// A gRPC status code.
    Grpc(u8),
    /// There was an error in place of an answer, or of the rest of one.
    Transport,
}

/// How a request went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Report {
    outcome: Outcome,
    code: Option<Code>,
    retry_after: MaybeSpan,
    is_deferred: bool,
}

impl Report {
    /// Sets the service's status.
    #[inline]
    #[must_use]
    pub const fn with_code(mut self, code: Code) -> Self {
        self.code = Some(code);
        self
    }

    /// Sets how long the service asked to be left alone.
    #[inline]
    #[must_use]
    pub const fn with_retry_after(mut self, retry_after: Option<Duration>) -> Self {
        self.retry_after = MaybeSpan::new(retry_after);
        self
    }

    /// Replaces the verdict and keeps the rest.
    #[inline]
    #[must_use]
    pub const fn with_outcome(mut self, outcome: Outcome) -> Self {
        self.outcome = outcome;
        self
    }

    /// Sets whether the request was kept to run later.
    #[inline]
    #[doc(hidden)]
    pub const fn with_deferred(mut self, is_deferred: bool) -> Self {
        self.is_deferred = is_deferred;
        self
    }

    /// Whether the request was kept to run later.
    #[inline]
    #[doc(hidden)]
    pub const fn is_deferred(&self) -> bool {
        self.is_deferred
    }

    /// The verdict.
    #[inline]
    pub const fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// The service's status. floodwall's own answers have none, nor has a gRPC call until its end.
    #[inline]
    pub const fn code(&self) -> Option<Code> {
        self.code
    }

    /// How long an upstream that refused a client's call asked to be left alone. It is not capped.
    #[inline]
    pub const fn retry_after(&self) -> Option<Duration> {
        self.retry_after.get()
    }
}

impl From<Outcome> for Report {
    #[inline]
    fn from(outcome: Outcome) -> Self {
        Self {
            outcome,
            code: None,
            retry_after: MaybeSpan::NONE,
            is_deferred: false,
        }
    }
}
