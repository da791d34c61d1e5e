//! What admission needs to know of a request, whatever its type. Each protocol fills it in.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

/// How to look at requests of type `Req`. A gate that does not use it pays nothing for it.
pub struct Inspector<Req: ?Sized> {
    /// Finds the request's route.
    pub route: fn(&Req) -> RouteName<'_>,
    /// Finds whether its caller may still be sending it.
    pub upload: fn(&mut Req) -> Upload,
    /// Has the watcher hear of each wait for its body.
    pub watch: fn(&mut Req, Arc<dyn UploadWatcher>),
}

impl<Req: ?Sized> Inspector<Req> {
    /// For requests that all have the same route, and no body.
    pub const NONE: Self = Self {
        route: |_| RouteName::NONE,
        upload: |_| Upload::None,
        watch: |_, _| {},
    };
}

impl<Req: ?Sized> fmt::Debug for Inspector<Req> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inspector").finish_non_exhaustive()
    }
}

/// Names the requests that one handler serves. It can hold a caller's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RouteName<'a> {
    /// The upstream, on a client.
    pub host: &'a str,
    /// A router's pattern, a gRPC method or the start of a path.
    pub path: &'a str,
}

impl RouteName<'_> {
    /// The route of work that has none.
    pub const NONE: Self = Self { host: "", path: "" };
}

/// What a caller may still have to send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upload {
    /// Nothing, or nothing that can be watched.
    None,
    /// A body so short that it usually comes with the head.
    Short,
    /// A long body, or one of unknown length.
    Long,
}

/// Hears when a handler waits for its caller.
pub trait UploadWatcher: Send + Sync {
    /// The handler waits for more of the body.
    fn waits(&self);

    /// More has come. The handler gets it once the future, if there is one, has ended.
    fn arrived(self: Arc<Self>) -> Option<Pin<Box<dyn Future<Output = ()> + Send>>>;

    /// The handler has dropped the body while it waited, and goes on without it.
    fn dropped(&self);
}
