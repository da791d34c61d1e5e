use std::pin::Pin;

use bytes::{BufMut, Bytes};
use floodwall_http::__private::grpc;
use floodwall_http::{ResponseBody, Substituted};
use http::header::{CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};

use crate::Degraded;

/// The header that marks a substitute. Its value is `cache`, `fallback` or `deferred`.
pub const DEGRADED_HEADER: HeaderName = HeaderName::from_static("floodwall-degraded");

pub(crate) type BoxFuture<T> = Pin<Box<dyn Future<Output = T> + Send>>;
/// The making of a substitute, which can come to nothing.
pub(crate) type SubstituteFuture = BoxFuture<Option<Substitution>>;
pub(crate) type Substitution = (Substitute, Source, Option<Degraded>);

/// Where a substitute comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    /// The fresh answer to an identical read.
    Leader,
    Cache,
    Fallback,
    #[cfg(feature = "deferred")]
    Deferred,
}

/// A whole response in memory.
#[derive(Clone, Debug)]
pub(crate) struct Substitute {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    pub(crate) trailers: Option<HeaderMap>,
}

impl Substitute {
    pub(crate) fn new(status: StatusCode, body: Bytes) -> Self {
        Self {
            status,
            headers: HeaderMap::new(),
            body,
            trailers: None,
        }
    }

    /// One message and then `OK`, unless the message is too long for gRPC.
    pub(crate) fn grpc_message(message: &[u8]) -> Option<Self> {
        const UNCOMPRESSED: u8 = 0;
        let mut frame = vec![UNCOMPRESSED];
        frame.put_u32(message.len().try_into().ok()?);
        frame.put_slice(message);
        let mut substitute = Self::grpc(frame.into());
        substitute.trailers = Some(HeaderMap::from_iter([(grpc::STATUS, 0.into())]));
        Some(substitute)
    }

    /// A trailers-only answer with the code that gRPC gives to this HTTP status.
    pub(crate) fn grpc_failure(status: StatusCode) -> Self {
        let code = match status.as_u16() {
            400 => 13,
            401 => 16,
            403 => 7,
            404 => 12,
            429 | 502..=504 => 14,
            _ => 2,
        };
        let mut substitute = Self::grpc(Bytes::new());
        substitute.headers.insert(grpc::STATUS, code.into());
        substitute
    }

    /// Marks it so that neither caches nor floodwall's other layers take it for the real answer.
    pub(crate) fn into_response<B>(
        mut self,
        source: Source,
        degraded: Option<Degraded>,
        is_head: bool,
    ) -> Response<ResponseBody<B>> {
        let source = HeaderValue::from_static(match source {
            // This one is the real answer.
            Source::Leader => {
                let collapsed = HeaderValue::from_static("floodwall; fwd=miss; collapsed");
                self.headers.append("cache-status", collapsed);
                return self.into_plain_response();
            }
            Source::Cache => "cache",
            Source::Fallback => "fallback",
            #[cfg(feature = "deferred")]
            Source::Deferred => "deferred",
        });
        let headers = &mut self.headers;
        headers.insert(DEGRADED_HEADER, source);
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        if is_head && !self.body.is_empty() {
            headers.insert(CONTENT_LENGTH, self.body.len().into());
        }
        if is_head {
            (self.body, self.trailers) = (Bytes::new(), None);
        }
        let mut response = self.into_plain_response();
        response.extensions_mut().insert(Substituted::default());
        if let Some(degraded) = degraded {
            response.extensions_mut().insert(degraded);
        }
        response
    }

    pub(crate) fn into_plain_response<B>(self) -> Response<ResponseBody<B>> {
        let mut response = Response::new(ResponseBody::local(self.body, self.trailers));
        *response.status_mut() = self.status;
        *response.headers_mut() = self.headers;
        response
    }

    fn grpc(body: Bytes) -> Self {
        let mut substitute = Self::new(StatusCode::OK, body);
        let content_type = grpc::Flavor::Native.content_type();
        substitute.headers.insert(CONTENT_TYPE, content_type);
        substitute
    }
}
