//! Forwarding headers. They are read from the right, so that nothing a caller writes on the left,
//! such as an open quote, changes how the proxies' own entries are understood.

use std::iter;
use std::net::IpAddr;

use http::header::FORWARDED;
use http::{HeaderMap, HeaderName};

/// The hops in all lines of the header, nearest first, as far as they are addresses.
pub(super) fn hops<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> impl Iterator<Item = IpAddr> + use<'a> {
    let has_parameters = name == FORWARDED;
    // CloudFront always adds a port and no brackets, and `2001:db8::1:443` is an address too.
    let has_port = name == "cloudfront-viewer-address";
    let lines = headers.get_all(name).into_iter().rev();
    lines
        .flat_map(|line| rsplit_unquoted(line.as_bytes(), b','))
        // A list can have empty elements, which do not count (RFC 9110, 5.6.1.2).
        .filter(|entry| !entry.trim_ascii().is_empty())
        .map_while(move |entry| match has_parameters {
            true => address(for_parameter(entry)?, false),
            false => address(entry, has_port),
        })
}

/// The value of an RFC 7239 element's one `for` parameter.
fn for_parameter(element: &[u8]) -> Option<&[u8]> {
    let mut values = rsplit_unquoted(element, b';').filter_map(|parameter| {
        let (name, value) = parameter.trim_ascii().split_at_checked(4)?;
        name.eq_ignore_ascii_case(b"for=").then_some(value)
    });
    values.next().filter(|_| values.next().is_none())
}

/// An address, with or without quotes, brackets, a zone and a port. Where its end can be read as
/// either a port or a group, `has_port` decides.
fn address(node: &[u8], has_port: bool) -> Option<IpAddr> {
    let node = str::from_utf8(node.trim_ascii()).ok()?.trim_matches('"');
    let whole = || without_zone(node);
    let before_port = || {
        let (host, port) = node.rsplit_once(':')?;
        // RFC 7239 lets a proxy hide the port behind a name.
        without_zone(host).filter(|ip| ip.is_ipv4() || port.parse::<u16>().is_ok())
    };
    let ip = match node.strip_prefix('[') {
        Some(bracketed) => without_zone(bracketed.split_once(']')?.0),
        None if has_port => before_port().or_else(whole),
        None => whole().or_else(before_port),
    };
    ip.map(|ip| ip.to_canonical())
}

fn without_zone(text: &str) -> Option<IpAddr> {
    text.parse().ok().or_else(|| {
        let (ip, _zone) = text.split_once('%')?;
        ip.parse().ok().map(IpAddr::V6)
    })
}

/// Splits at each `separator` that is outside quotes, last piece first.
fn rsplit_unquoted(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(text);
    iter::from_fn(move || {
        let text = rest.take()?;
        let mut quoted = false;
        for (at, &byte) in text.iter().enumerate().rev() {
            if byte == b'"' && !ends_with_escape(&text[..at]) {
                quoted = !quoted;
            } else if byte == separator && !quoted {
                rest = Some(&text[..at]);
                return Some(&text[at + 1..]);
            }
        }
        Some(text)
    })
}

fn ends_with_escape(text: &[u8]) -> bool {
    text.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
}
