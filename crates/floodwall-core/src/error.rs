use std::error::Error as StdError;
use std::fmt;

use crate::rejection::{Rejection, chain};

/// Any error, as tower passes them around.
pub type BoxError = Box<dyn StdError + Send + Sync>;

/// Why a call through a client layer failed. Stacked layers give one `Error`, not a nest of them.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// A floodwall layer refused the call, so it was never sent.
    Rejected(Rejection),
    /// The wrapped service failed.
    Inner(BoxError),
}

impl Error {
    /// Wraps a service's error, unless it already is an `Error` or a [`Rejection`].
    pub fn new(error: impl Into<BoxError>) -> Self {
        match error.into().downcast::<Self>() {
            Ok(error) => *error,
            Err(error) => match error.downcast::<Rejection>() {
                Ok(rejection) => Self::Rejected(*rejection),
                Err(error) => Self::Inner(error),
            },
        }
    }

    /// The refusal behind this error, even if other middleware has wrapped it.
    pub fn rejection(&self) -> Option<&Rejection> {
        Rejection::find(self)
    }

    /// The first error of type `E` among the wrapped error and its sources.
    pub fn find<E: StdError + 'static>(&self) -> Option<&E> {
        chain(self).find_map(|error| error.downcast_ref())
    }
}

impl From<Rejection> for Error {
    fn from(rejection: Rejection) -> Self {
        Self::Rejected(rejection)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rejected(rejection) => rejection.fmt(f),
            Self::Inner(error) => error.fmt(f),
        }
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        match self {
            Self::Rejected(rejection) => Some(rejection),
            Self::Inner(error) => Some(&**error),
        }
    }
}
