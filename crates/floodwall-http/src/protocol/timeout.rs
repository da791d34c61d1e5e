//! A caller's deadline on the wire: `grpc-timeout` for gRPC, and a header of our own for HTTP.

use std::time::Duration;

use floodwall_core::__private::Deadline;
use floodwall_core::{Permit, Side};
use http::{HeaderMap, HeaderName, HeaderValue, Response};

use super::classify::{self, Fault};
use super::grpc;

/// The header in which an HTTP caller says how many milliseconds it will wait.
///
/// On a failed response, it is 0 and says that the request failed for lack of that time.
pub const TIMEOUT_HEADER: HeaderName = HeaderName::from_static("floodwall-timeout-ms");

/// How long the caller will wait. A value that cannot be read is ignored.
pub fn read(headers: &HeaderMap, is_grpc: bool) -> Option<Duration> {
    if is_grpc {
        return grpc::timeout(headers);
    }
    let millis = headers.get(TIMEOUT_HEADER)?.to_str().ok()?.trim().parse();
    millis.ok().map(Duration::from_millis)
}

/// Sets how long the caller will wait, rounded down.
pub(crate) fn write(headers: &mut HeaderMap, is_grpc: bool, timeout: Duration) {
    if is_grpc {
        return grpc::set_timeout(headers, timeout);
    }
    let millis = u64::try_from(timeout.as_millis()).unwrap_or(u64::MAX);
    // A full map is no reason to fail the call.
    let _ = headers.try_insert(TIMEOUT_HEADER, millis.into());
}

/// Takes `waited` off the caller's timeout, if it has one. It stops at zero.
pub fn shorten(headers: &mut HeaderMap, is_grpc: bool, waited: Duration) {
    if let Some(timeout) = read(headers, is_grpc) {
        write(headers, is_grpc, timeout.saturating_sub(waited));
    }
}

/// Tells the caller that its request has failed for lack of time.
pub(super) fn mark_missed(response: &mut HeaderMap) {
    let _ = response.try_insert(TIMEOUT_HEADER, HeaderValue::from_static("0"));
}

/// Ends `permit` as abandoned if its request has failed since a call ran out of its caller's time.
///
/// Callers choose their deadlines. If such failures counted, any caller could open a circuit for all.
pub(super) fn excuse_request<B>(response: Option<&mut Response<B>>, permit: &mut Permit) {
    let is_missed = permit.deadline().is_some_and(Deadline::is_missed);
    if is_missed && (response.as_deref()).is_none_or(|it| has_failed(it, Side::Server)) {
        (response.into_iter()).for_each(|response| mark_missed(response.headers_mut()));
        *permit = Permit::empty();
    }
}

/// The same, for a call that a request with this deadline has made.
#[cold]
pub(super) fn excuse_call<B>(
    deadline: Deadline,
    response: Option<&Response<B>>,
    permit: &mut Permit,
) {
    let is_marked = response.is_some_and(|it| it.headers().contains_key(TIMEOUT_HEADER));
    if deadline.is_passed_on()
        && (is_marked || deadline.is_ending())
        && response.is_none_or(|it| has_failed(it, Side::Client))
    {
        Deadline::note_missed();
        *permit = Permit::empty();
    }
}

fn has_failed<B>(response: &Response<B>, side: Side) -> bool {
    let fault =
        classify::code_of(response).and_then(|code| Fault::of(code, response.headers(), side));
    !classify::is_ours(response.extensions())
        && matches!(fault, Some(Fault::Unavailable | Fault::Internal))
}
