//! The headers by which a policy tells callers apart, and so must its cache.

use floodwall_http::__private::FieldKind;
use floodwall_http::Field;
use http::HeaderName;

use super::Reader;
use crate::policy::Policy;
use crate::policy::diagnostic::Setting;

/// Rules are keyed on these, but they are shared by strangers and select no one's page.
const ANONYMOUS: [&str; 8] = [
    "cf-connecting-ip",
    "cloudfront-viewer-address",
    "fly-client-ip",
    "forwarded",
    "true-client-ip",
    "user-agent",
    "x-forwarded-for",
    "x-real-ip",
];

/// Those in `identity_headers`, and those that any rule takes a caller's key from.
pub(super) fn headers(reader: &mut Reader<'_>, policy: &Policy) -> Vec<HeaderName> {
    let limits = policy.limit.values().map(|limit| &limit.key);
    let breakers = policy.breaker.values().map(|breaker| &breaker.key);
    let admission = policy.admission.iter().map(|section| &section.fair_by);
    let admission = admission.chain(policy.pool.values().map(|pool| &pool.fair_by));
    let admission = admission.chain(policy.admission.iter().map(|section| &section.session));
    let admission = admission.chain(policy.pool.values().map(|pool| &pool.session));
    let tiers = (policy.tier.values()).flat_map(|tier| [&tier.order_by, &tier.cache_by]);
    let keys = limits.chain(breakers).chain(admission).chain(tiers);
    let selectors = keys.flatten().flat_map(|key| key.iter());
    let mut names: Vec<_> = (selectors.flat_map(|selector| selector.split('|')))
        .filter_map(header_of)
        .filter(|name| !ANONYMOUS.contains(&name.as_str()))
        .collect();

    let at = Setting::top("degrade").at("identity_headers");
    let listed = (policy.degrade.iter()).flat_map(|section| &section.identity_headers);
    for (index, name) in listed.flat_map(|list| list.iter()).enumerate() {
        match name.trim().parse() {
            Ok(name) => names.push(name),
            Err(_) => reader.error(
                at.item(index),
                format!("`{name}` cannot be a header's name"),
            ),
        }
    }
    names
}

fn header_of(selector: &str) -> Option<HeaderName> {
    let field: Field = selector.parse().ok()?;
    let is_header = field.kinds().eq([FieldKind::Header]);
    let (_, name) = selector.split_once(':').filter(|_| is_header)?;
    name.trim().parse().ok()
}
