use std::pin::Pin;
use std::task::{Context, Poll, ready};

use floodwall_core::{BoxError, Error};
use pin_project_lite::pin_project;
use reqwest::{Body, Url};
use tower_service::Service;

use crate::converted::Converted;

/// The URL that a response came from, which the `http` crate's response has no place for.
#[derive(Clone)]
pub(crate) struct FinalUrl(pub(crate) Url);

/// A reqwest service, as the `http` client that floodwall's layers wrap.
#[derive(Clone, Debug)]
pub struct AsHttp<S> {
    client: S,
}

impl<S> AsHttp<S> {
    pub(crate) fn new(client: S) -> Self {
        Self { client }
    }
}

impl<S> Service<http::Request<Body>> for AsHttp<S>
where
    S: Service<reqwest::Request, Response = reqwest::Response>,
    S::Error: Into<BoxError>,
{
    type Response = http::Response<Body>;
    type Error = Error;
    type Future = AsHttpFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.client.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let call = Converted::new(request.try_into().map(|request| self.client.call(request)));
        AsHttpFuture { call }
    }
}

pin_project! {
    /// The answer of [`AsHttp`].
    #[derive(Debug)]
    pub struct AsHttpFuture<F> {
        #[pin]
        call: Converted<F>,
    }
}

impl<F, E> Future for AsHttpFuture<F>
where
    F: Future<Output = Result<reqwest::Response, E>>,
    E: Into<BoxError>,
{
    type Output = Result<http::Response<Body>, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let response = ready!(self.project().call.poll(cx))?.map_err(Error::new)?;
        let url = FinalUrl(response.url().clone());
        let mut response = http::Response::from(response);
        response.extensions_mut().insert(url);
        Poll::Ready(Ok(response))
    }
}
