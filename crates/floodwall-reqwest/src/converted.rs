use std::pin::Pin;
use std::task::{Context, Poll};

use floodwall_core::Error;
use pin_project_lite::pin_project;

pin_project! {
    /// A call that was made only if its request could be converted.
    #[project = Projection]
    #[derive(Debug)]
    pub(crate) enum Converted<F> {
        Called { #[pin] future: F },
        Invalid { error: Option<reqwest::Error> },
    }
}

impl<F> Converted<F> {
    pub(crate) fn new(call: reqwest::Result<F>) -> Self {
        match call {
            Ok(future) => Self::Called { future },
            Err(error) => Self::Invalid { error: Some(error) },
        }
    }
}

impl<F: Future> Future for Converted<F> {
    type Output = Result<F::Output, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project() {
            Projection::Called { future } => future.poll(cx).map(Ok),
            Projection::Invalid { error } => {
                let error = error.take().expect("polled after completion");
                Poll::Ready(Err(Error::new(error)))
            }
        }
    }
}
