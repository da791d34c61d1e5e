//! What is left out of a stored write.

use std::borrow::Cow;

use bytes::Bytes;
use floodwall_http::__private::secrets::{is_credential_parameter, is_idempotency_header};
use http::header::{EXPECT, REFERER};
use http::{HeaderMap, HeaderName};
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::headers::{is_credential, is_hop_by_hop};
use crate::journal::write::encode;

const MAX_MEMORY: u64 = 8 << 20;

/// The credentials of the writes that this process has accepted, by id, for limits that are keyed
/// on one. They are never stored, and never reach a handler.
pub(super) struct Credentials(Cache<String, Bytes, ByLength>);

#[derive(Clone)]
struct ByLength;

impl Credentials {
    pub(super) fn new() -> Self {
        Self(Cache::with_weighter(64, MAX_MEMORY, ByLength))
    }

    pub(super) fn remember(&self, id: &str, headers: Vec<u8>) {
        if !headers.is_empty() {
            self.0.insert(id.into(), headers.into());
        }
    }

    /// The headers, encoded as pairs.
    pub(super) fn of(&self, id: &str) -> Bytes {
        self.0.get(id).unwrap_or_default()
    }

    pub(super) fn forget(&self, id: &str) {
        self.0.remove(id);
    }
}

impl Weighter<String, Bytes> for ByLength {
    fn weight(&self, id: &String, headers: &Bytes) -> u64 {
        (size_of::<(String, Bytes)>() + id.len() + headers.len()) as u64
    }
}

/// The headers that still mean something later, encoded as pairs: those to store, and credentials.
pub(super) fn split_headers(headers: &HeaderMap) -> (Vec<u8>, Vec<u8>) {
    let lasting = headers.iter().filter(|&(name, _)| {
        // floodwall's own headers give the rank and the deadline of the first call.
        let is_passing =
            name == EXPECT || name == "grpc-timeout" || name.as_str().starts_with("floodwall-");
        !(is_passing || is_hop_by_hop(name, headers))
    });
    let (secret, stored): (Vec<_>, Vec<_>) = lasting.partition(|(name, _)| is_secret(name));
    let stored = stored.into_iter().map(|(name, value)| {
        let link = value.to_str().ok().filter(|_| holds_uri(name));
        let link = link.map(|link| without_credentials(link).into_bytes().into());
        (name, link.unwrap_or(Cow::Borrowed(value.as_bytes())))
    });
    (encode(stored), encode(secret.into_iter()))
}

fn is_secret(name: &HeaderName) -> bool {
    let mut words = name.as_str().split('-');
    (is_credential(name) || words.any(|word| matches!(word, "oidc" | "otp" | "totp")))
        && !is_idempotency_header(name.as_str())
}

/// Proxies repeat the request's URI under names such as `X-Original-URI`.
fn holds_uri(name: &HeaderName) -> bool {
    let last = name.as_str().rsplit('-').next();
    name == REFERER || matches!(last, Some("uri" | "url" | "path"))
}

/// The URI without the parameters that are credentials. The others stay byte for byte.
pub(super) fn without_credentials(uri: &str) -> String {
    let Some((path, query)) = uri.split_once('?') else {
        return uri.into();
    };
    let kept = query.split('&').filter(|it| !is_credential_parameter(it));
    match &kept.collect::<Vec<_>>()[..] {
        [] => path.into(),
        kept => format!("{path}?{}", kept.join("&")),
    }
}
