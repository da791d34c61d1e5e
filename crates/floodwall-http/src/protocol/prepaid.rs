//! What limits further out know of a deferred write.

use std::time::Duration;

use http::HeaderName;

/// The header of the answer that acknowledges one. Its charge then stands, whatever `count` says.
pub const DEFERRED_ID_HEADER: HeaderName = HeaderName::from_static("floodwall-deferred-id");

/// In the extensions of one that is being run: it was charged this long ago.
///
/// It is looked for only beside [`Unserved`](super::Unserved), so other requests pay no lookup.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Prepaid(pub Duration);
