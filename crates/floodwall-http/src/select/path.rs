//! The spellings of a request's path.
//!
//! A router goes by the path as it gets it, an extractor decodes escapes, `ServeDir` skips empty and
//! `.` segments, and middleware rewrites. A layer cannot see what stands behind it, so a restriction
//! looks at all that the path may become, and a privilege only at what it surely is.

use floodwall_core::KeyPart;
use percent_encoding::percent_decode;
use smallvec::SmallVec;

use crate::Head;

/// A rewritten path. Only a very long one is on the heap.
type Buffer = SmallVec<[u8; 256]>;

/// The path, in the ordinary case that nothing has rewritten it and nothing would.
#[inline]
pub(super) fn plain(head: &Head) -> Option<&[u8]> {
    let sent = head.full_path();
    (is_normal(sent.as_bytes()) && !is_rewritten(head, sent)).then_some(sent.as_bytes())
}

/// Whether `fits` accepts a spelling that is sure to reach the same handler as the request.
pub(super) fn surely(head: &Head, fits: &mut dyn FnMut(&[u8]) -> bool) -> bool {
    let sent = head.full_path().as_bytes();
    let decoded: Buffer = percent_decode(sent).collect();
    if segments(&decoded).any(|segment| segment == b"..") {
        return false;
    }
    let routed = routed(head).filter(|routed| segments(routed).eq(segments(sent)));
    let mut paths = [sent].into_iter().chain(routed.as_deref());
    paths.any(|path| fits(path) || (path.contains(&b'%') && fits(&as_typed(path))))
}

/// Whether `fits` accepts a spelling under which the request may be served. A final slash is added
/// to a path without one only if `adds_slash`.
pub(super) fn possibly(head: &Head, adds_slash: bool, fits: &mut dyn FnMut(&[u8]) -> bool) -> bool {
    // Where axum has chosen a handler, it has told `/a` from `/a/` already.
    let is_routed = head.route().is_some_and(|route| !route.contains("{*"));
    let mut fits = |path: &[u8]| {
        if fits(path) {
            return true;
        }
        if is_routed {
            return false;
        }
        let trimmed = trimmed(path);
        let with_slash = || trimmed.iter().copied().chain(*b"/").collect::<Buffer>();
        (trimmed != path && fits(trimmed)) || (adds_slash && fits(&with_slash()))
    };
    let routed = routed(head);
    let sent = head.full_path().as_bytes();
    [sent].into_iter().chain(routed.as_deref()).any(|path| {
        fits(path)
            || (path.contains(&b'%') && (fits(&as_typed(path)) || fits(&segments_decoded(path))))
            || (!is_normal(path) && fits(&normalized(path)))
    })
}

/// The request's path as it stands in a key, where other spellings must not be other budgets.
pub(super) fn key(head: &Head) -> KeyPart<'_> {
    let sent = head.full_path().as_bytes();
    let routed = routed(head);
    let key = normalized(routed.as_deref().unwrap_or(sent));
    match *key == *sent {
        true => sent.into(),
        false => key.into_iter().collect(),
    }
}

/// What [`key`] gives for a request to `path`.
pub(super) fn key_of(path: &[u8]) -> KeyPart<'static> {
    normalized(path).into_iter().collect()
}

/// `path` with each segment decoded, as an extractor has it. An escaped slash stays `%2F`.
pub(super) fn segments_decoded(path: &[u8]) -> Buffer {
    let mut decoded = Buffer::new();
    for segment in path.split(|&byte| byte == b'/') {
        for byte in percent_decode(segment) {
            match byte {
                b'/' => decoded.extend_from_slice(b"%2F"),
                _ => decoded.push(byte),
            }
        }
        decoded.push(b'/');
    }
    decoded.pop();
    decoded
}

/// `path` without the escapes that a browser adds to what is typed, such as those in `/caf%C3%A9`.
fn as_typed(mut path: &[u8]) -> Buffer {
    let mut typed = Buffer::new();
    while let Some(&first) = path.first() {
        let escape = path.get(..3).filter(|escape| {
            let is_digit = |digit: &u8| matches!(digit, b'0'..=b'9' | b'A'..=b'F');
            first == b'%' && escape[1..].iter().all(is_digit)
        });
        let escaped = escape.and_then(|escape| percent_decode(escape).next());
        let escaped = escaped.filter(|byte| !byte.is_ascii() || b" \"<>^`{|}".contains(byte));
        typed.push(escaped.unwrap_or(first));
        path = &path[if escaped.is_some() { 3 } else { 1 }..];
    }
    typed
}

