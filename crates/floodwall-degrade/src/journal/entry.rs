use std::sync::Arc;
use std::time::SystemTime;

use floodwall_core::Name;
use http::HeaderName;

/// The header in which the answer to a deferred write gives its id.
pub const DEFERRED_ID_HEADER: HeaderName = HeaderName::from_static("floodwall-deferred-id");

/// A write in the [`Journal`](super::Journal). The text in it is the caller's own.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The id that the caller was given.
    pub id: String,
    /// Its place among all writes. Later ones have higher numbers.
    pub position: u64,
    /// The name of its tier.
    pub tier: String,
    /// The request's method.
    pub method: String,
    /// The request's URI.
    pub uri: String,
    /// The length of the request's body.
    pub body_len: u64,
    /// When it was accepted.
    pub accepted_at: SystemTime,
    /// How often it has been run and failed.
    pub attempts: u32,
    /// Whether it is set aside, and so will not run unless it is retried.
    pub set_aside: bool,
    /// What last went wrong with it, such as `status 422` or `expired`.
    pub problem: Option<String>,
}

/// Which writes in a [`Journal`](super::Journal) are meant.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Selection {
    /// Every write.
    All,
    /// Those that are waiting to run.
    Waiting,
    /// Those that are set aside.
    SetAside,
    /// The one with this id.
    Id(String),
}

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
