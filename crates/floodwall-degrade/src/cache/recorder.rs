use std::mem;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use floodwall_core::Code;
use floodwall_http::__private::{Tap, grpc};
use floodwall_http::ResponseBody;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, TRAILER};
use http::{HeaderMap, HeaderName, Response};
use http_body::Body;

use super::{Cache, CacheKey, MAX_FIELDS, Stored, rules};
use crate::digest::Digest;
use crate::substitute::Substitute;

/// Copies a response as it streams, and stores it if it ends well.
pub(super) struct Recorder {
    cache: Arc<Cache>,
    key: CacheKey,
    recording: Box<PendingRecording>,
    /// All but the body and the trailers.
    copy: Option<Stored>,
    body: Vec<u8>,
    /// The bytes that this has added to the cache's count of recordings.
    reserved: u64,
    declared_length: Option<u64>,
    is_grpc: bool,
    awaits_trailers: bool,
}

/// What it takes to record a response once its request is gone.
pub(super) struct PendingRecording {
    pub(super) stamp: u64,
    pub(super) renew_after: Duration,
    pub(super) headers: HeaderMap,
    pub(super) replaces: Option<Arc<Stored>>,
}

impl Recorder {
    /// Has `response` recorded, unless its head shows that it is too long or may never end.
    pub(super) fn attach<B: Body<Data = Bytes>>(
        cache: &Arc<Cache>,
        key: CacheKey,
        recording: Box<PendingRecording>,
        (varies_by, variant): (Vec<HeaderName>, Digest),
        response: &mut Response<ResponseBody<B>>,
    ) {
        let headers = response.headers();
        if !may_fit(cache, response) {
            return;
        }
        let received = cache.clock.now();
        let copy = Stored {
            response: Substitute {
                headers: rules::kept(headers),
                ..Substitute::new(response.status(), Bytes::new())
            },
            varies_by,
            variant,
            received,
            age_when_received: rules::age(headers),
            oldest_allowed: rules::oldest_allowed(headers),
            renew_at: AtomicU64::new((received + recording.renew_after).as_nanos()),
        };
        let is_grpc = grpc::Flavor::of(headers).is_some();
        let mut recorder = Self {
            cache: Arc::clone(cache),
            key,
            recording,
            copy: Some(copy),
            body: Vec::new(),
            reserved: 0,
            declared_length: declared_length(headers),
            is_grpc,
            awaits_trailers: is_grpc || headers.contains_key(TRAILER),
        };
        if recorder.end_if_whole().is_continue() {
            response.body_mut().tap(recorder);
        }
    }

    /// hyper stops polling a body once it has sent as much as `Content-Length` says.
    fn end_if_whole(&mut self) -> ControlFlow<()> {
        if self.awaits_trailers || self.declared_length != Some(self.body.len() as u64) {
            return ControlFlow::Continue(());
        }
        self.end(None);
        ControlFlow::Break(())
    }
}

impl Tap for Recorder {
    fn data(&mut self, data: &Bytes) -> ControlFlow<()> {
        if !self.cache.reserve(&mut self.reserved, data.len()) {
            return ControlFlow::Break(());
        }
        self.body.extend_from_slice(data);
        self.end_if_whole()
    }

    fn end(&mut self, trailers: Option<&HeaderMap>) {
        match trailers.and_then(grpc::status) {
            Some(code) if outdates(Code::Grpc(code)) => return self.cache.outdate(&self.key),
            status if self.is_grpc && status != Some(0) => return,
            _ => {}
        }
        let is_whole = (self.declared_length).is_none_or(|length| length == self.body.len() as u64);
        let fits = trailers.is_none_or(|trailers| trailers.len() <= MAX_FIELDS);
        if let Some(mut copy) = self.copy.take().filter(|_| is_whole && fits) {
            copy.response.body = mem::take(&mut self.body).into_boxed_slice().into();
            copy.response.trailers = trailers.map(rules::kept);
            self.cache.store(&self.key, self.recording.stamp, copy);
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        (self.cache.recording).fetch_sub(self.reserved, Ordering::Relaxed);
    }
}

impl Drop for PendingRecording {
    /// If the old copy is still there, the next request may try to renew it.
    fn drop(&mut self) {
        if let Some(copy) = &self.replaces {
            copy.renew_at.store(0, Ordering::Relaxed);
        }
    }
}

/// It is false if the response's head shows that it is too long or may never end.
pub(super) fn may_fit<B: Body>(cache: &Cache, response: &Response<B>) -> bool {
    let headers = response.headers();
    let at_least = declared_length(headers).unwrap_or(response.body().size_hint().lower());
    let kind = headers.get(CONTENT_TYPE);
    at_least <= cache.max_entry.load(Ordering::Relaxed)
        && headers.len() <= MAX_FIELDS
        && !kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
}

pub(super) fn declared_length(headers: &HeaderMap) -> Option<u64> {
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

/// Whether an answer says that the caller's copy has moved, is gone or is no longer its to see.
pub(super) fn outdates(code: Code) -> bool {
    const PERMISSION_DENIED: u8 = 7;
    const UNAUTHENTICATED: u8 = 16;
    matches!(
        code,
        Code::Http(301 | 308 | 401 | 403 | 404 | 410 | 451)
            | Code::Grpc(rules::NOT_FOUND | PERMISSION_DENIED | UNAUTHENTICATED)
    )
}
