use floodwall::core::{NoKey, Rank};
use floodwall::http::{ClientIp, ClientIpConfig, RANK_HEADER, RankTrust, client_ip};
use http::HeaderValue;

use super::conditions::{RESTRICTS_ONLY, YES, test};
use super::support::{Log, from_peer, key, with_headers};

const XFF: &str = "x-forwarded-for";

fn behind_proxies() -> ClientIpConfig {
    ClientIpConfig::new().trusted_proxies(["10.0.0.0/8".parse().unwrap()])
}

/// The key of a request from a trusted proxy, with these lines in the configured header.
fn forwarded(config: &ClientIpConfig, name: &str, lines: &[&str]) -> String {
    let lines: Vec<_> = lines.iter().map(|line| (name, *line)).collect();
    key(
        &config.clone().build().unwrap(),
        from_peer("10.0.0.1", &lines),
    )
    .unwrap()
}

#[test]
fn the_client_is_the_first_untrusted_hop_from_the_right() {
    for (lines, client) in [
        (&["198.51.100.1, 203.0.113.7, 10.0.0.2"][..], "203.0.113.7"),
        (&["\"junk, 203.0.113.7, 10.0.0.2"], "203.0.113.7"),
        (&["198.51.100.1", "203.0.113.7"], "203.0.113.7"),
        (&["198.51.100.1, 203.0.113.7", "10.0.0.3"], "203.0.113.7"),
        (&["10.0.0.4, 10.0.0.3", "10.0.0.2"], "10.0.0.4"),
        (&["203.0.113.7, ::ffff:10.0.0.2"], "203.0.113.7"),
        (&[], "10.0.0.1"),
    ] {
        assert_eq!(
            forwarded(&behind_proxies(), XFF, lines),
            client,
            "{lines:?}"
        );
    }
}

#[test]
fn an_entry_that_is_no_address_ends_the_walk_at_the_last_trusted_hop() {
    let config = behind_proxies();
    assert_eq!(
        forwarded(&config, XFF, &["203.0.113.7", "unknown"]),
        "10.0.0.1"
    );
    assert_eq!(
        forwarded(&config, XFF, &["203.0.113.7,-,10.0.0.2"]),
        "10.0.0.2"
    );

    let mut request = from_peer("10.0.0.1", &[(XFF, "203.0.113.7")]);
    let not_utf8 = HeaderValue::from_bytes(b"\xff\xfe").unwrap();
    request.headers_mut().append(XFF, not_utf8);
    assert_eq!(key(&config.build().unwrap(), request).unwrap(), "10.0.0.1");
}

#[test]
fn the_headers_of_an_untrusted_peer_are_ignored() {
    let request = |peer| from_peer(peer, &[(XFF, "203.0.113.7")]);
    let behind = behind_proxies().build().unwrap();
    assert_eq!(key(&behind, request("192.0.2.9")).unwrap(), "192.0.2.9");
    assert_eq!(key(&client_ip(), request("10.0.0.1")).unwrap(), "10.0.0.1");
    assert_eq!(
        key(&behind, request("::ffff:10.0.0.1")).unwrap(),
        "203.0.113.7"
    );
}

#[test]
fn all_spellings_of_one_client_are_one_key() {
    for (spellings, client) in [
        (
            ["203.0.113.7:5001", "203.0.113.7:5002", "203.0.113.7"],
            "203.0.113.7",
        ),
        (
            ["[2001:db8::1]:443", "2001:DB8::1", "[2001:db8::1]"],
            "2001:db8::",
        ),
        (
            ["2001:db8:1:2::1", "2001:db8:1:2::ffff", "2001:db8:1:2:f::"],
            "2001:db8:1:2::",
        ),
        (
            ["::ffff:192.0.2.1", "::ffff:c000:201", "192.0.2.1"],
            "192.0.2.1",
        ),
        (
            ["::ffff:192.0.2.2", "[::ffff:192.0.2.2]:1", " 192.0.2.2 "],
            "192.0.2.2",
        ),
    ] {
        for spelling in spellings {
            assert_eq!(forwarded(&behind_proxies(), XFF, &[spelling]), client);
        }
    }
}

