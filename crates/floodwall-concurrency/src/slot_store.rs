//! What a shared store does for a limit. Only [`SlotStore`] is stable.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use floodwall_core::{KeyPart, OnError, Permit, Until};

/// A store through which nodes share slots, such as `floodwall_redis::RedisStore`, which converts
/// into it. Two are equal if they are the same store.
#[derive(Clone)]
pub struct SlotStore(pub(crate) Arc<dyn SlotBackend>);

/// A shared store. No method blocks.
pub trait SlotBackend: Send + Sync {
    /// The name of one key's slots in the store.
    fn slots_address(&self, limit: &str, key: &[KeyPart<'_>]) -> Arc<str>;

    /// Asks for a slot once the future is polled. Dropping the future gives up the slot.
    fn take_slot(self: Arc<Self>, request: SlotRequest) -> PendingSlot;
}

/// One request for one slot.
#[derive(Debug)]
pub struct SlotRequest {
    /// Whose slots.
    pub address: Arc<str>,
    /// How many there are, for the whole fleet.
    pub slots: usize,
    /// How long it may wait for one.
    pub max_wait: Duration,
    /// When it gives the slot back.
    pub hold: Until,
    /// What decides if there is no answer, unless that is left to the store's settings.
    pub on_error: Option<OnError>,
    /// How many nodes share the slots then, unless they count each other.
    pub nodes: Option<u32>,
}

/// A store's next answer.
pub type PendingSlot = Pin<Box<dyn Future<Output = SlotReply> + Send>>;

/// What a store says to a [`SlotRequest`].
pub enum SlotReply {
    /// The request has a slot.
    Taken(Permit),
    /// None is free, and the request waits. The next answer is its last.
    Queued(PendingSlot),
    /// None is free, and the request can wait no longer.
    Full,
    /// There is no answer, and the request is refused.
    Unavailable,
}

impl SlotStore {
    #[doc(hidden)]
    pub fn new(backend: Arc<dyn SlotBackend>) -> Self {
        Self(backend)
    }
}

impl PartialEq for SlotStore {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for SlotStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SlotStore").finish_non_exhaustive()
    }
}

impl fmt::Debug for SlotReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Taken(_) => "Taken",
            Self::Queued(_) => "Queued",
            Self::Full => "Full",
            Self::Unavailable => "Unavailable",
        })
    }
}
