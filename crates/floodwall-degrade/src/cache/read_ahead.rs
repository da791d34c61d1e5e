//! Reading a leader's answer whole, so that its own caller cannot hold up the followers.

use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use floodwall_core::{Code, Sleep};
use floodwall_http::__private::grpc;
use floodwall_http::ResponseBody;
use http::header::SET_COOKIE;
use http::{HeaderMap, HeaderName, Response, StatusCode};
use http_body::Body;

use super::flight::TAKEOVER_AFTER;
use super::recorder::{declared_length, may_fit};
use super::{Cache, MAX_FIELDS, rules};
use crate::substitute::{DEGRADED_HEADER, Substitute};

/// A body of unknown length that has not ended this long after its head is taken for a stream.
const STREAMS_AFTER: Duration = Duration::from_millis(250);

/// Why an answer is not shared.
pub(super) enum Unshared {
    /// Another call may do better.
    Failed,
    /// The answer is for one caller, or cannot be held in memory. So will the next be.
    Unshareable,
}

/// An answer whose head can be shared, while its body is read.
pub(super) struct ReadAhead {
    cache: Arc<Cache>,
    pub(super) varies_by: Arc<[HeaderName]>,
    data: Vec<u8>,
    /// The bytes that this has added to the cache's count of recordings.
    reserved: u64,
    timer: Sleep,
}

/// How far a body has been read.
enum Progress {
    Ended(Option<HeaderMap>),
    Broken,
    Unbounded,
}

impl ReadAhead {
    /// Starts on an answer, unless its head shows that it cannot be shared.
    pub(super) fn new<B: Body<Data = Bytes>>(
        cache: &Arc<Cache>,
        code: Code,
        response: &Response<ResponseBody<B>>,
    ) -> Result<Self, Unshared> {
        let headers = response.headers();
        if !rules::is_about_the_resource(code) {
            return Err(match code {
                Code::Http(..400) => Unshared::Unshareable,
                _ => Unshared::Failed,
            });
        }
        if headers.contains_key(DEGRADED_HEADER) {
            return Err(Unshared::Failed);
        }
        let may_share = !headers.contains_key(SET_COOKIE)
            && !rules::response_forbids_sharing(headers)
            && may_fit(cache, response);
        let varies_by = rules::varies_by(headers).filter(|_| may_share);
        let length = declared_length(headers).or(response.body().size_hint().exact());
        Ok(Self {
            varies_by: varies_by.ok_or(Unshared::Unshareable)?.into(),
            cache: Arc::clone(cache),
            data: Vec::new(),
            reserved: 0,
            timer: (cache.clock).sleep(length.map_or(STREAMS_AFTER, |_| TAKEOVER_AFTER)),
        })
    }

    /// Gives the followers' copy. `response` is left as its own caller should get it.
    pub(super) fn poll<B: Body<Data = Bytes>>(
        &mut self,
        cx: &mut Context<'_>,
        response: &mut Response<ResponseBody<B>>,
    ) -> Poll<Result<Substitute, Unshared>> {
        let mut rest = response.body_mut().take_rest();
        let Poll::Ready(progress) = self.poll_frames(cx, rest.as_mut()) else {
            *response.body_mut() = ResponseBody::resumed(Bytes::new(), rest);
            return Poll::Pending;
        };
        let body = Bytes::from(mem::take(&mut self.data));
        Poll::Ready(match progress {
            Progress::Ended(trailers) => {
                *response.body_mut() = ResponseBody::local(body.clone(), trailers.clone());
                copy(response, body, trailers.as_ref())
            }
            Progress::Unbounded => {
                *response.body_mut() = ResponseBody::resumed(body, rest);
                Err(Unshared::Unshareable)
            }
            // The body's error is of a type that cannot be kept for the caller's own poll.
            Progress::Broken => {
                *response = bad_gateway(response.headers()).into_plain_response();
                Err(Unshared::Failed)
            }
        })
    }

    fn poll_frames<B: Body<Data = Bytes>>(
        &mut self,
        cx: &mut Context<'_>,
        mut body: Pin<&mut ResponseBody<B>>,
    ) -> Poll<Progress> {
        while let Poll::Ready(frame) = body.as_mut().poll_frame(cx) {
            let data = match frame.map(|frame| frame.map(|frame| frame.into_data())) {
                None => return Poll::Ready(Progress::Ended(None)),
                Some(Err(_)) => return Poll::Ready(Progress::Broken),
                Some(Ok(Err(last))) => {
                    return Poll::Ready(Progress::Ended(last.into_trailers().ok()));
                }
                Some(Ok(Ok(data))) => data,
            };
            self.data.extend_from_slice(&data);
            // An empty frame counts too, or a body of nothing else would be read for ever.
            if !self.cache.reserve(&mut self.reserved, data.len().max(1)) {
                return Poll::Ready(Progress::Unbounded);
            }
        }
        Pin::new(&mut self.timer)
            .poll(cx)
            .map(|()| Progress::Unbounded)
    }
}

impl Drop for ReadAhead {
    fn drop(&mut self) {
        (self.cache.recording).fetch_sub(self.reserved, Ordering::Relaxed);
    }
}

fn copy<B>(
    response: &Response<B>,
    body: Bytes,
    trailers: Option<&HeaderMap>,
) -> Result<Substitute, Unshared> {
    let headers = response.headers();
    let status = grpc::status(headers).or_else(|| grpc::status(trailers?));
    let is_good = |code| rules::is_about_the_resource(Code::Grpc(code));
    if grpc::Flavor::of(headers).is_some() && !status.is_some_and(is_good) {
        return Err(Unshared::Failed);
    }
    if trailers.is_some_and(|trailers| trailers.len() > MAX_FIELDS) {
        return Err(Unshared::Unshareable);
    }
    Ok(Substitute {
        headers: rules::shared(headers),
        trailers: trailers.map(rules::shared),
        ..Substitute::new(response.status(), body)
    })
}

fn bad_gateway(broken: &HeaderMap) -> Substitute {
    match grpc::Flavor::of(broken) {
        Some(_) => Substitute::grpc_failure(StatusCode::BAD_GATEWAY),
        None => Substitute::new(StatusCode::BAD_GATEWAY, Bytes::new()),
    }
}