#[test]
fn empty_list_elements_do_not_count() {
    for lines in [
        &["203.0.113.7,,10.0.0.2"][..],
        &["203.0.113.7 ,\t, 10.0.0.2,"],
        &["203.0.113.7", "", "10.0.0.2"],
    ] {
        for config in [behind_proxies(), ClientIpConfig::new().trusted_hops(2)] {
            assert_eq!(forwarded(&config, XFF, lines), "203.0.113.7", "{lines:?}");
        }
    }
    let config = behind_proxies().header(http::header::FORWARDED);
    let lines = ["for=203.0.113.7;;proto=https, , for=10.0.0.2,"];
    assert_eq!(forwarded(&config, "forwarded", &lines), "203.0.113.7");
}

#[test]
fn clients_behind_one_translator_have_a_key_each() {
    for (peer, client) in [
        ("64:ff9b::192.0.2.1", "192.0.2.1"),
        ("64:ff9b::198.51.100.2", "198.51.100.2"),
        ("::ffff:0:192.0.2.1", "192.0.2.1"),
        ("::192.0.2.1", "192.0.2.1"),
        ("2001:0:4136:e378:8000:63bf:3fff:fdd2", "192.0.2.45"),
        ("64:ff9b:1::192.0.2.1", "64:ff9b:1::c000:201"),
        ("::1", "::"),
    ] {
        assert_eq!(key(&client_ip(), from_peer(peer, &[])).unwrap(), client);
        assert_eq!(forwarded(&behind_proxies(), XFF, &[peer]), client);
        assert_eq!(client_ip().key_part(peer).unwrap().to_string(), client);
    }
}

#[test]
fn a_translated_address_is_restricted_as_ipv4_but_not_trusted_as_that() {
    let request = || from_peer("64:ff9b::10.0.0.1", &[(XFF, "203.0.113.7")]);
    assert_eq!(
        test(&client_ip().is("10.0.0.0/8"), request()),
        RESTRICTS_ONLY
    );
    assert_eq!(test(&client_ip().is("64:ff9b::/96"), request()), YES);
    let behind = behind_proxies().build().unwrap();
    assert_eq!(key(&behind, request()).unwrap(), "10.0.0.1");
}

#[test]
fn an_ipv6_address_can_have_a_zone_or_a_port_with_no_brackets() {
    const CLOUDFRONT: &str = "cloudfront-viewer-address";
    for (name, line, client) in [
        (
            CLOUDFRONT,
            "2001:db8:1:1:a:b:c:d:46532",
            "2001:db8:1:1:a:b:c:d",
        ),
        (CLOUDFRONT, "2001:db8::a:b:c:d:443", "2001:db8::a:b:c:d"),
        (CLOUDFRONT, "2001:db8:::443", "2001:db8::"),
        (CLOUDFRONT, "203.0.113.7:443", "203.0.113.7"),
        (XFF, "2001:db8:1:1:a:b:c:d:443", "2001:db8:1:1:a:b:c:d"),
        (XFF, "2001:db8::1:46532", "2001:db8::1"),
        (XFF, "2001:db8::1:443", "2001:db8::1:443"),
        (XFF, "fe80::1%eth0", "fe80::1"),
        (XFF, "[fe80::1%25eth0]:443", "fe80::1"),
    ] {
        let config = behind_proxies()
            .header(name.parse().unwrap())
            .ipv6_prefix(128);
        assert_eq!(forwarded(&config, name, &[line]), client, "{line}");
    }
}

#[test]
fn the_ipv6_prefix_can_be_changed() {
    for (bits, client) in [(48, "2001:db8:1::"), (128, "2001:db8:1:2::1")] {
        let config = behind_proxies().ipv6_prefix(bits);
        assert_eq!(forwarded(&config, XFF, &["2001:db8:1:2::1"]), client);
    }
}

#[test]
fn hops_are_counted_with_the_peer() {
    let chain = ["198.51.100.1, 203.0.113.7, 192.0.2.5"];
    for (hops, client) in [(1, "192.0.2.5"), (2, "203.0.113.7"), (9, "198.51.100.1")] {
        let config = ClientIpConfig::new().trusted_hops(hops);
        assert_eq!(forwarded(&config, XFF, &chain), client);
    }
    let one_hop = ClientIpConfig::new().trusted_hops(1).build().unwrap();
    let on_unix_socket = with_headers(&[(XFF, "203.0.113.7")]);
    assert_eq!(key(&one_hop, on_unix_socket).unwrap(), "203.0.113.7");
}

