use floodwall::core::{Condition, Unready};
use floodwall::http::{When, attr, client_ip, header, host, json, method, path, query};
use floodwall_tests::open_body;
use http::Request;

use super::support::{at, from_peer, post, with_headers};

/// Whether it holds for any copy, and for every copy.
pub(super) fn test(when: &When, mut request: Request<String>) -> (bool, bool) {
    when.prepare(floodwall::http::Head::of_mut(&mut request))
        .unwrap();
    (
        when.may_hold(floodwall::http::Head::of(&request)),
        when.holds(floodwall::http::Head::of(&request)),
    )
}

pub(super) const YES: (bool, bool) = (true, true);
pub(super) const NO: (bool, bool) = (false, false);
pub(super) const RESTRICTS_ONLY: (bool, bool) = (true, false);

#[test]
fn paths_match_whole_as_in_axum() {
    let when = path().matches_any(["/healthz", "/users/{id}", "/files/{*rest}"]);
    let when = when.unwrap();
    for path in [
        "/healthz",
        "/healthz?x",
        "/users/7",
        "/users/a%2Fb",
        "/files/a/b",
    ] {
        assert_eq!(test(&when, at(path)), YES, "{path}");
    }
    for path in ["/healthz-x", "/Healthz", "/users/", "/users/7/x", "/filesx"] {
        assert_eq!(test(&when, at(path)), NO, "{path}");
    }
    for path in ["/%68ealthz", "/healthz/", "//healthz", "/files/", "/files"] {
        assert_eq!(test(&when, at(path)), RESTRICTS_ONLY, "{path}");
    }
}

#[test]
fn a_parameter_can_share_its_segment_and_a_doubled_brace_is_a_brace() {
    let when = path().matches_any(["/v{n}/{name}.png", "/{{a}}/{b}", "/x{*rest}"]);
    let when = when.unwrap();
    for (path, expected) in [
        ("/v1/a.png", YES),
        ("/%7Ba%7D/b", YES),
        ("/xy/z", YES),
        ("/v/a.png", RESTRICTS_ONLY),
        ("/v1/.png", NO),
        ("/v1/a.gif", NO),
        ("/a/b", NO),
    ] {
        assert_eq!(test(&when, at(path)), expected, "{path}");
    }
}

#[test]
fn a_path_that_climbs_or_names_nothing_earns_no_privilege() {
    let patterns = path().matches("/public/{*rest}").unwrap();
    for when in [&patterns, &path().prefix("/public/")] {
        assert_eq!(test(when, at("/public/a..b/.c")), YES);
        for path in [
            "/public/../admin",
            "/public/%2e%2E/admin",
            "/public/..%2Fadmin",
            "/admin/../public/a",
        ] {
            assert_eq!(test(when, at(path)), RESTRICTS_ONLY, "{path}");
        }
    }
    for path in ["/public//", "/public/."] {
        assert_eq!(test(&patterns, at(path)), RESTRICTS_ONLY, "{path}");
    }
    assert_eq!(test(&path().is_present(), at("/a/../b")), YES);
}

#[test]
fn a_path_is_written_as_typed_or_as_a_browser_sends_it() {
    for when in [
        path().is("/café/a b"),
        path().is("/caf%C3%A9/a%20b"),
        path().matches("/café/{x}").unwrap(),
        path().matches("/caf%C3%A9/{x}").unwrap(),
        path().prefix("/café"),
        path().regex("^/café/").unwrap(),
    ] {
        assert_eq!(test(&when, at("/caf%C3%A9/a%20b")), YES, "{when}");
        for path in ["/caf%c3%a9/a%20b", "/c%61f%C3%A9/a%20b"] {
            assert_eq!(test(&when, at(path)), RESTRICTS_ONLY, "{when} {path}");
        }
    }
    let folded = path().ignore_case().is("/CAFÉ");
    assert_eq!(test(&folded, at("/Caf%C3%A9")), YES);
}

#[test]
fn an_escaped_slash_in_one_parameter_hides_no_other() {
    let when = path().matches("/teams/{team}/users/bob").unwrap();
    assert_eq!(test(&when, at("/teams/a%2Fb/users/%62ob")), RESTRICTS_ONLY);
}

