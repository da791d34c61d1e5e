//! What makes two requests the same. One caller's answer must never reach another.

use floodwall_core::{Pause, Side};
use floodwall_http::__private::grpc;
use floodwall_http::Head;
use http::Method;
use http::header::{self, CONTENT_ENCODING, CONTENT_TYPE, HOST};

use super::address::{CacheKey, Resource};
use super::caller;
use crate::TierHandle;
use crate::digest::Fields;
use crate::handle::prepared;
use crate::headers::items;

/// What an app behind a proxy takes its own address from.
const FORWARDED: [&str; 3] = [
    "x-forwarded-host",
    "x-forwarded-proto",
    "x-forwarded-prefix",
];

impl Resource {
    pub(crate) fn of(request: &Head, side: Side) -> Self {
        let uri = request.uri();
        // A server sees a scheme over HTTP/2 only.
        let scheme = uri.scheme_str().filter(|_| side == Side::Client);
        let mut fields = Fields::default();
        fields
            .add("resource")
            .flag(side == Side::Client)
            .add(scheme.unwrap_or_default())
            .add_folded(request.host().unwrap_or_default().as_bytes())
            .add(request.full_path())
            .add(uri.query().unwrap_or_default());
        Self(fields.finish())
    }
}

impl CacheKey {
    /// The request's key, or `None` if it must neither be stored nor served from the cache.
    pub(crate) fn of(
        tier: &TierHandle,
        request: &mut Head,
        side: Side,
    ) -> Result<Option<Self>, Pause> {
        let settings = tier.settings();
        for by in &settings.cache_by {
            if prepared(by.selector.prepare(request))?.is_none() {
                return Ok(None);
            }
        }
        let mut fields = Fields::default();
        fields.add("copy").add(tier.cache_epoch().to_le_bytes());
        let Some(audience) = caller::add(&mut fields, tier, request) else {
            return Ok(None);
        };
        let Some(body) = tier.body(request)? else {
            return Ok(None);
        };
        let resource = Resource::of(request, side);
        add_message(fields.add(resource.0), request, &body);
        Ok(Some(Self {
            resource,
            digest: fields.finish(),
            audience,
        }))
    }
}

fn add_message(fields: &mut Fields, request: &Head, body: &[u8]) {
    let (method, headers) = (request.method(), request.headers());
    let is_get = method == Method::GET || method == Method::HEAD;
    fields.add(if is_get { "GET" } else { method.as_str() });
    // An app may believe a `Host` header that disagrees with the URI or with the first one.
    let host = request.host().unwrap_or_default().as_bytes();
    for line in headers.get_all(HOST) {
        if !line.as_bytes().eq_ignore_ascii_case(host) {
            fields.flag(true).add(line);
        }
    }
    fields.flag(false).flag(grpc::Flavor::of(headers).is_some());
    for name in FORWARDED {
        fields.header(headers, name);
    }
    // `for` and `by` differ from caller to caller, and are no part of the app's address.
    for pair in items(headers, header::FORWARDED).flat_map(|hop| hop.split(|&byte| byte == b';')) {
        let pair = pair.trim_ascii();
        let name = pair.split(|&byte| byte == b'=').next().unwrap_or_default();
        if !name.eq_ignore_ascii_case(b"for") && !name.eq_ignore_ascii_case(b"by") {
            fields.flag(true).add(pair);
        }
    }
    fields.flag(false);
    if !body.is_empty() {
        fields
            .header(headers, CONTENT_TYPE)
            .header(headers, CONTENT_ENCODING)
            .header(headers, "grpc-encoding")
            .add(body);
    }
}