#[test]
fn the_forwarded_header_is_read_by_its_for_parameters() {
    let config = behind_proxies().header(http::header::FORWARDED);
    for (line, client) in [
        (
            "for=198.51.100.1, For=203.0.113.7;proto=https, by=x;for=10.0.0.2",
            "203.0.113.7",
        ),
        (r#"for="[2001:db8::1]:4711""#, "2001:db8::"),
        (r#"for="203.0.113.7:_port""#, "203.0.113.7"),
        (
            r#"for=203.0.113.7;host="a\",for=198.51.100.1;b=""#,
            "203.0.113.7",
        ),
        (r#"for="198.51.100.1, for=203.0.113.7"#, "203.0.113.7"),
        ("for=203.0.113.7, for=_hidden", "10.0.0.1"),
        ("for=203.0.113.7;for=198.51.100.1", "10.0.0.1"),
    ] {
        assert_eq!(forwarded(&config, "forwarded", &[line]), client, "{line}");
    }
}

#[test]
fn only_the_configured_header_is_read() {
    let config = behind_proxies().header("CF-Connecting-IP".parse().unwrap());
    assert_eq!(
        forwarded(&config, "cf-connecting-ip", &["203.0.113.7"]),
        "203.0.113.7"
    );
    assert_eq!(forwarded(&config, XFF, &["203.0.113.7"]), "10.0.0.1");
}

#[test]
fn settings_that_cannot_work_are_named() {
    let setting = |config: ClientIpConfig| config.build().unwrap_err().setting();
    assert_eq!(setting(behind_proxies().trusted_hops(1)), "trusted_hops");
    assert_eq!(setting(behind_proxies().ipv6_prefix(0)), "ipv6_prefix");
    assert_eq!(setting(behind_proxies().ipv6_prefix(129)), "ipv6_prefix");
}

#[test]
fn each_mistake_that_merges_all_callers_is_logged_once() {
    let (log, client) = (Log::start(), ClientIp::default());
    key(&client, from_peer("192.0.2.9", &[(XFF, "203.0.113.7")])).unwrap();
    key(&client, from_peer("10.0.0.1", &[])).unwrap();
    assert_eq!(log.count("WARN"), 0);

    for _ in 0..3 {
        key(
            &client.clone(),
            from_peer("10.0.0.1", &[(XFF, "203.0.113.7")]),
        )
        .unwrap();
        assert_eq!(key(&client, with_headers(&[])), Err(NoKey::Absent));
    }
    assert_eq!(log.count("trusted_proxies"), 1);
    assert_eq!(log.count("into_make_service_with_connect_info"), 1);
}

#[test]
fn a_rank_is_believed_from_trusted_peers_and_removed_from_others() {
    let trust = RankTrust::new(["10.0.0.0/8".parse().unwrap()]);
    for (peer, copies, rank) in [
        ("10.0.0.1", &["1.2"][..], Some(Rank::clamped(1, 2))),
        (
            "::ffff:10.0.0.1",
            &["1.1", "3.4", "2.9"],
            Some(Rank::clamped(3, 4)),
        ),
        ("10.0.0.1", &["1.1", "0.0"], None),
        ("10.0.0.1", &[], None),
        ("192.0.2.9", &["1.1", "1.1"], None),
    ] {
        let lines: Vec<_> = copies
            .iter()
            .map(|copy| ("floodwall-rank", *copy))
            .collect();
        let mut request = from_peer(peer, &lines);
        assert_eq!(
            trust.read(floodwall::http::Head::of_mut(&mut request)),
            rank
        );
        assert_eq!(request.headers().contains_key(RANK_HEADER), rank.is_some());
    }
    let mut no_peer = with_headers(&[("floodwall-rank", "1.1"), (XFF, "10.0.0.1")]);
    assert_eq!(
        trust.read(floodwall::http::Head::of_mut(&mut no_peer)),
        None
    );
    assert!(!no_peer.headers().contains_key(RANK_HEADER));
}