/// `path` decoded, with its dot segments resolved and no slash doubled.
fn normalized(path: &[u8]) -> Buffer {
    let decoded: Buffer = percent_decode(path).collect();
    if !decoded.starts_with(b"/") {
        return decoded;
    }
    let mut normal = Buffer::new();
    for segment in segments(&decoded) {
        match segment {
            b"." => {}
            b".." => while normal.pop().is_some_and(|byte| byte != b'/') {},
            _ => {
                normal.push(b'/');
                normal.extend_from_slice(segment);
            }
        }
    }
    if normal.is_empty() || decoded.ends_with(b"/") {
        normal.push(b'/');
    }
    normal
}

/// `path` with one slash at its start and none at its end, as tower-http's `NormalizePath` has it.
fn trimmed(mut path: &[u8]) -> &[u8] {
    while path.starts_with(b"//") {
        path = &path[1..];
    }
    while let [rest @ .., b'/'] = path
        && !rest.is_empty()
    {
        path = rest;
    }
    path
}

/// Whether normalizing and trimming are sure to leave `path` as it is.
#[inline]
fn is_normal(path: &[u8]) -> bool {
    let [first, rest @ ..] = path else {
        return true;
    };
    // Blocks of one size compile to vector instructions, with no slow loop for a short rest.
    let is_odd = (0..rest.len()).step_by(16).any(|start| {
        let (part, mut block) = (&path[start..path.len().min(start + 17)], [0; 17]);
        block[..part.len()].copy_from_slice(part);
        (0..16).fold(false, |is_odd, at| {
            let (a, b) = (block[at], block[at + 1]);
            is_odd | (b == b'%') | ((a == b'/') & ((b == b'/') | (b == b'.')))
        })
    });
    !is_odd && *first != b'%' && rest.last() != Some(&b'/')
}

fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    let segments = path.split(|&byte| byte == b'/');
    segments.filter(|segment| !segment.is_empty())
}

/// Whether middleware has changed the path since axum noted it. Nesting alone does not count.
#[inline]
fn is_rewritten(head: &Head, sent: &str) -> bool {
    let seen = head.uri().path();
    !std::ptr::eq(sent, seen) && sent != seen && !is_nested(sent, head.nested_path(), seen)
}

/// Whether `seen` is what axum leaves of `sent` under a router nested at `prefix`.
fn is_nested(sent: &str, prefix: &str, seen: &str) -> bool {
    let mut rest = sent;
    for expected in prefix.split_terminator('/').skip(1) {
        let Some(later) = rest.strip_prefix('/') else {
            return false;
        };
        let segment;
        (segment, rest) = later.split_at(later.find('/').unwrap_or(later.len()));
        if segment != expected && !expected.contains('{') {
            return false;
        }
    }
    match seen {
        // To the nested router, its prefix with a slash and without are one path.
        "/" => rest == if prefix.ends_with('/') { "/" } else { "" },
        _ => rest == seen,
    }
}

/// The whole path that the router goes by, if middleware has rewritten it.
fn routed(head: &Head) -> Option<Buffer> {
    let (sent, seen) = (head.full_path(), head.uri().path().as_bytes());
    if !is_rewritten(head, sent) {
        return None;
    }
    // axum keeps only the pattern of the prefix, so its parameters come from the path as sent.
    let (sent, prefix) = (sent.as_bytes(), head.nested_path().as_bytes());
    let length = segments(prefix).count() + segments(seen).count();
    let mut values = segments(sent).skip(segments(sent).count().saturating_sub(length));
    let mut routed = Buffer::new();
    for segment in segments(prefix) {
        let value = values.next().filter(|_| segment.contains(&b'{'));
        routed.push(b'/');
        routed.extend_from_slice(value.unwrap_or(segment));
    }
    if seen != b"/" || routed.is_empty() || prefix.ends_with(b"/") {
        routed.extend_from_slice(seen);
    }
    Some(routed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_odd_spelling_is_found_wherever_it_stands() {
        for at in 0..50 {
            let path = |middle| format!("/{}{middle}b", "a".repeat(at + 1));
            assert!(is_normal(path("/").as_bytes()), "{at}");
            for odd in ["//", "/.", "%"] {
                assert!(!is_normal(path(odd).as_bytes()), "{at} {odd}");
            }
        }
    }
}
