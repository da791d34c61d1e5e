//! tower's `Retry` for requests whose bodies cannot be cloned.

use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use floodwall_core::{BoxError, Error, Mechanism, Permit, Protocol};
use floodwall_http::HttpClient;
use http::header::TRAILER;
use http::{Request, Response};
use http_body::Body;
use http_body_util::{BodyExt, Full};
use tower::retry::Retry;
use tower::{Layer, Service, ServiceExt};

use crate::RetryPolicy;

/// A client protocol that can make a request body of type `B` anew.
///
/// Only a body of known length is read and sent again. Waiting for the end of any other could mean
/// waiting for ever, so it is sent once, as it comes.
pub trait Resend<B> {
    /// A body of these bytes.
    #[doc(hidden)]
    fn rebuild(bytes: Bytes) -> B;

    /// The same body, with its length known if that can be found without waiting or reading much
    /// more than `limit` bytes.
    #[doc(hidden)]
    fn measure(body: B, _limit: usize) -> B {
        body
    }
}

impl<B: From<Bytes>> Resend<B> for HttpClient {
    fn rebuild(bytes: Bytes) -> B {
        bytes.into()
    }
}

floodwall_core::needs_protocol!(RetryPolicy);

impl Mechanism for RetryPolicy {
    type Layer<P> = RetryLayer<P>;

    fn layer_for<P>(&self, protocol: P) -> RetryLayer<P> {
        let policy = self.clone();
        RetryLayer { policy, protocol }
    }
}

/// Puts tower's `Retry` round a client, with a [`RetryPolicy`] and a copy of each safe request's
/// body.
#[derive(Clone, Debug)]
pub struct RetryLayer<P> {
    policy: RetryPolicy,
    protocol: P,
}

impl<S, P: Clone> Layer<S> for RetryLayer<P> {
    type Service = Retrying<S, P>;

    fn layer(&self, inner: S) -> Retrying<S, P> {
        let layer = self.clone();
        Retrying { inner, layer }
    }
}

/// A client behind a [`RetryLayer`].
#[derive(Clone, Debug)]
pub struct Retrying<S, P> {
    inner: S,
    layer: RetryLayer<P>,
}

impl<S, P, B, R> Service<Request<B>> for Retrying<S, P>
where
    S: Service<Request<B>, Response = Response<R>> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    P: Protocol<Request<B>, Response<R>, Error> + Resend<B> + Send + Sync + 'static,
    B: Body<Data = Bytes> + Send + 'static,
    B::Error: Into<BoxError>,
    R: 'static,
{
    type Response = P::Response;
    type Error = P::Error;
    type Future = Pin<Box<dyn Future<Output = Result<P::Response, P::Error>> + Send>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), P::Error>> {
        let ready = self.inner.poll_ready(cx);
        ready.map_err(|error| self.layer.protocol.map_error(Error::new(error)))
    }

    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        let unready = self.inner.clone();
        let mut client = mem::replace(&mut self.inner, unready).map_err(Error::new);
        let RetryLayer {
            policy,
            mut protocol,
        } = self.layer.clone();
        protocol.begin(&mut request);

        let limit = policy.body_limit();
        let safe = policy.may_repeat(floodwall_http::Head::of(&request))
            && !request.headers().contains_key(TRAILER);
        if safe {
            request = request.map(|body| P::measure(body, limit));
        }
        let length = request.body().size_hint().exact();
        if !safe || length.is_none_or(|length| length > limit as u64) {
            let once = client.call(request);
            return Box::pin(async move { protocol.complete(once.await, Permit::empty()) });
        }

        let (head, body) = request.into_parts();
        let body = body.map_err(Error::new).collect();
        let client = client.map_request(rebuild::<P, B>);
        Box::pin(async move {
            let result = match body.await {
                Ok(body) => {
                    let request = Request::from_parts(head, Full::new(body.to_bytes()));
                    Retry::new(policy, client).call(request).await
                }
                Err(error) => Err(error),
            };
            protocol.complete(result, Permit::empty())
        })
    }
}

fn rebuild<P: Resend<B>, B>(copy: Request<Full<Bytes>>) -> Request<B> {
    copy.map(|body| P::rebuild(body.into_inner().unwrap_or_default()))
}
