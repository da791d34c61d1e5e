//! Where copies are filed.

use crate::digest::Digest;

/// A URI, whoever asks for it and however.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Resource(pub(super) Digest);

/// One read of a [`Resource`] by one caller, under one tier's settings.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CacheKey {
    pub(super) resource: Resource,
    pub(super) digest: Digest,
    pub(super) audience: Audience,
}

/// Who has a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Audience {
    OneCaller,
    Many,
}
