use std::fmt;

use super::{Mechanism, Protocol};
use crate::{BoxError, Call, Code, Error, Outcome, Permit, Rejection, Report, Side};

/// Adds [`for_service`](Self::for_service) to the mechanisms that need no HTTP.
pub trait ForService: Mechanism {
    /// A layer for any tower service. A refusal is [`Error::Rejected`].
    fn for_service(&self) -> Self::Layer<Plain> {
        self.layer_for(Plain::new())
    }
}

/// The protocol of any tower service: a refusal is an [`Error`], and a permit ends with the future.
#[derive(Clone, Copy, Default)]
pub struct Plain<C = ErrorsAreFailures> {
    classifier: C,
}

impl Plain {
    /// The protocol in which every response is a success and every error a failure.
    pub const fn new() -> Self {
        Self {
            classifier: ErrorsAreFailures,
        }
    }

    /// Judges answers with `classify`. It is not asked about floodwall's own refusals.
    pub fn classify_with<Res, F>(self, classify: F) -> Plain<F>
    where
        F: Fn(Result<&Res, &Error>) -> Outcome + Clone,
    {
        Plain {
            classifier: classify,
        }
    }
}

/// Judges the answers of a [`Plain`] service.
pub trait Classify<Res>: Clone {
    /// What `result` says about the service.
    fn classify(&self, result: Result<&Res, &Error>) -> Outcome;
}

/// The default way to [`Classify`]: every response is a success and every error a failure.
#[derive(Clone, Copy, Debug, Default)]
pub struct ErrorsAreFailures;

impl<Res> Classify<Res> for ErrorsAreFailures {
    #[inline]
    fn classify(&self, result: Result<&Res, &Error>) -> Outcome {
        result.map_or(Outcome::Failure, |_| Outcome::Success)
    }
}

impl<Res, F: Fn(Result<&Res, &Error>) -> Outcome + Clone> Classify<Res> for F {
    #[inline]
    fn classify(&self, result: Result<&Res, &Error>) -> Outcome {
        self(result)
    }
}

impl<Req, Res, E, C> Protocol<Req, Res, E> for Plain<C>
where
    E: Into<BoxError>,
    C: Classify<Res>,
{
    type View = Req;
    type Response = Res;
    type Error = Error;

    #[inline]
    fn view(request: &mut Req) -> &mut Req {
        request
    }

    #[inline]
    fn begin(&mut self, _: &mut Req) -> Call {
        Call::new(Side::Client)
    }

    fn map_error(&self, error: E) -> Error {
        Error::new(error)
    }

    fn rejection_in(error: &Error) -> Option<&Rejection> {
        error.rejection()
    }

    #[inline]
    fn reject(&self, rejection: Rejection) -> Result<Res, Error> {
        Err(rejection.into())
    }

    #[inline]
    fn complete(&self, result: Result<Res, E>, permit: Permit) -> Result<Res, Error> {
        let result = result.map_err(Error::new);
        match &result {
            Ok(response) => permit.finish(self.classifier.classify(Ok(response))),
            Err(error) if error.rejection().is_some() => permit.cancel(),
            Err(error) => {
                let report = Report::from(self.classifier.classify(Err(error)));
                permit.finish(report.with_code(Code::Transport));
            }
        }
        result
    }
}

impl<C> fmt::Debug for Plain<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plain").finish_non_exhaustive()
    }
}
