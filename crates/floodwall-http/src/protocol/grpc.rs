//! The few headers that make an HTTP exchange a gRPC call.

use std::time::Duration;

use floodwall_core::{Reason, Rejection, Side};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, utf8_percent_encode};

/// The header or trailer that holds a call's status code.
pub const STATUS: HeaderName = HeaderName::from_static("grpc-status");
/// The header or trailer in which a server says how many milliseconds to wait before a retry. A
/// value that is negative or unreadable means not to retry.
pub const PUSHBACK: HeaderName = HeaderName::from_static("grpc-retry-pushback-ms");
const MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
const TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");

const CANCELLED: u8 = 1;
pub(super) const UNKNOWN: u8 = 2;
const INVALID_ARGUMENT: u8 = 3;
const DEADLINE_EXCEEDED: u8 = 4;
/// The status code of a call refused for lack of quota or room.
pub const RESOURCE_EXHAUSTED: u8 = 8;
const UNIMPLEMENTED: u8 = 12;
const INTERNAL: u8 = 13;
/// The status code of a call that the service cannot take for now.
pub const UNAVAILABLE: u8 = 14;
const DATA_LOSS: u8 = 15;

/// The units of `grpc-timeout` in nanoseconds, finest first.
const TIMEOUT_UNITS: [(char, u64); 6] = [
    ('n', 1),
    ('u', 1_000),
    ('m', 1_000_000),
    ('S', 1_000_000_000),
    ('M', 60_000_000_000),
    ('H', 3_600_000_000_000),
];
const MAX_TIMEOUT_COUNT: u32 = 99_999_999;

/// The kinds of gRPC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flavor {
    /// gRPC over HTTP/2, with the status in the trailers.
    Native,
    /// gRPC-Web, with the status in the body.
    Web,
}

impl Flavor {
    /// The kind of gRPC that a request or response is, by its `Content-Type`.
    #[inline]
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        // Every answer is asked this. Among few headers, looking at each is quicker than hashing.
        let content_type = match headers.keys_len() {
            ..=8 => headers.iter().find(|(name, _)| **name == CONTENT_TYPE)?.1,
            _ => headers.get(CONTENT_TYPE)?,
        };
        Self::of_content_type(content_type)
    }

    #[inline]
    pub(super) fn of_content_type(content_type: &HeaderValue) -> Option<Self> {
        match content_type.as_bytes().strip_prefix(b"application/grpc")? {
            [] | [b'+' | b';', ..] => Some(Self::Native),
            [b'-', b'w', b'e', b'b', ..] => Some(Self::Web),
            _ => None,
        }
    }

    /// The `Content-Type` of an answer of this kind.
    pub const fn content_type(self) -> HeaderValue {
        HeaderValue::from_static(match self {
            Self::Native => "application/grpc",
            Self::Web => "application/grpc-web",
        })
    }
}

/// The status code in these headers or trailers. One that cannot be read is `UNKNOWN`.
pub fn status(headers: &HeaderMap) -> Option<u8> {
    let code = headers.get(STATUS)?.to_str().ok();
    Some(code.and_then(|code| code.parse().ok()).unwrap_or(UNKNOWN))
}

/// Whether a call that ended with `code`, in these headers or trailers, shows that its service failed.
#[inline]
pub fn is_failure(code: u8, headers: &HeaderMap, side: Side) -> bool {
    /// How tonic's `INTERNAL` begins when it cannot read a request: what HTTP would answer with 400.
    const BAD_REQUESTS: [&str; 5] = [
        "Missing request message",
        "More than one request message",
        "Unexpected EOF decoding stream",
        "failed to decode Protobuf message",
        "protocol error: received message with",
    ];
    match (code, side) {
        // A client that cancels gets no status, so this one is the upstream's doing. It is how a
        // tonic server reports its own timeout.
        (CANCELLED, Side::Client) => true,
        // A handler says it too when its caller has left, so only a timeout that it passes on counts.
        (CANCELLED, Side::Server) => message_starts(headers, &["Timeout expired"]),
        (INTERNAL, Side::Server) => !message_starts(headers, &BAD_REQUESTS),
        (UNKNOWN | DEADLINE_EXCEEDED | INTERNAL | UNAVAILABLE | DATA_LOSS, _) => true,
        _ => false,
    }
}