#[test]
fn a_pattern_that_would_not_match_as_meant_is_an_error() {
    for (pattern, fix) in [
        ("pay", "starts with `/`"),
        ("/users/:id", "{id}"),
        ("/files/*", "{*rest}"),
        ("/pay?x=1", "query:NAME"),
        ("/users/{id", "/users/{id"),
    ] {
        let error = path().matches(pattern).unwrap_err().to_string();
        assert!(error.contains(fix), "{error}");
    }
    assert!(client_ip().matches("10.0.0.0/33").is_err());
}

#[test]
fn addresses_are_compared_whole_and_by_range() {
    let when = client_ip().is_any(["10.1.2.3/8", "2001:db8::1", "::ffff:192.0.2.0/120"]);
    for peer in ["10.9.9.9", "::ffff:10.0.0.1", "2001:db8::1", "192.0.2.200"] {
        assert_eq!(test(&when, from_peer(peer, &[])), YES, "{peer}");
    }
    for peer in ["11.0.0.1", "2001:db8::2"] {
        assert_eq!(test(&when, from_peer(peer, &[])), NO, "{peer}");
    }
}

#[test]
fn text_that_looks_like_an_address_is_in_no_range() {
    let when = header("a").or(client_ip()).is("10.0.0.0/8");
    assert_eq!(test(&when, from_peer("10.0.0.1", &[])), YES);
    assert_eq!(test(&when, from_peer("10.0.0.1", &[("a", "10.0.0.1")])), NO);
}

#[test]
fn methods_and_hosts_ignore_case_and_a_host_its_port_unless_given() {
    let request = || with_headers(&[("host", "API.test:8080")]);
    assert_eq!(test(&method().is("get"), request()), YES);
    assert_eq!(test(&host().is("api.TEST"), request()), YES);
    assert_eq!(test(&host().is("api.test:8080"), request()), YES);
    assert_eq!(test(&host().is("api.test:9090"), request()), NO);
}

#[test]
fn a_star_means_present_even_if_empty() {
    let present = query("a").matches("*").unwrap();
    assert_eq!(test(&present, at("/?a=")), YES);
    assert_eq!(test(&present, at("/?b=")), NO);
    assert_eq!(test(&query("a").is("*"), at("/?a=1")), NO);
}

#[test]
fn one_copy_restricts_and_only_all_copies_grant() {
    let when = query("a").is_any(["1", "2"]);
    assert_eq!(test(&when, at("/?a=1&a=2")), YES);
    assert_eq!(test(&when, at("/?a=3&a=1")), RESTRICTS_ONLY);

    let gold = json("/plan").is("gold");
    for body in [
        r#"{"plan":"gold","plan":"x"}"#,
        r#"{"plan":[],"plan":"gold"}"#,
    ] {
        assert_eq!(test(&gold, post(body.to_owned())), RESTRICTS_ONLY);
    }
}

#[test]
fn conditions_join_as_all_of_and_any_of() {
    let has = |name| query(name).is_present();
    let when = has("a").or(has("b")).and(has("c"));
    assert_eq!(test(&when, at("/?b&c")), YES);
    assert_eq!(test(&when, at("/?a&b")), NO);
    assert_eq!(
        when.to_string(),
        r#"query:a = "*" and query:c = "*" or query:b = "*" and query:c = "*""#
    );
    assert_eq!(test(&When::all([]), at("/")), YES);
    assert_eq!(test(&When::any([]), at("/")), NO);
}

#[test]
fn the_body_is_asked_for_only_when_the_rest_leaves_the_answer_open() {
    let waits = |when: When| {
        let (_sender, body) = open_body();
        matches!(
            when.prepare(floodwall::http::Head::of_mut(&mut post(body))),
            Err(Unready::Pending(_))
        )
    };
    let draw = || json("/method").is("draw");
    assert!(waits(draw().and(method().is("POST"))));
    assert!(waits(attr("method").or(json("/method")).is("draw")));
    assert!(!waits(draw().and(method().is("PUT"))));
    assert!(!waits(draw().or(method().is("POST"))));
    assert!(!waits(method().or(json("/method")).is("draw")));
}
