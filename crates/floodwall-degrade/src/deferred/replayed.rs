use std::net::SocketAddr;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use floodwall_core::Name;
use floodwall_http::Attrs;
use http::{HeaderName, Request};
use http_body_util::Full;

use super::context::Context;
use crate::journal::write::{StoredWrite, decode};

/// The header in which the answer to a deferred write gives its id.
pub const DEFERRED_ID_HEADER: HeaderName = floodwall_http::__private::DEFERRED_ID_HEADER;

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// Marks, in its extensions, a request that is a deferred write being run.
///
/// Such a request has been charged to its rate limits already, and is never deferred again.
#[derive(Clone, Debug)]
pub struct Replayed {
    id: Arc<str>,
    tier: Name,
    accepted_at: SystemTime,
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

/// The request to run, with these encoded `credentials`, unless the stored write makes no sense.
pub(super) fn to_request(
    stored: &StoredWrite,
    context: Option<&Context>,
    credentials: &[u8],
) -> Option<Request<Full<Bytes>>> {
    let write = stored.is_sound.then_some(&stored.write)?;
    let mut request = Request::builder().method(&*write.method).uri(&write.uri);
    for (name, value) in [decode(&write.headers)?, decode(credentials)?].concat() {
        request = request.header(name, value);
    }
    if !request.headers_ref()?.contains_key(IDEMPOTENCY_KEY) {
        request = request.header(IDEMPOTENCY_KEY, format!("\"{}\"", write.id));
    }
    let text = |(name, value)| Some((str::from_utf8(name).ok()?, str::from_utf8(value).ok()?));
    let attrs: Attrs = (decode(&write.attrs)?.into_iter().map(text)).collect::<Option<_>>()?;
    if !attrs.is_empty() {
        request = request.extension(attrs);
    }
    if let Some(peer) = context.and_then(|context| context.peer) {
        request = request.extension(SocketAddr::new(peer, 0));
    }
    let replayed = Replayed {
        id: write.id.as_str().into(),
        tier: write.tier.clone(),
        accepted_at: write.accepted_at.into(),
    };
    let body = Full::new(write.body.clone());
    request.extension(replayed).body(body).ok()
}
