//! Renewing a copy from a 304 (RFC 9111, 4.3.4).

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use floodwall_core::Timestamp;
use http::HeaderMap;
use http::header::{
    CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE, ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH,
    LAST_MODIFIED, VARY,
};

use super::{Stored, rules};

impl Stored {
    /// Whether a 304 is about this copy. Its caller may hold a newer one, from another replica.
    pub(super) fn is_confirmed_by(&self, request: &HeaderMap, response: &HeaderMap) -> bool {
        let ours = &self.response.headers;
        let varies_alike = rules::varies_by(response)
            .is_some_and(|names| names.iter().all(|name| self.varies_by.contains(name)));
        // A 304 should repeat the validator. If it does not, it has accepted the request's.
        let tag = response.get(ETAG).or_else(|| request.get(IF_NONE_MATCH));
        let date = (response.get(LAST_MODIFIED)).or_else(|| request.get(IF_MODIFIED_SINCE));
        varies_alike
            && match (tag, ours.get(ETAG)) {
                (Some(theirs), Some(ours)) => opaque(theirs.as_bytes()) == opaque(ours.as_bytes()),
                (Some(_), None) => false,
                (None, _) => date.is_some() && date == ours.get(LAST_MODIFIED),
            }
    }

    /// The same body as of `now`, with the headers of a 304.
    pub(super) fn renewed(&self, headers: &HeaderMap, now: Timestamp, lasts: Duration) -> Self {
        let mut newer = rules::kept(headers);
        // These describe the stored bytes.
        for name in [CONTENT_ENCODING, CONTENT_TYPE, ETAG, VARY] {
            newer.remove(name);
        }
        let mut response = self.response.clone();
        if response.headers.len() + newer.len() <= super::MAX_FIELDS {
            response.headers.extend(newer);
        }
        Self {
            response,
            varies_by: self.varies_by.clone(),
            variant: self.variant,
            received: now,
            age_when_received: rules::age(headers),
            oldest_allowed: match headers.contains_key(CACHE_CONTROL) {
                true => rules::oldest_allowed(headers),
                false => self.oldest_allowed,
            },
            renew_at: AtomicU64::new((now + lasts).as_nanos()),
        }
    }
}

/// An entity tag without its mark of weakness, which `If-None-Match` disregards.
fn opaque(tag: &[u8]) -> &[u8] {
    tag.strip_prefix(b"W/").unwrap_or(tag)
}
