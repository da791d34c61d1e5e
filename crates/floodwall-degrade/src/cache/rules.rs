//! What a shared cache may store and reuse (RFC 9111 and RFC 5861).

use std::time::Duration;

use floodwall_core::Code;
use floodwall_http::__private::grpc;
use http::header::{self, ACCEPT_ENCODING, AGE, CACHE_CONTROL, CONTENT_ENCODING, PRAGMA, VARY};
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::headers::{is_credential, is_hop_by_hop, items};

/// The directives that keep a response for the request that it answers.
const FORBID_SHARING: [&str; 3] = ["no-store", "private", "no-cache"];
/// The directives that forbid serving it once it is stale.
const FORBID_STALE: [&str; 3] = ["must-revalidate", "proxy-revalidate", "s-maxage"];

/// The request headers that make an answer partial or conditional.
pub(super) const CONDITIONS: [HeaderName; 6] = [
    header::RANGE,
    header::IF_RANGE,
    header::IF_MATCH,
    header::IF_NONE_MATCH,
    header::IF_MODIFIED_SINCE,
    header::IF_UNMODIFIED_SINCE,
];

/// gRPC's status for what does not exist.
pub(super) const NOT_FOUND: u8 = 5;

pub(super) fn request_forbids_storing(headers: &HeaderMap) -> bool {
    directive(headers, "no-store").is_some()
}

/// Whether the status tells of what was asked for, and not of the caller or of one attempt.
pub(super) fn is_about_the_resource(code: Code) -> bool {
    matches!(
        code,
        Code::Http(200 | 203 | 204 | 206 | 300 | 301 | 304 | 308 | 404 | 410)
            | Code::Grpc(0 | NOT_FOUND)
    )
}

/// Whether no other request may have the response, however fresh it is.
pub(super) fn response_forbids_sharing(headers: &HeaderMap) -> bool {
    (FORBID_SHARING.iter()).any(|name| directive(headers, name).is_some())
        || items(headers, VARY).any(|name| name == b"*")
        || (!headers.contains_key(CACHE_CONTROL)
            && items(headers, PRAGMA).any(|item| item.eq_ignore_ascii_case(b"no-cache")))
}

pub(super) fn response_forbids_reuse(headers: &HeaderMap) -> bool {
    response_forbids_sharing(headers)
        || (FORBID_STALE.iter()).any(|name| directive(headers, name).is_some())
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
    let kept = shareable(headers).filter(|(name, _)| !is_for_a_fresh_answer(name));
    kept.filter_map(|(name, value)| {
        let value = HeaderValue::from_bytes(value.as_bytes()).ok()?;
        Some((name.clone(), value))
    })
    .collect()
}

/// The headers or trailers that another request gets with a fresh response.
pub(super) fn shared(headers: &HeaderMap) -> HeaderMap {
    (shareable(headers).map(|(name, value)| (name.clone(), value.clone()))).collect()
}

/// Leaves out what is about one connection or one caller.
fn shareable(headers: &HeaderMap) -> impl Iterator<Item = (&HeaderName, &HeaderValue)> {
    headers.iter().filter(|&(name, _)| {
        let is_credential = is_credential(name) && name != header::ACCESS_CONTROL_ALLOW_CREDENTIALS;
        !(is_credential || is_hop_by_hop(name, headers) || name.as_str().contains("ratelimit"))
    })
}

/// Whether a response header could get a substitute cached further out, or is set anew for one.
fn is_for_a_fresh_answer(name: &HeaderName) -> bool {
    const CACHING: [&str; 4] = ["age", "expires", "surrogate-control", "x-accel-expires"];
    let name = name.as_str();
    CACHING.contains(&name) || name.ends_with("cache-control") || name == "content-length"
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
