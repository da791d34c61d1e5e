//! A deferred write's return to the layer that deferred it.

use std::ptr;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use floodwall_core::{Reason, Rejection};
use floodwall_http::__private::{Prepaid, Unserved, grpc};
use floodwall_http::Head;
use http::header::Entry;

use super::context::Context;
use super::successes::Route;
use crate::TierHandle;
use crate::journal::write::decode;
use crate::shared::Shared;

/// In the extensions of a write that is being run, until it gets to its layer.
#[derive(Clone)]
pub(super) struct Arrival(Arc<Expected>);

struct Expected {
    shared: Arc<Shared>,
    context: Option<Context>,
    /// The headers that it has for limits' keys alone, encoded as pairs.
    credentials: Bytes,
    /// Its route, or `None` if the router has sent it elsewhere.
    found: OnceLock<Option<Route>>,
}

impl Arrival {
    pub(super) fn new(shared: Arc<Shared>, context: Option<Context>, credentials: Bytes) -> Self {
        let found = OnceLock::new();
        Self(Arc::new(Expected {
            shared,
            context,
            credentials,
            found,
        }))
    }

    /// The route by which the write has gone on towards its handler, if it has.
    pub(super) fn route(&self) -> Option<Route> {
        *self.0.found.get()?
    }

    pub(super) fn was_misrouted(&self) -> bool {
        matches!(self.0.found.get(), Some(None))
    }
}

/// Notes that a deferred write has come to `tier`, and refuses one that is headed for another
/// handler than its own. Limits further in have not been paid, and get no credentials.
#[cold]
pub(crate) fn arrive(tier: &TierHandle, request: &mut Head) -> Option<Rejection> {
    let Arrival(expected) = request.extensions().get::<Arrival>()?.clone();
    if !ptr::eq(&*expected.shared, tier.shared()) {
        return None;
    }
    let extensions = request.extensions_mut();
    extensions.remove::<Arrival>();
    extensions.remove::<Prepaid>();
    extensions.remove::<Unserved>();
    // Any that the app has added for its own use stay.
    for (name, value) in decode(&expected.credentials).unwrap_or_default() {
        let name = str::from_utf8(name).unwrap_or_default();
        if let Ok(Entry::Occupied(lines)) = request.headers_mut().try_entry(name) {
            let (name, lines) = lines.remove_entry_mult();
            let others: Vec<_> = lines.filter(|line| line != value).collect();
            for line in others {
                request.headers_mut().append(&name, line);
            }
        }
    }
    let is_routed = (expected.context.as_ref()).is_none_or(|then| then.is_routed_like(request));
    let is_grpc = grpc::Flavor::of(request.headers()).is_some();
    let route = Route::of(tier.name(), request, is_grpc);
    let _ = expected.found.set(is_routed.then_some(route));
    (!is_routed).then(|| tier.refusal(Reason::Misconfigured))
}
