//! Throws away the rest of a refused upload.
//!
//! hyper closes an HTTP/1 connection whose request body is dropped unread. Many clients send all of
//! the body before they read, so they would see a broken pipe and never the refusal.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use http::header::EXPECT;
use http::{Request, Version};
use http_body::Body;
use http_body_util::BodyExt;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::coop::consume_budget;
use tokio::time::timeout;

use super::buffered::BufferedBody;
use super::types::{self, Taken};

const MAX_BYTES: u64 = 64 << 20;
/// nginx's `lingering_time` and `lingering_timeout`.
const MAX_TIME: Duration = Duration::from_secs(30);
const MAX_PAUSE: Duration = Duration::from_secs(5);

/// One for each body that is being discarded.
static SLOTS: Semaphore = Semaphore::const_new(1024);

/// Spawns a task that reads the request's body to its end, within bounds. The answer does not wait
/// for it.
pub(crate) fn spawn_discard<B: Body + 'static>(request: Request<B>) {
    let (head, body) = request.into_parts();
    // HTTP/2 ends one stream and keeps the connection.
    if head.version > Version::HTTP_11
        || body.is_end_stream()
        || body.size_hint().lower() > MAX_BYTES
    {
        return;
    }
    // This caller waits to be asked for its body, and reading would ask.
    if head.headers.contains_key(EXPECT) && head.extensions.get::<BufferedBody>().is_none() {
        return;
    }
    let (Ok(runtime), Ok(slot)) = (Handle::try_current(), SLOTS.try_acquire()) else {
        return;
    };
    let Some(mut body) = types::into_taken(body) else {
        return;
    };
    // A short body has often arrived already, and needs no task.
    match Pin::new(&mut body).poll_frame(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(None | Some(Err(_))) => return,
        _ if body.is_end_stream() => return,
        _ => {}
    }
    runtime.spawn(async move {
        let _ = timeout(MAX_TIME, discard(body)).await;
        drop(slot);
    });
}

async fn discard(mut body: Taken) {
    let mut bytes = 0;
    while bytes <= MAX_BYTES
        && let Ok(Some(Ok(frame))) = timeout(MAX_PAUSE, body.frame()).await
    {
        bytes += frame.data_ref().map_or(0, |data| data.len() as u64);
        // A body that is always ready must not keep the thread.
        consume_budget().await;
    }
}
