use std::fs;
use std::path::Path;

use bytes::Bytes;
use floodwall_core::ConfigError;
use floodwall_http::__private::grpc;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};

use crate::substitute::Substitute;

/// An answer to give in the service's place.
///
/// For a gRPC call the body is one encoded message, which floodwall frames, and a status that is
/// not 2xx becomes the matching gRPC status. A body whose content type is neither gRPC's nor
/// protobuf's is never sent to a gRPC caller.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Fallback {
    status: StatusCode,
    content_type: Option<HeaderValue>,
    body: Bytes,
}

impl Fallback {
    /// A 200 with this body. Unless it is given a content type, it is plain text.
    pub fn new(body: impl Into<Bytes>) -> Self {
        Self {
            body: body.into(),
            ..Self::default()
        }
    }

    /// A 200 with this JSON text.
    pub fn json(body: impl Into<Bytes>) -> Self {
        Self::new(body).content_type(HeaderValue::from_static("application/json"))
    }

    /// An `OK` with this encoded message, as prost's `encode_to_vec` gives it.
    pub fn grpc(message: impl Into<Bytes>) -> Self {
        Self::new(message).content_type(grpc::Flavor::Native.content_type())
    }

    /// A 200 with the contents of a file. It is read now, so that an outage needs no disk.
    ///
    /// # Errors
    ///
    /// If the file cannot be read.
    pub fn file(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        fs::read(path).map(Self::new).map_err(|error| {
            let problem = format!("cannot read {}: {error}", path.display());
            ConfigError::new("file", problem)
        })
    }

    /// Answers with this status.
    pub fn status(mut self, status: StatusCode) -> Self {
        self.status = status;
        self
    }

    /// Answers with this `Content-Type`.
    pub fn content_type(mut self, content_type: HeaderValue) -> Self {
        self.content_type = Some(content_type);
        self
    }

    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        let problem = match self.status.as_u16() {
            ..200 | 600.. => "a fallback's status is from 200 to 599",
            204 | 304 if !self.body.is_empty() => "an answer with this status can have no body",
            _ => return Ok(()),
        };
        Err(ConfigError::new("status", problem))
    }

    pub(crate) fn to_http(&self) -> Substitute {
        let mut substitute = Substitute::new(self.status, self.body.clone());
        let text = || HeaderValue::from_static("text/plain; charset=utf-8");
        let default = (!self.body.is_empty()).then(text);
        if let Some(content_type) = self.content_type.clone().or(default) {
            substitute.headers.insert(CONTENT_TYPE, content_type);
        }
        substitute
    }

    pub(crate) fn to_grpc(&self) -> Option<Substitute> {
        if !self.status.is_success() {
            return Some(Substitute::grpc_failure(self.status));
        }
        let is_message = self.content_type.as_ref().is_none_or(|content_type| {
            let text = content_type.to_str().unwrap_or_default();
            text.starts_with("application/grpc") || text.contains("protobuf")
        });
        Substitute::grpc_message(is_message.then_some(&self.body)?)
    }
}
