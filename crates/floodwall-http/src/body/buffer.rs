//! What has been read of a body, and the body that plays it back.

use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use floodwall_core::{BoxError, Reason};
use http_body::{Body, Frame, SizeHint};
use parking_lot::Mutex;

use super::memory::Reserved;
use super::sniff::{Format, Sniffer};
use super::types::{Taken, size_with};

/// A body that is always ready must not keep the thread, nor outrun its timeout.
const FRAMES_PER_POLL: usize = 256;

/// What one rule wants of a body.
#[derive(Clone, Copy, Debug)]
pub(super) struct Need {
    pub(super) format: Format,
    pub(super) max_body: u64,
    pub(super) body_memory: u64,
}

/// How a read ended well.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Read {
    Whole,
    OtherFormat,
}

/// A body, in order: `earlier`, `latest`, `ending`, `rest`.
pub(super) struct Buffer {
    /// Pieces are joined, so that a million tiny ones cost no more than their bytes.
    earlier: BytesMut,
    /// Apart, so that a body in one piece is never copied.
    latest: Bytes,
    /// The trailers, or the error.
    ending: Option<Result<Frame<Bytes>, BoxError>>,
    rest: Option<Taken>,
    has_exact_length: bool,
    is_whole: bool,
    /// Whether a [`Playback`] has it, which nothing has begun to consume.
    pub(super) is_standing_in: bool,
    /// Why no more is read. It lasts, so that each further rule does not wait again.
    pub(super) failure: Option<Reason>,
    pub(super) waited: Duration,
    pub(super) reserved: Reserved,
    sniffer: Sniffer,
}

impl Buffer {
    pub(super) fn new(body: Taken, reserved: Reserved) -> Self {
        Self {
            has_exact_length: body.size_hint().exact().is_some(),
            rest: Some(body),
            is_whole: false,
            is_standing_in: true,
            ..Self::whole(Bytes::new(), reserved)
        }
    }

    /// A body that was in memory already.
    pub(super) fn whole(bytes: Bytes, reserved: Reserved) -> Self {
        let mut sniffer = Sniffer::default();
        sniffer.feed(&bytes);
        Self {
            earlier: BytesMut::new(),
            latest: bytes,
            ending: None,
            rest: None,
            has_exact_length: true,
            is_whole: true,
            is_standing_in: false,
            failure: None,
            waited: Duration::ZERO,
            reserved,
            sniffer,
        }
    }

    /// Reads until `need` is met or cannot be.
    pub(super) fn poll_read(
        &mut self,
        need: Need,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Read, Reason>> {
        for _ in 0..FRAMES_PER_POLL {
            if let Some(verdict) = self.verdict(need) {
                return Poll::Ready(verdict);
            }
            let Some(rest) = &mut self.rest else {
                return Poll::Ready(Err(Reason::BodyBroken));
            };
            let frame = ready!(Pin::new(rest).poll_frame(cx));
            self.keep(frame, need);
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// All that has been read.
    pub(super) fn bytes(&mut self) -> Bytes {
        if !self.earlier.is_empty() {
            self.earlier.extend_from_slice(&self.latest);
            self.latest = mem::take(&mut self.earlier).freeze();
        }
        self.latest.clone()
    }

    pub(super) fn len(&self) -> u64 {
        self.sniffer.buffered()
    }

    fn verdict(&self, need: Need) -> Option<Result<Read, Reason>> {
        // A length that is only announced is held against a body once it looks like the format.
        let announced = match &self.rest {
            Some(rest) if self.len() > 0 || need.format == Format::Raw => rest.size_hint().lower(),
            _ => 0,
        };
        if self.sniffer.rules_out(need.format, need.max_body) {
            Some(Ok(Read::OtherFormat))
        } else if self.len().saturating_add(announced) > need.max_body {
            Some(Err(Reason::BodyTooLarge))
        } else if self.is_whole {
            Some(Ok(Read::Whole))
        } else {
            self.failure.map(Err)
        }
    }

    fn keep(&mut self, frame: Option<Result<Frame<Bytes>, BoxError>>, need: Need) {
        match frame.map(|frame| frame.map(Frame::into_data)) {
            Some(Ok(Ok(data))) => return self.keep_data(data, need),
            Some(Ok(Err(trailers))) => self.ending = Some(Ok(trailers)),
            Some(Err(error)) => {
                self.ending = Some(Err(error));
                self.failure = Some(Reason::BodyBroken);
            }
            None => {}
        }
        self.is_whole = self.failure.is_none();
        self.rest = None;
    }

    fn keep_data(&mut self, data: Bytes, need: Need) {
        self.sniffer.feed(&data);
        if !self.reserved.grow(data.len(), need.body_memory) {
            self.failure = Some(Reason::Overloaded);
        }
        let previous = mem::replace(&mut self.latest, data);
        self.earlier.extend_from_slice(&previous);
    }

    fn unplayed(&self) -> u64 {
        (self.earlier.len() + self.latest.len()) as u64
    }
}

/// Stands in a request for the body that was taken out, and gives all that it would have given.
pub(super) struct Playback(pub(super) Arc<Mutex<Buffer>>);

impl Body for Playback {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let buffer = &mut *self.0.lock();
        buffer.is_standing_in = false;
        buffer.reserved.release();
        let data = match buffer.earlier.is_empty() {
            true => mem::take(&mut buffer.latest),
            false => mem::take(&mut buffer.earlier).freeze(),
        };
        match &mut buffer.rest {
            _ if !data.is_empty() => Poll::Ready(Some(Ok(Frame::data(data)))),
            Some(rest) => Pin::new(rest).poll_frame(cx),
            None => Poll::Ready(buffer.ending.take()),
        }
    }

    fn is_end_stream(&self) -> bool {
        let buffer = self.0.lock();
        buffer.unplayed() == 0
            && buffer.ending.is_none()
            && buffer.rest.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let buffer = self.0.lock();
        let rest = match &buffer.rest {
            Some(rest) => rest.size_hint(),
            // A length that was unknown stays so: over HTTP/1, announcing one drops the trailers.
            None if buffer.has_exact_length && buffer.is_whole => SizeHint::with_exact(0),
            None => SizeHint::new(),
        };
        size_with(buffer.unplayed(), &rest)
    }
}

impl Drop for Playback {
    // The request's extensions share the buffer, and must not keep the connection's body open.
    fn drop(&mut self) {
        let mut buffer = self.0.lock();
        buffer.is_standing_in = false;
        buffer.reserved.release();
        (buffer.earlier, buffer.latest) = Default::default();
        let rest = buffer.rest.take();
        drop(buffer);
        drop(rest);
    }
}
