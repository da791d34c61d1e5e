//! Tells admission when a handler is only waiting for its caller's body.

use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use floodwall_core::__private::{Upload, UploadWatcher};
use floodwall_core::BoxError;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use parking_lot::Mutex;

use super::types::{Streaming, Taken, size_with};
use crate::Head;

/// A body up to this long fits in a new TCP connection's first flight.
const SHORT: u64 = 14_000;

type Piece = Option<Result<Frame<Bytes>, BoxError>>;

#[inline]
pub(crate) fn upload_of(head: &mut Head) -> Upload {
    match head.body_len() {
        Some(0) => Upload::None,
        _ if Streaming::of_body(head.body_as_any()).is_none() => Upload::None,
        Some(..=SHORT) => Upload::Short,
        _ => Upload::Long,
    }
}

pub(crate) fn watch_upload(head: &mut Head, watcher: Arc<dyn UploadWatcher>) {
    let body = head.body_as_any();
    let Some(kind) = Streaming::of_body(body) else {
        return;
    };
    let watched = Watched(Mutex::new(Reading {
        body: (kind.take)(body),
        watcher,
        state: State::New,
    }));
    (kind.put)(body, watched.boxed());
}

/// Locked only to be `Sync`.
struct Watched(Mutex<Reading>);

struct Reading {
    body: Taken,
    watcher: Arc<dyn UploadWatcher>,
    state: State,
}

enum State {
    /// The handler has not had to wait yet.
    New,
    Flowing,
    Waiting,
    /// A piece has come, and is kept back until the request has a slot again.
    Resuming(Piece, Pin<Box<dyn Future<Output = ()> + Send>>),
}

impl Reading {
    fn poll_piece(&mut self, cx: &mut Context<'_>) -> Poll<Piece> {
        loop {
            if let State::Resuming(piece, pause) = &mut self.state {
                ready!(pause.as_mut().poll(cx));
                let piece = piece.take();
                self.state = State::Flowing;
                return Poll::Ready(piece);
            }
            let Poll::Ready(piece) = Pin::new(&mut self.body).poll_frame(cx) else {
                self.note_wait(cx);
                return Poll::Pending;
            };
            if !matches!(self.state, State::Waiting) {
                return Poll::Ready(piece);
            }
            self.state = State::Flowing;
            match self.watcher.clone().arrived() {
                Some(pause) => self.state = State::Resuming(piece, pause),
                None => return Poll::Ready(piece),
            }
        }
    }

    fn note_wait(&mut self, cx: &mut Context<'_>) {
        match self.state {
            // hyper hands over a body that it already has only after the handler's first poll.
            State::New => {
                self.state = State::Flowing;
                cx.waker().wake_by_ref();
            }
            State::Flowing => {
                self.state = State::Waiting;
                self.watcher.waits();
            }
            State::Waiting | State::Resuming(..) => {}
        }
    }
}

impl Drop for Reading {
    fn drop(&mut self) {
        let state = mem::replace(&mut self.state, State::Flowing);
        if matches!(state, State::Waiting | State::Resuming(..)) {
            drop(state);
            self.watcher.dropped();
        }
    }
}

impl Body for Watched {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Piece> {
        self.0.get_mut().poll_piece(cx)
    }

    fn is_end_stream(&self) -> bool {
        let reading = self.0.lock();
        matches!(reading.state, State::New | State::Flowing) && reading.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let reading = self.0.lock();
        let kept = match &reading.state {
            State::Resuming(Some(Ok(frame)), _) => frame.data_ref().map_or(0, Bytes::len),
            _ => 0,
        };
        size_with(kept as u64, &reading.body.size_hint())
    }
}
