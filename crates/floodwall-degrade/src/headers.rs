//! Which headers may be kept.

use floodwall_http::__private::secrets::CREDENTIAL_WORDS;
use floodwall_http::Head;
use http::Uri;
use http::header::CONNECTION;
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName};

/// Whether a header of this name may hold a secret that says who the caller is.
pub(crate) fn is_credential(name: &HeaderName) -> bool {
    (CREDENTIAL_WORDS.iter()).any(|word| name.as_str().contains(word))
}

/// Whether the header is about the connection that `headers` came on, not about the message.
pub(crate) fn is_hop_by_hop(name: &HeaderName, headers: &HeaderMap) -> bool {
    let name = name.as_str();
    name.starts_with("proxy-")
        || [
            "connection",
            "keep-alive",
            "te",
            "transfer-encoding",
            "upgrade",
        ]
        .contains(&name)
        || items(headers, CONNECTION).any(|item| item.eq_ignore_ascii_case(name.as_bytes()))
}

/// The items in all lines of a header that is a list.
pub(crate) fn items(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let lines = headers.get_all(name).into_iter();
    let items = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b','));
    items
        .map(<[u8]>::trim_ascii)
        .filter(|item| !item.is_empty())
}

/// The URI as it was sent, also inside a nested router, but without a user name or password.
pub(crate) fn whole_uri(request: &Head) -> Uri {
    let uri = request.uri();
    let mut parts = uri.clone().into_parts();
    if request.full_path() != uri.path() {
        let query = uri.query().map(|query| format!("?{query}"));
        let whole = format!("{}{}", request.full_path(), query.unwrap_or_default());
        parts.path_and_query = PathAndQuery::try_from(whole).ok();
    }
    if uri
        .authority()
        .is_some_and(|authority| authority.as_str().contains('@'))
    {
        parts.authority = request.host().and_then(|host| host.parse().ok());
    }
    Uri::from_parts(parts).unwrap_or_default()
}
