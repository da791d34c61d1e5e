//! A request from lines of text.

use std::net::SocketAddr;

use floodwall_http::Attrs;
use http::{HeaderName, Request};

/// The lines are the target, a header as `name:value`, the cookies and the body.
pub fn parse(text: &str) -> Request<String> {
    let mut lines = text.splitn(4, '\n');
    let [target, header, cookies, body] = [(); 4].map(|()| lines.next().unwrap_or_default());
    let (name, value) = header.split_once(':').unwrap_or(("host", header));
    let mut request = Request::new(body.to_owned());
    *request.uri_mut() = target.parse().unwrap_or_default();
    for (name, value) in [(name, value), ("cookie", cookies)] {
        if let (Ok(name), Ok(value)) = (name.parse::<HeaderName>(), value.parse()) {
            request.headers_mut().append(name, value);
        }
    }
    let extensions = request.extensions_mut();
    extensions.insert(SocketAddr::from(([10, 0, 0, 1], 4000)));
    extensions.insert(Attrs::new().with("a", value));
    request
}
