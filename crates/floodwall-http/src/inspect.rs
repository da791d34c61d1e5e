//! A request's route and upload, as admission sees them.

use floodwall_core::__private::{Inspector, RouteName};

use crate::Head;
use crate::body::{upload_of, watch_upload};

/// How admission looks at a server's request.
pub const SERVED: Inspector<Head> = Inspector {
    route: served_route,
    upload: upload_of,
    watch: watch_upload,
};

/// How it looks at a client's call.
pub const SENT: Inspector<Head> = Inspector {
    route: sent_route,
    ..Inspector::NONE
};

const MOST_SEGMENTS: usize = 3;
/// `v2` and `s3` are names. A segment with this many digits is a number, a date or a UUID.
const DIGITS_OF_ID: usize = 4;

#[inline]
fn served_route(head: &Head) -> RouteName<'_> {
    let path = head.route().unwrap_or_else(|| stem(head.uri().path()));
    RouteName { host: "", path }
}

#[inline]
fn sent_route(head: &Head) -> RouteName<'_> {
    let uri = head.uri();
    RouteName {
        host: uri.host().unwrap_or_default(),
        path: stem(uri.path()),
    }
}

/// The first few segments of a path, up to one that looks like an id. That is all of a gRPC method.
fn stem(path: &str) -> &str {
    let (mut segments, mut slash, mut digits) = (0, 0, 0);
    for (at, byte) in path.bytes().enumerate() {
        if byte == b'/' {
            if segments == MOST_SEGMENTS {
                return &path[..=at];
            }
            (segments, slash, digits) = (segments + 1, at, 0);
        } else if byte.is_ascii_digit() {
            digits += 1;
            if at == slash + 1 || digits == DIGITS_OF_ID {
                return path.get(..=slash).unwrap_or_default();
            }
        }
    }
    path
}

#[cfg(test)]
mod tests {
    use super::stem;

    #[test]
    fn a_stem_leaves_out_ids_and_keeps_grpc_methods() {
        for (path, expected) in [
            ("/", "/"),
            ("/shop.v1.Orders/Get", "/shop.v1.Orders/Get"),
            ("/api/v2/search", "/api/v2/search"),
            ("/api/v2/files/a/b", "/api/v2/files/"),
            ("/users/7/orders", "/users/"),
            ("/keys/f47ac10b-58cc-4372", "/keys/"),
            ("é1234", ""),
        ] {
            assert_eq!(stem(path), expected);
        }
    }
}
