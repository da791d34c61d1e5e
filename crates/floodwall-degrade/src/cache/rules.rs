//! What a shared cache may store and reuse (RFC 9111 and RFC 5861).

use std::time::Duration;

use floodwall_http::__private::grpc;
use http::header::{self, ACCEPT_ENCODING, AGE, CACHE_CONTROL, CONTENT_ENCODING, PRAGMA, VARY};
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::headers::{is_credential, is_hop_by_hop, items};

/// The directives that forbid storing a response, or serving it without asking its origin.
const FORBIDDING: [&str; 6] = [
    "no-store",
    "private",
    "no-cache",
    "must-revalidate",
    "proxy-revalidate",
    "s-maxage",
];

pub(super) fn request_forbids_storing(headers: &HeaderMap) -> bool {
    directive(headers, "no-store").is_some()
}

pub(super) fn response_forbids_reuse(headers: &HeaderMap) -> bool {
    (FORBIDDING.iter()).any(|name| directive(headers, name).is_some())
        || items(headers, VARY).any(|name| name == b"*")
        || (!headers.contains_key(CACHE_CONTROL)
            && items(headers, PRAGMA).any(|item| item.eq_ignore_ascii_case(b"no-cache")))
}

/// The age past which the response's own `stale-if-error` forbids its use.
pub(super) fn oldest_allowed(headers: &HeaderMap) -> Duration {
    let seconds_of = |name| directive(headers, name).and_then(seconds);
    match seconds_of("stale-if-error") {
        Some(stale) => stale.saturating_add(seconds_of("max-age").unwrap_or_default()),
        None => Duration::MAX,
    }
}

/// How long the response has already been in other caches.
pub(super) fn age(headers: &HeaderMap) -> Duration {
    let age = items(headers, AGE).next().and_then(seconds);
    age.unwrap_or_default()
}

/// The request headers that the response depends on; `None` if they cannot be made out.
///
/// A compressed response depends on what its caller accepts, whether or not it says so.
pub(super) fn varies_by(headers: &HeaderMap) -> Option<Vec<HeaderName>> {
    let named = items(headers, VARY).map(|name| HeaderName::from_bytes(name).ok());
    let mut names: Vec<_> = named.collect::<Option<_>>()?;
    if headers.contains_key(CONTENT_ENCODING) {
        names.push(ACCEPT_ENCODING);
    }
    if grpc::Flavor::of(headers).is_some() && headers.contains_key("grpc-encoding") {
        names.push(HeaderName::from_static("grpc-accept-encoding"));
    }
    Some(names)
}

/// The headers or trailers to store. Values are copied, as they may share a far larger buffer.
pub(super) fn kept(headers: &HeaderMap) -> HeaderMap {
    let kept = (headers.iter())
        .filter(|(name, _)| !is_hop_by_hop(name, headers) && !is_for_one_exchange(name));
    kept.filter_map(|(name, value)| {
        let value = HeaderValue::from_bytes(value.as_bytes()).ok()?;
        Some((name.clone(), value))
    })
    .collect()
}

/// Whether a response header is about one caller, or could get a substitute cached further out.
fn is_for_one_exchange(name: &HeaderName) -> bool {
    const CACHING: [&str; 4] = ["age", "expires", "surrogate-control", "x-accel-expires"];
    let is_credential = is_credential(name) && name != header::ACCESS_CONTROL_ALLOW_CREDENTIALS;
    let name = name.as_str();
    is_credential
        || CACHING.contains(&name)
        || name.ends_with("cache-control")
        || name.contains("ratelimit")
        || name == "content-length"
}

/// The argument of a `Cache-Control` directive, which is empty if it has none.
fn directive<'a>(headers: &'a HeaderMap, wanted: &str) -> Option<&'a [u8]> {
    // A semicolon is a common slip for a comma, and must not hide `private`.
    let mut all = items(headers, CACHE_CONTROL).flat_map(|item| item.split(|&byte| byte == b';'));
    all.find_map(|item| {
        let mut halves = item.splitn(2, |&byte| byte == b'=').map(<[u8]>::trim_ascii);
        let is_wanted = halves.next()?.eq_ignore_ascii_case(wanted.as_bytes());
        is_wanted.then(|| halves.next().unwrap_or_default())
    })
}

fn seconds(text: &[u8]) -> Option<Duration> {
    let text = str::from_utf8(text).ok()?.trim_matches('"');
    text.parse().ok().map(Duration::from_secs)
}
