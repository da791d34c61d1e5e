//! Brings each value to the one form in which it is compared.

use floodwall_core::KeyPart;
use http::uri::Scheme;
use percent_encoding::percent_decode;
use smallvec::SmallVec;

/// The values of `name` in a query or a form.
pub(super) fn form_values<'a>(form: &'a [u8], name: &str) -> impl Iterator<Item = KeyPart<'a>> {
    // Names are decoded first, so that escapes in other fields' values cost no allocation.
    form.split(|&byte| byte == b'&')
        .filter(move |pair| {
            let found = pair.split(|&byte| byte == b'=').next().unwrap_or(pair);
            let mut found = form_urlencoded::parse(found);
            found.next().is_some_and(|(found, _)| found == name)
        })
        .flat_map(form_urlencoded::parse)
        .map(|(_, value)| value.into())
}

/// The values of `name` in one `Cookie` line.
pub(super) fn cookie_values<'a>(line: &'a [u8], name: &str) -> impl Iterator<Item = KeyPart<'a>> {
    line.split(|&byte| byte == b';').filter_map(move |pair| {
        let mut halves = pair.splitn(2, |&byte| byte == b'=').map(<[u8]>::trim_ascii);
        let (found, value) = (halves.next()?, halves.next()?);
        let is_wanted = percent_decode(found).eq(name.bytes());
        is_wanted.then(|| unescaped(value).unwrap_or_else(|| value.into()))
    })
}

/// `text` with its percent escapes decoded, if it has any.
fn unescaped(text: &[u8]) -> Option<KeyPart<'static>> {
    text.contains(&b'%').then(|| percent_decode(text).collect())
}

pub(super) fn method(method: &str) -> KeyPart<'_> {
    match method.bytes().any(|byte| byte.is_ascii_lowercase()) {
        true => method.bytes().map(|b| b.to_ascii_uppercase()).collect(),
        false => method.into(),
    }
}

/// A host in lower case, with no user, final dot or default port. With no scheme to go by, both 80
/// and 443 are defaults.
pub(super) fn host<'a>(authority: &'a [u8], scheme: Option<&Scheme>) -> KeyPart<'a> {
    let mut pieces = authority.trim_ascii().rsplit(|&byte| byte == b'@');
    let authority = pieces.next().unwrap_or(authority);
    let (name, port) = split_port(authority);
    let name = name.strip_suffix(b".").unwrap_or(name);
    let zeros = port.iter().take_while(|&&digit| digit == b'0').count();
    let port = match &port[zeros..] {
        b"80" if scheme != Some(&Scheme::HTTPS) => &[],
        b"443" if scheme != Some(&Scheme::HTTP) => &[],
        port => port,
    };
    let colon: &[u8] = if port.is_empty() { b"" } else { b":" };
    let host = name.iter().chain(colon).chain(port);
    let host = host.map(u8::to_ascii_lowercase);
    match authority.get(..name.len() + colon.len() + port.len()) {
        Some(start) if host.clone().eq(start.iter().copied()) => start.into(),
        _ => host.collect(),
    }
}

/// A host's name, and the digits of its port.
pub(super) fn split_port(host: &[u8]) -> (&[u8], &[u8]) {
    match host.iter().rposition(|byte| !byte.is_ascii_digit()) {
        Some(colon) if host[colon] == b':' => (&host[..colon], &host[colon + 1..]),
        _ => (host, &[]),
    }
}

/// `value` with its case folded.
pub(super) fn folded(value: KeyPart<'_>) -> KeyPart<'_> {
    let Some(bytes) = value.as_bytes() else {
        return value;
    };
    if !bytes.is_ascii() {
        return fold_text(&String::from_utf8_lossy(bytes)).into();
    }
    match bytes.iter().any(u8::is_ascii_uppercase) {
        true => bytes.iter().map(u8::to_ascii_lowercase).collect(),
        false => value,
    }
}

/// The same for a value that is only compared. A browser's `User-Agent` fits without allocating.
pub(super) fn folded_bytes(value: &[u8]) -> SmallVec<[u8; 512]> {
    if !value.is_ascii() {
        return fold_text(&String::from_utf8_lossy(value))
            .into_bytes()
            .into();
    }
    let mut folded = SmallVec::from_slice(value);
    folded.make_ascii_lowercase();
    folded
}

/// Goes by way of upper case, which joins letters that have two small forms, such as `σ` and `ς`.
pub(super) fn fold_text(text: &str) -> String {
    let lower = text.chars().flat_map(char::to_lowercase);
    let upper = lower.flat_map(char::to_uppercase);
    upper.flat_map(char::to_lowercase).collect()
}
