use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use floodwall_core::{Call, Code, Outcome, Permit, Protocol, Reason, Rejection, Side};
use http::{HeaderMap, Request, Response};
use http_body::Body;

use super::exchange::Exchange;
use super::refund::{self, Credentials};
use super::{Refusal, ResponseBody, Unserved, grpc, lost_rank, quota, timeout};
use crate::{Head, body};

/// The protocol of axum, hyper and tonic servers.
///
/// A refusal is a response, so the service's error type stays as it is and axum needs no
/// `HandleErrorLayer`. The response has the [`Rejection`] in its extensions.
///
/// Over HTTP/1, a task is spawned to read and discard the rest of a refused request's body, for up to
/// 30 s and 64 MiB. A caller that is still sending then gets its answer, and not a broken pipe.
///
/// | Refused for | HTTP | gRPC, trailers-only |
/// |---|---|---|
/// | the caller's quota | 429 | `RESOURCE_EXHAUSTED` |
/// | overload | 503 | `RESOURCE_EXHAUSTED` |
/// | an open circuit, or a tier that is off | 503 | `UNAVAILABLE` |
#[derive(Clone)]
pub struct Server {
    exchange: Exchange,
    has_attrs: bool,
    credentials: Credentials,
}

impl Server {
    /// The protocol that `for_server()` uses.
    pub const fn new() -> Self {
        Self {
            exchange: Exchange::new(Side::Server),
            has_attrs: false,
            credentials: Credentials::new(),
        }
    }

    /// Answers refused HTTP requests with what `render` returns, unless the rule has its own answer.
    ///
    /// ```
    /// use floodwall_http::{Refusal, Server};
    ///
    /// let server = Server::new().render_with(|rejection| {
    ///     Refusal::new().json(format!(r#"{{"error":"{}"}}"#, rejection.reason().as_str()))
    /// });
    /// // Then: `router.layer(limit.layer_for(server))`
    /// ```
    #[must_use]
    pub fn render_with(
        mut self,
        render: impl Fn(&Rejection) -> Refusal + Send + Sync + 'static,
    ) -> Self {
        self.exchange.classifier.hooks_mut().renderer = Some(Arc::new(render));
        self
    }

    /// Judges answers with `classify`, which gets the status and the headers or trailers that
    /// carried it. Where it returns `None` the default stands: 5xx, errors, and gRPC's `UNKNOWN`,
    /// `DEADLINE_EXCEEDED`, `INTERNAL`, `UNAVAILABLE` and `DATA_LOSS` are failures.
    #[must_use]
    pub fn classify_with(
        mut self,
        classify: impl Fn(Code, &HeaderMap) -> Option<Outcome> + Send + Sync + 'static,
    ) -> Self {
        self.exchange.classifier.hooks_mut().classifier = Some(Arc::new(classify));
        self
    }

    /// The response with which a layer would refuse `request`, for code that asks a gate by itself.
    pub fn refusal_for<B>(&self, request: &Request<B>, rejection: Rejection) -> Response<Bytes> {
        let mut server = self.clone();
        server.exchange.begin(request.headers());
        server.refuse(rejection)
    }

    fn refuse(&self, rejection: Rejection) -> Response<Bytes> {
        let mut response = self.render(&rejection);
        if let Some(quota) = rejection.quota() {
            quota::announce(quota, response.headers_mut());
        }
        if rejection.reason() == Reason::DeadlineTooShort {
            timeout::mark_missed(response.headers_mut());
        }
        if self.exchange.is_unserved {
            response.extensions_mut().insert(Unserved);
        }
        self.credentials.mark(&rejection, response.extensions_mut());
        response.extensions_mut().insert(rejection);
        response
    }

    fn render(&self, rejection: &Rejection) -> Response<Bytes> {
        if let Some(flavor) = self.exchange.grpc {
            let mut response = Response::default();
            *response.headers_mut() = grpc::refusal_headers(flavor, rejection);
            return response;
        }
        let renderer = self
            .exchange
            .classifier
            .hooks
            .as_ref()
            .and_then(|hooks| hooks.renderer.as_ref());
        let refusal = match (rejection.attachment::<Refusal>(), renderer) {
            (Some(refusal), _) => refusal.clone(),
            (None, Some(render)) => render(rejection),
            (None, None) => Refusal::new(),
        };
        refusal.into_response(rejection)
    }
}

impl<ReqBody, ResBody, E> Protocol<Request<ReqBody>, Response<ResBody>, E> for Server
where
    ReqBody: Body + 'static,
    ResBody: Body,
{
    type View = Head;
    type Response = Response<ResponseBody<ResBody>>;
    type Error = E;

    const INSPECTOR: floodwall_core::__private::Inspector<Head> = crate::inspect::SERVED;

    #[inline]
    fn view(request: &mut Request<ReqBody>) -> &mut Head {
        Head::of_mut(request)
    }

    #[inline(always)]
    fn begin(&mut self, request: &mut Request<ReqBody>) -> Call {
        if !request.method().is_safe() {
            self.exchange.is_unserved |= request.extensions().get::<Unserved>().is_some();
        }
        self.has_attrs = refund::has_attrs(request);
        let call = self.exchange.begin(request.headers());
        match self
            .exchange
            .is_unserved
            .then(|| request.extensions().get())
        {
            Some(Some(&super::Prepaid(age))) => call.with_prepaid(age),
            _ => call,
        }
    }

    #[inline]
    fn may_be_grpc(&self) -> bool {
        self.exchange.grpc.is_some()
    }

    #[inline]
    fn may_have_rank(&self) -> bool {
        self.exchange.has_rank
    }

    fn waited(&self, request: &mut Request<ReqBody>, waited: Duration) {
        self.exchange.waited(request.headers_mut(), waited);
    }

    #[inline]
    fn classify(&self, response: Option<&Response<ResBody>>) -> Option<Outcome> {
        self.exchange.classifier.classify(response)
    }

    fn discard(&self, request: Request<ReqBody>) {
        self.credentials.note(&request);
        body::spawn_discard(request);
    }

    fn map_error(&self, error: E) -> E {
        error
    }

    fn reject(&self, rejection: Rejection) -> Result<Self::Response, E> {
        Ok((self.refuse(rejection)).map(|body| ResponseBody::local(body, None)))
    }

    #[inline(always)]
    fn complete(
        &self,
        mut result: Result<Response<ResBody>, E>,
        mut permit: Permit,
    ) -> Result<Self::Response, E> {
        if self.exchange.has_timeout {
            timeout::excuse_request(result.as_mut().ok(), &mut permit);
        }
        if self.exchange.has_rank {
            lost_rank::answered_with();
        }
        match result {
            Ok(mut response) => {
                if !permit.is_blank() && refund::is_due(response.extensions(), self.has_attrs) {
                    permit.unserved();
                }
                if let Some(quota) = permit.quota() {
                    quota::announce(quota, response.headers_mut());
                }
                Ok(self.exchange.answered(response, permit))
            }
            Err(error) => {
                permit.finish(self.exchange.classifier.broken());
                Err(error)
            }
        }
    }
}

impl Default for Server {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").finish_non_exhaustive()
    }
}