/// Whether floodwall or tonic refused the call for lack of room: what HTTP would answer with 503.
/// A spent quota has the same code, so only the message tells.
#[inline]
pub fn is_shed(code: u8, headers: &HeaderMap) -> bool {
    const MESSAGES: [&str; 2] = [Reason::Overloaded.description(), "Too many active requests"];
    code == RESOURCE_EXHAUSTED && message_starts(headers, &MESSAGES)
}

#[cold]
fn message_starts(headers: &HeaderMap, starts: &[&str]) -> bool {
    headers.get(MESSAGE).is_some_and(|message| {
        let decoded = percent_decode(message.as_bytes());
        (starts.iter()).any(|start| decoded.clone().take(start.len()).eq(start.bytes()))
    })
}

/// The service and the method, if the path has the form `/package.Service/Method`.
pub fn split_path(path: &str) -> Option<(&str, &str)> {
    let is_identifier = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    let mut segments = path.rsplit('/');
    let (method, service) = (segments.next()?, segments.next()?);
    (is_identifier(method) && service.split('.').all(is_identifier)).then_some((service, method))
}

/// The status code with which a gRPC call is refused for `reason`.
pub fn refusal_code(reason: Reason) -> u8 {
    match reason {
        _ if reason.is_quota() => RESOURCE_EXHAUSTED,
        Reason::Overloaded | Reason::BodyTooLarge => RESOURCE_EXHAUSTED,
        Reason::DeadlineTooShort | Reason::BodyTimeout => DEADLINE_EXCEEDED,
        Reason::MissingKey | Reason::BodyBroken => INVALID_ARGUMENT,
        Reason::BodyCompressed => UNIMPLEMENTED,
        Reason::Misconfigured => INTERNAL,
        _ => UNAVAILABLE,
    }
}

/// The headers of a trailers-only refusal.
pub(super) fn refusal_headers(flavor: Flavor, rejection: &Rejection) -> HeaderMap {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, flavor.content_type());
    headers.insert(STATUS, u16::from(refusal_code(rejection.reason())).into());
    let message = utf8_percent_encode(&rejection.to_string(), ESCAPED).to_string();
    if let Ok(message) = message.try_into() {
        headers.insert(MESSAGE, message);
    }
    if let Some(wait) = rejection.retry_after() {
        let millis = i32::try_from(wait.as_nanos().div_ceil(1_000_000));
        headers.insert(PUSHBACK, millis.unwrap_or(i32::MAX).into());
    }
    headers
}

/// The caller's `grpc-timeout`. A malformed one is ignored, as tonic ignores it.
pub fn timeout(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(TIMEOUT)?.to_str().ok()?;
    TIMEOUT_UNITS.iter().find_map(|&(unit, nanos)| {
        let count: u32 = text.strip_suffix(unit)?.parse().ok()?;
        (count <= MAX_TIMEOUT_COUNT).then(|| Duration::from_nanos(nanos) * count)
    })
}

/// Sets `grpc-timeout`, in the finest unit that can hold it.
pub(super) fn set_timeout(headers: &mut HeaderMap, timeout: Duration) {
    let text = TIMEOUT_UNITS.iter().find_map(|&(unit, nanos)| {
        let count = timeout.as_nanos() / u128::from(nanos);
        (count <= MAX_TIMEOUT_COUNT.into()).then(|| format!("{count}{unit}"))
    });
    if let Some(value) = text.and_then(|text| text.try_into().ok()) {
        // A full map is no reason to fail the call.
        let _ = headers.try_insert(TIMEOUT, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_timeout(text: &'static str) -> HeaderMap {
        HeaderMap::from_iter([(TIMEOUT, HeaderValue::from_static(text))])
    }

    #[test]
    fn timeouts_are_read_in_every_unit_and_malformed_ones_ignored() {
        let read = |text| timeout(&with_timeout(text));
        assert_eq!(read("250m"), Some(Duration::from_millis(250)));
        assert_eq!(read("2M"), Some(Duration::from_secs(120)));
        assert_eq!(
            read("99999999H"),
            Some(Duration::from_secs(99_999_999 * 3600))
        );
        for malformed in ["", "S", "5", "-1S", "1.5S", "100000000n", "5s"] {
            assert_eq!(read(malformed), None, "{malformed}");
        }
    }

    #[test]
    fn a_written_timeout_keeps_to_eight_digits() {
        let written = |millis| {
            let mut headers = HeaderMap::new();
            set_timeout(&mut headers, Duration::from_millis(millis));
            headers[TIMEOUT].clone()
        };
        assert_eq!(written(750), "750000u");
        assert_eq!(written(3_599_999), "3599999m");
        assert_eq!(written(0), "0n");
    }
}
