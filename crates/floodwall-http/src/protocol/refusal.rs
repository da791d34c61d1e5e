use bytes::Bytes;
use floodwall_core::Rejection;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};

use super::problem;
use super::retry_after::whole_seconds;

/// What a server answers when it refuses an HTTP request. What is not set keeps its default.
///
/// Return it from [`Server::render_with`](super::Server::render_with), or attach it to one
/// [`Rejection`]. `Retry-After` and quota headers are added either way.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Refusal {
    status: Option<StatusCode>,
    content: Option<(HeaderValue, Bytes)>,
}

impl Refusal {
    /// The default: the status that goes with the reason, and an `application/problem+json` body.
    pub fn new() -> Self {
        Self::default()
    }

    /// Answers with this status.
    #[must_use]
    pub fn status(mut self, status: StatusCode) -> Self {
        self.status = Some(status);
        self
    }

    /// Answers with this body.
    #[must_use]
    pub fn body(mut self, content_type: HeaderValue, body: impl Into<Bytes>) -> Self {
        self.content = Some((content_type, body.into()));
        self
    }

    /// Answers with this JSON text.
    #[must_use]
    pub fn json(self, body: impl Into<Bytes>) -> Self {
        self.body(HeaderValue::from_static("application/json"), body)
    }

    pub(super) fn into_response(self, rejection: &Rejection) -> Response<Bytes> {
        let status = self
            .status
            .unwrap_or_else(|| problem::status_for(rejection.reason()));
        let (content_type, body) = self
            .content
            .unwrap_or_else(|| (problem::CONTENT_TYPE, problem::body(status, rejection)));
        let mut response = Response::new(body);
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, content_type);
        headers.insert(
            CACHE_CONTROL,
            const { HeaderValue::from_static("no-store") },
        );
        if let Some(wait) = rejection.retry_after() {
            headers.insert(RETRY_AFTER, whole_seconds(wait).into());
        }
        response
    }
}
