//! Nothing that a caller writes in a forwarding header changes who the proxy says that it is.

#![no_main]

use std::net::{IpAddr, SocketAddr};

use floodwall_http::{ClientIpConfig, Head};
use http::{HeaderName, HeaderValue, Request};

const CLIENT: [u8; 4] = [203, 0, 113, 7];

libfuzzer_sys::fuzz_target!(|written: &[u8]| {
    for (name, entry) in [
        ("x-forwarded-for", "203.0.113.7, 10.0.0.2"),
        (
            "forwarded",
            r#"for="203.0.113.7:80";proto=https, for=10.0.0.2"#,
        ),
    ] {
        let name = HeaderName::from_static(name);
        let config = ClientIpConfig::new().header(name.clone());
        let by_range = config.clone().trusted_proxies("10.0.0.0/8".parse());
        for config in [by_range, config.trusted_hops(2)] {
            let client_ip = config.build().unwrap();
            let client = |header: &[u8]| client_ip.address(Head::of(&from_proxy(&name, header)));
            assert!(client(written).is_some_and(|ip| ip == ip.to_canonical()));
            for separator in [", ", "\n"] {
                let header = [written, separator.as_bytes(), entry.as_bytes()].concat();
                assert_eq!(client(&header), Some(IpAddr::from(CLIENT)));
            }
        }
    }
});

fn from_proxy(name: &HeaderName, lines: &[u8]) -> Request<String> {
    let mut request = Request::new(String::new());
    request
        .extensions_mut()
        .insert(SocketAddr::from(([10, 0, 0, 1], 4000)));
    for line in lines.split(|&byte| byte == b'\n') {
        // No server passes control characters on.
        let line: Vec<_> = line
            .iter()
            .copied()
            .filter(|&byte| byte == b'\t' || !byte.is_ascii_control())
            .collect();
        request
            .headers_mut()
            .append(name, HeaderValue::from_bytes(&line).unwrap());
    }
    request
}
