use std::fmt::Debug;
use std::io;

use axum::body::Body;
use bytes::Bytes;
use http::{HeaderMap, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;

/// A body that lasts until its sender is dropped.
pub fn open_body() -> (BodySender, Body) {
    let (sender, frames) = mpsc::unbounded_channel();
    let body = StreamBody::new(UnboundedReceiverStream::new(frames));
    (BodySender(sender), Body::new(body))
}

/// Feeds an [`open_body`]. What is sent after the body is dropped is lost.
#[derive(Debug)]
pub struct BodySender(mpsc::UnboundedSender<io::Result<Frame<Bytes>>>);

impl BodySender {
    /// Sends a chunk.
    pub fn data(&self, data: impl Into<Bytes>) {
        let _ = self.0.send(Ok(Frame::data(data.into())));
    }

    /// Ends the body with trailers.
    pub fn trailers(self, trailers: HeaderMap) {
        let _ = self.0.send(Ok(Frame::trailers(trailers)));
    }

    /// Ends the body with an error.
    pub fn fail(self) {
        let _ = self.0.send(Err(io::Error::other("the body broke off")));
    }

    /// Waits until the body has been dropped.
    pub async fn closed(&self) {
        self.0.closed().await;
    }
}

/// The whole body of `response`, as text.
pub async fn text<B: http_body::Body<Error: Debug>>(response: Response<B>) -> String {
    let body = response.into_body().collect().await.unwrap();
    String::from_utf8(body.to_bytes().into()).unwrap()
}
