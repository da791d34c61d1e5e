//! Copying a call's request, so that it can be retried.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use bytes::{Bytes, BytesMut};
use floodwall_retry::Resend;
use http_body::{Body as _, Frame};
use http_body_util::Full;
use tonic::Status;
use tonic::body::Body;

use crate::GrpcClient;

/// tonic never tells a request's length, but that of a unary or server-streaming call is all there
/// at once. A request that is still streaming is sent once.
impl Resend<Body> for GrpcClient {
    fn rebuild(bytes: Bytes) -> Body {
        Body::new(Full::new(bytes))
    }

    fn measure(mut body: Body, limit: usize) -> Body {
        let mut cx = Context::from_waker(Waker::noop());
        let mut data = BytesMut::new();
        let mut read = VecDeque::new();
        // Counting frames as well ends the loop for a body that gives empty ones for ever.
        for _ in 0..=limit {
            match Pin::new(&mut body).poll_frame(&mut cx) {
                Poll::Ready(None) => return Self::rebuild(data.freeze()),
                Poll::Ready(Some(frame)) => match frame.as_ref().ok().and_then(Frame::data_ref) {
                    Some(more) if data.len() + more.len() <= limit => data.extend_from_slice(more),
                    _ => {
                        read.push_back(frame);
                        break;
                    }
                },
                Poll::Pending => break,
            }
        }
        if !data.is_empty() {
            read.push_front(Ok(Frame::data(data.freeze())));
        }
        Body::new(Resumed { read, rest: body })
    }
}

/// A body with the frames that were read from it put back.
struct Resumed {
    read: VecDeque<Result<Frame<Bytes>, Status>>,
    rest: Body,
}

impl http_body::Body for Resumed {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        match self.read.pop_front() {
            Some(frame) => Poll::Ready(Some(frame)),
            None => Pin::new(&mut self.rest).poll_frame(cx),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{StreamExt, stream};
    use http_body_util::{BodyExt, StreamBody};

    use super::*;

    /// `one` and `two`, with a wait before the second if `pauses`.
    fn body(pauses: bool) -> Body {
        let frames = stream::iter(["one", "two"]).then(move |text| async move {
            if pauses && text == "two" {
                tokio::task::yield_now().await;
            }
            Ok::<_, Status>(Frame::data(Bytes::from(text)))
        });
        Body::new(StreamBody::new(frames))
    }

    #[tokio::test]
    async fn only_a_short_request_that_is_all_there_gets_a_length_and_none_loses_a_byte() {
        for (pauses, limit, length) in [(false, 6, Some(6)), (false, 5, None), (true, 6, None)] {
            let measured = GrpcClient::measure(body(pauses), limit);
            assert_eq!(measured.size_hint().exact(), length);
            assert_eq!(measured.collect().await.unwrap().to_bytes(), "onetwo");
        }
    }
}
