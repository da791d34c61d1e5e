use std::sync::Arc;
use std::time::SystemTime;

use floodwall_core::Name;
use http::HeaderName;

/// The header in which the answer to a deferred write gives its id.
pub const DEFERRED_ID_HEADER: HeaderName = HeaderName::from_static("floodwall-deferred-id");

/// Marks, in its extensions, a request that is a deferred write being run.
///
/// Such a request has passed the limits once already, and is never deferred again.
#[derive(Clone, Debug)]
pub struct Replayed {
    pub(super) id: Arc<str>,
    pub(super) tier: Name,
    pub(super) accepted_at: SystemTime,
}

impl Replayed {
    /// The id that the caller was given.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The tier that deferred it. It runs in that tier, if there still is one of that name.
    pub fn tier(&self) -> &str {
        &self.tier
    }

    /// When the caller sent the write.
    pub fn accepted_at(&self) -> SystemTime {
        self.accepted_at
    }
}
