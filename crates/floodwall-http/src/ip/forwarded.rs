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
    let lines = headers.get_all(name).into_iter().rev();
    lines
        .flat_map(|line| rsplit_unquoted(line.as_bytes(), b','))
        .map_while(move |entry| match has_parameters {
            true => address(for_parameter(entry)?),
            false => address(entry),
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

/// An address, with or without quotes, brackets and a port.
fn address(node: &[u8]) -> Option<IpAddr> {
    let node = str::from_utf8(node.trim_ascii()).ok()?.trim_matches('"');
    let ip: IpAddr = match node.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']')?.0.parse().ok()?,
        None => match node.parse() {
            Ok(ip) => ip,
            Err(_) => IpAddr::V4(node.split_once(':')?.0.parse().ok()?),
        },
    };
    Some(ip.to_canonical())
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
