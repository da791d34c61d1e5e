use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use floodwall_core::{BoxError, Error};
use pin_project_lite::pin_project;
use reqwest::{Body, ResponseBuilderExt, Url};
use tower_service::Service;

use crate::as_http::FinalUrl;
use crate::converted::Converted;

/// A reqwest service behind a floodwall layer.
#[derive(Clone, Debug)]
pub struct ReqwestService<S> {
    inner: S,
}

impl<S> ReqwestService<S> {
    pub(crate) fn new(inner: S) -> Self {
        Self { inner }
    }
}

impl<S, B> Service<reqwest::Request> for ReqwestService<S>
where
    S: Service<http::Request<Body>, Response = http::Response<B>, Error = Error>,
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + Sync + 'static,
{
    type Response = reqwest::Response;
    type Error = Error;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: reqwest::Request) -> Self::Future {
        let requested = request.url().clone();
        let call = Converted::new(request.try_into().map(|request| self.inner.call(request)));
        ResponseFuture { call, requested }
    }
}

pin_project! {
    /// The answer of a [`ReqwestService`].
    #[derive(Debug)]
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<F> {
        #[pin]
        call: Converted<F>,
        requested: Url,
    }
}

impl<F, B> Future for ResponseFuture<F>
where
    F: Future<Output = Result<http::Response<B>, Error>>,
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + Sync + 'static,
{
    type Output = Result<reqwest::Response, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let mut response = ready!(this.call.poll(cx))??;
        let url = match response.extensions_mut().remove() {
            Some(FinalUrl(url)) => url,
            None => this.requested.clone(),
        };
        // reqwest takes a response's URL from a private extension, which only a builder can make.
        let carrier = http::Response::builder()
            .url(url)
            .body(())
            .map_err(Error::new)?;
        response
            .extensions_mut()
            .extend(carrier.into_parts().0.extensions);
        Poll::Ready(Ok(response.map(Body::wrap).into()))
    }
}
