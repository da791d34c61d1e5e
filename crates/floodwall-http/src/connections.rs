//! A cap on open connections, for `axum::serve`.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll};

use axum::serve::{Listener, ListenerExt, TapIo};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::Notify;

/// Caps how many connections are open at once. Clones share the count.
///
/// At the cap nothing is accepted, so new connections wait in the kernel's backlog until one
/// closes. An upgraded connection, such as a WebSocket, counts for as long as it lasts.
///
/// ```no_run
/// use std::net::SocketAddr;
/// use floodwall_http::ConnectionCap;
///
/// # async fn serve(app: axum::Router) -> std::io::Result<()> {
/// let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
/// let listener = ConnectionCap::new(10_000).apply(listener);
/// axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct ConnectionCap(Arc<State>);

#[derive(Debug)]
struct State {
    max: AtomicUsize,
    open: AtomicUsize,
    changed: Notify,
}

/// axum gives connect info for any listener inside a `TapIo`, and lets no other crate do so.
type WithConnectInfo<L> = TapIo<L, fn(&mut <L as Listener>::Io)>;

impl ConnectionCap {
    /// A cap of `max` connections. At 0 none is accepted.
    pub fn new(max: usize) -> Self {
        Self(Arc::new(State {
            max: AtomicUsize::new(max),
            open: AtomicUsize::new(0),
            changed: Notify::new(),
        }))
    }

    /// Puts `listener` under the cap, which several listeners can share. Connect info still works.
    pub fn apply<L: Listener>(&self, listener: L) -> WithConnectInfo<CappedListener<L>> {
        let cap = self.clone();
        CappedListener { listener, cap }.tap_io(|_| {})
    }

    /// How many connections are open.
    pub fn open(&self) -> usize {
        self.0.open.load(SeqCst)
    }

    /// The cap.
    pub fn max(&self) -> usize {
        self.0.max.load(SeqCst)
    }

    /// Changes the cap. Lowering it closes nothing.
    pub fn set_max(&self, max: usize) {
        self.0.max.store(max, SeqCst);
        self.0.changed.notify_waiters();
    }

    fn try_take(&self) -> bool {
        let take = |open| (open < self.max()).then(|| open + 1);
        self.0.open.fetch_update(SeqCst, SeqCst, take).is_ok()
    }

    async fn until(&self, is_done: impl Fn(&Self) -> bool) {
        loop {
            let changed = self.0.changed.notified();
            if is_done(self) {
                return;
            }
            changed.await;
        }
    }
}

/// A listener under a [`ConnectionCap`].
#[derive(Debug)]
pub struct CappedListener<L> {
    listener: L,
    cap: ConnectionCap,
}

impl<L: Listener> Listener for CappedListener<L> {
    type Io = CappedIo<L::Io>;
    type Addr = L::Addr;

    async fn accept(&mut self) -> (Self::Io, L::Addr) {
        // The place is taken only after accepting, so that an idle listener holds none.
        self.cap.until(|cap| cap.open() < cap.max()).await;
        let (io, address) = self.listener.accept().await;
        self.cap.until(ConnectionCap::try_take).await;
        let cap = self.cap.clone();
        (CappedIo { io, cap }, address)
    }

    fn local_addr(&self) -> io::Result<L::Addr> {
        self.listener.local_addr()
    }
}

/// A connection that counts towards a [`ConnectionCap`] until it is dropped.
#[derive(Debug)]
pub struct CappedIo<T> {
    io: T,
    cap: ConnectionCap,
}

impl<T> CappedIo<T> {
    /// The connection itself.
    pub fn get_ref(&self) -> &T {
        &self.io
    }
}

impl<T> Drop for CappedIo<T> {
    fn drop(&mut self) {
        self.cap.0.open.fetch_sub(1, SeqCst);
        self.cap.0.changed.notify_waiters();
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for CappedIo<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, buffer)
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for CappedIo<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
