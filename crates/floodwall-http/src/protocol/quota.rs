use std::cmp::Reverse;

use bytes::Bytes;
use floodwall_core::{Quota, QuotaHeaders};
use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::retry_after::whole_seconds;

const X_LIMIT: HeaderName = HeaderName::from_static("x-ratelimit-limit");
const X_REMAINING: HeaderName = HeaderName::from_static("x-ratelimit-remaining");
const X_RESET: HeaderName = HeaderName::from_static("x-ratelimit-reset");
const IETF_POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");
const IETF_LIMIT: HeaderName = HeaderName::from_static("ratelimit");

/// The largest integer that a structured field can hold.
const MAX_INTEGER: u64 = 999_999_999_999_999;

/// Adds the headers that describe `quota`.
pub(super) fn announce(quota: &Quota, headers: &mut HeaderMap) {
    match quota.headers() {
        QuotaHeaders::XRateLimit => announce_x_ratelimit(quota, headers),
        QuotaHeaders::IetfDraft10 => announce_ietf(quota, headers),
        _ => {}
    }
}

fn announce_x_ratelimit(quota: &Quota, headers: &mut HeaderMap) {
    // These headers hold one limit. Among stacked layers that is the one which refused or has least
    // left, and of those with equally little, the one that keeps the caller out longest.
    let number = |name| headers.get(name)?.to_str().ok()?.parse::<u64>().ok();
    if let Some(remaining) = number(X_REMAINING) {
        let has_refused = headers.contains_key(RETRY_AFTER);
        let remaining = if has_refused { 0 } else { remaining };
        let announced = (remaining, Reverse(number(X_RESET).unwrap_or(0)));
        if announced <= (quota.remaining(), Reverse(whole_seconds(quota.reset()))) {
            return;
        }
    }
    let numbers = [
        quota.limit(),
        quota.remaining(),
        whole_seconds(quota.reset()),
    ];
    for (name, value) in [X_LIMIT, X_REMAINING, X_RESET]
        .into_iter()
        .zip(decimal(numbers))
    {
        headers.insert(name, value);
    }
}

/// The numbers as header values that share one buffer, which saves allocations.
fn decimal(mut numbers: [u64; 3]) -> [HeaderValue; 3] {
    let (mut digits, mut start) = ([0; 60], 60);
    let ranges = numbers.each_mut().map(|number| {
        let end = start;
        while start == end || *number > 0 {
            start -= 1;
            digits[start] = b'0' + (*number % 10) as u8;
            *number /= 10;
        }
        start..end
    });
    let text = Bytes::from_owner(digits);
    ranges.map(|range| HeaderValue::from_maybe_shared(text.slice(range)).expect("these are digits"))
}

fn announce_ietf(quota: &Quota, headers: &mut HeaderMap) {
    const NOT_IN_STRINGS: &AsciiSet = &CONTROLS.add(b'"').add(b'\\').add(b'%');
    let name = utf8_percent_encode(quota.rule().unwrap_or("default"), NOT_IN_STRINGS);
    let [limit, window, remaining, reset] = [
        quota.limit(),
        whole_seconds(quota.period()).max(1),
        quota.remaining(),
        whole_seconds(quota.reset()),
    ]
    .map(|number| number.min(MAX_INTEGER));
    let unit = match quota.is_bytes() {
        true => ";qu=\"content-bytes\"",
        false => "",
    };
    for (header, text) in [
        (
            IETF_POLICY,
            format!("\"{name}\";q={limit}{unit};w={window}"),
        ),
        (IETF_LIMIT, format!("\"{name}\";r={remaining};t={reset}")),
    ] {
        if let Ok(value) = text.try_into() {
            headers.append(header, value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_any_length_are_written_whole() {
        for numbers in [[0, 10, 907], [u64::MAX; 3]] {
            assert_eq!(decimal(numbers), numbers.map(HeaderValue::from));
        }
    }
}
