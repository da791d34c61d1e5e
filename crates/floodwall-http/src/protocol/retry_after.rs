use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::{DATE, HeaderName, RETRY_AFTER};

use super::grpc;

/// How long these headers or trailers ask a client to wait, by `Retry-After` or gRPC's pushback.
///
/// The time is the sender's own, so cap it before you sleep.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: HeaderName| Some(headers.get(name)?.to_str().ok()?.trim());
    if let Some(millis) = text(grpc::PUSHBACK) {
        return millis.parse().ok().map(Duration::from_millis);
    }
    let value = text(RETRY_AFTER)?;
    if let Ok(seconds) = value.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let until = httpdate::parse_http_date(value).ok()?;
    // A date is measured from the sender's `Date`, since its clock and ours may differ.
    let sent = text(DATE).and_then(|date| httpdate::parse_http_date(date).ok());
    let wait = until.duration_since(sent.unwrap_or_else(SystemTime::now));
    Some(wait.unwrap_or_default())
}

/// Whole seconds, rounded up, so that a caller who waits that long is not early.
pub(super) fn whole_seconds(duration: Duration) -> u64 {
    let partial = u64::from(duration.subsec_nanos() > 0);
    duration.as_secs().saturating_add(partial)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(headers: &[(&'static str, &str)]) -> Option<Duration> {
        let parsed =
            |&(name, value): &(_, &str)| (HeaderName::from_static(name), value.parse().unwrap());
        retry_after(&headers.iter().map(parsed).collect())
    }

    #[test]
    fn seconds_dates_and_pushback_are_read() {
        let sent = ("date", "Sun, 06 Nov 1994 08:49:00 GMT");
        let until = ("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT");
        assert_eq!(read(&[("retry-after", "3")]), Some(Duration::from_secs(3)));
        assert_eq!(read(&[sent, until]), Some(Duration::from_secs(37)));
        assert_eq!(read(&[until]), Some(Duration::ZERO));
        assert_eq!(
            read(&[("grpc-retry-pushback-ms", "40")]),
            Some(Duration::from_millis(40))
        );
    }

    #[test]
    fn nonsense_asks_for_no_wait() {
        assert_eq!(read(&[("retry-after", "soon")]), None);
        assert_eq!(read(&[("retry-after", "-3")]), None);
        assert_eq!(read(&[("grpc-retry-pushback-ms", "-1")]), None);
    }
}
