use std::collections::HashSet;

use floodwall::core::{Condition, Key, NoKey, Selector};
use floodwall::http::{
    Attrs, Field, attr, client_ip, cookie, form, header, host, json, method, path, query, route,
};
use http::Request;

use super::support::{at, from_peer, key, post, with_headers};

#[test]
fn text_and_code_give_equal_fields() {
    let fields = [
        ("ip", client_ip()),
        ("method", method()),
        ("host", host()),
        ("path", path()),
        ("route", route()),
        ("header:x-key", header("X-Key")),
        ("cookie:Id", cookie("Id")),
        ("query:Id", query("Id")),
        ("json:/a:b/0", json("/a:b/0")),
        ("form:Id", form("Id")),
        ("attr:user|ip", attr("user").or(client_ip())),
    ];
    let distinct: HashSet<_> = fields.iter().map(|(_, field)| field.to_string()).collect();
    assert_eq!(distinct.len(), fields.len());
    for (text, field) in fields {
        assert_eq!(text.parse::<Field>().unwrap(), field);
        assert_eq!(field.to_string(), text);
        assert_ne!(field.clone().ignore_case(), field);
    }
    assert_eq!(
        " Header: X-Key | IP ".parse(),
        Ok(header("x-key").or(client_ip()))
    );
}

#[test]
fn a_mistyped_selector_is_told_what_to_write() {
    for (text, fix) in [
        ("haeder:x", "did you mean `header`?"),
        ("client_ip", "did you mean `ip`?"),
        ("user", "`attr:NAME`"),
        ("attr:user|", "`attr:NAME`"),
        ("cookie", "as in `cookie:session`"),
        ("path:/pay", "write `path` alone"),
        ("header:a b", "cannot be a header's name"),
        ("json:user.id", "write `/user/id`"),
        ("json:/a~b", "`~0`"),
    ] {
        let error = text.parse::<Field>().unwrap_err().to_string();
        assert!(error.contains(fix), "{text}: {error}");
    }
}

#[test]
fn a_host_is_one_key_however_it_is_spelled() {
    for (sent, host_key) in [
        ("Example.COM", "example.com"),
        ("example.com.:0080", "example.com"),
        ("ada@example.com:443", "example.com"),
        ("example.com:", "example.com"),
        ("example.com.:08080", "example.com:8080"),
        ("[::1]", "[::1]"),
        ("[::1]:8080", "[::1]:8080"),
    ] {
        assert_eq!(
            key(&host(), with_headers(&[("host", sent)])).unwrap(),
            host_key
        );
    }
    assert_eq!(key(&host(), at("https://a.test:443/")).unwrap(), "a.test");
    assert_eq!(key(&host(), at("https://a.test:80/")).unwrap(), "a.test:80");
    assert_eq!(key(&host(), at("/")), Err(NoKey::Absent));
}

#[test]
fn values_are_decoded() {
    assert_eq!(key(&path(), at("/users/%31?x=1")).unwrap(), "/users/1");
    assert_eq!(key(&query("a b"), at("/?x&a+%62=c+%26d")).unwrap(), "c &d");
    assert_eq!(key(&query("a"), at("/?a")).unwrap(), "");
    assert_eq!(
        key(&form("user"), post("x=1&us%65r=a%40b".to_owned())).unwrap(),
        "a@b"
    );

    let cookies = with_headers(&[("cookie", "x=1; ids=2"), ("cookie", "y; %69d = a%20b+c=")]);
    assert_eq!(key(&cookie("id"), cookies).unwrap(), "a b+c=");

    let lower = Request::builder().method("post").body(String::new());
    assert_eq!(key(&method(), lower.unwrap()).unwrap(), "POST");
}

#[test]
fn json_scalars_are_their_text_and_all_else_is_absent() {
    let value = |text: &str| key(&json("/a~1b/1"), post(format!(r#"{{"a/b": [0, {text}]}}"#)));
    for (sent, text) in [
        (r#""x\u0079""#, "xy"),
        (r#""""#, ""),
        ("true", "true"),
        ("42.0", "42"),
        ("4.2E1", "42"),
        ("-0.0", "0"),
        ("1.50", "1.5"),
        ("1e300", "1e300"),
        ("18446744073709551617", "18446744073709551617"),
    ] {
        assert_eq!(value(sent).unwrap(), text);
    }
    for sent in ["null", "[1]", "{}", "01", "1]}x", "\"open"] {
        assert_eq!(value(sent), Err(NoKey::Absent), "{sent}");
    }
}

#[test]
fn copies_that_differ_conflict_and_equal_ones_do_not() {
    let body = |text: &str| post(text.to_owned());
    assert_eq!(key(&query("a"), at("/?a=1&a=%31")).unwrap(), "1");
    assert_eq!(key(&json("/a"), body(r#"{"a":1,"a":"1"}"#)).unwrap(), "1");
    let two_hosts = Request::get("http://a.test/").header("host", "b.test");
    for (field, request) in [
        (query("a").or(method()), at("/?a=1&a=2")),
        (
            header("a"),
            with_headers(&[("a", "1"), ("a", "2"), ("a", "1")]),
        ),
        (
            cookie("a"),
            with_headers(&[("cookie", "a=1"), ("cookie", "a=")]),
        ),
        (host(), two_hosts.body(String::new()).unwrap()),
        (form("a"), body("a=1&a=2")),
        (json("/a"), body(r#"{"a":1,"\u0061":2}"#)),
        (json("/a"), body(r#"{"a":1,"a":null}"#)),
        (json("/a/b"), body(r#"{"a":{"b":1},"a":{}}"#)),
    ] {
        assert_eq!(key(&field, request), Err(NoKey::Conflicting), "{field}");
    }
}

#[test]
fn the_first_present_value_is_taken() {
    let caller = attr("user").or(client_ip());
    let mut request = from_peer("192.0.2.7", &[]);
    assert_eq!(key(&caller, request.clone()).unwrap(), "192.0.2.7");
    request
        .extensions_mut()
        .insert(Attrs::new().with("user", ""));
    assert_eq!(key(&caller, request).unwrap(), "");
}

#[test]
fn a_list_needs_every_part_and_can_fold_case() {
    let both = query("a").and(query("b")).ignore_case();
    assert_eq!(key(&both, at("/?a=Ada&a=ADA&b=%C3%89")).unwrap(), "ada / é");
    assert_eq!(key(&both, at("/?a=1&a=2&b=3")), Err(NoKey::Conflicting));
    assert_eq!(key(&both, at("/?a=1&a=2")), Err(NoKey::Absent));
}

#[test]
fn the_text_of_an_override_is_the_part_that_a_request_gets() {
    let request = from_peer("2001:db8::1", &[("a", "ADA"), ("host", "a.test")]);
    for (field, text) in [
        (client_ip(), "2001:db8::ffff"),
        (attr("user").or(client_ip()), "2001:db8::/64"),
        (header("a").ignore_case().or(client_ip()), "Ada"),
        (host(), "A.test:443"),
        (method(), "get"),
    ] {
        assert_eq!(
            field.key_part(text).ok(),
            field.value(floodwall::http::Head::of(&request)).ok(),
            "{field}"
        );
    }
    for text in ["ada", "10.0.0.0/8", "2001:db8::/48"] {
        assert!(client_ip().key_part(text).is_err(), "{text}");
    }
}

#[test]
fn attrs_can_be_stored_and_rebuilt() {
    let attrs = Attrs::new()
        .with("user", "a")
        .with("plan", "gold")
        .with("user", "b");
    assert_eq!(
        attrs.iter().collect::<Vec<_>>(),
        [("plan", "gold"), ("user", "b")]
    );
    assert_eq!(attrs.iter().collect::<Attrs>(), attrs);
}

#[test]
fn selecting_and_testing_allocate_nothing() {
    let lines = [("host", "A.test:81"), ("cookie", "a=b%20c"), ("a", "B")];
    let mut request = from_peer("192.0.2.7", &lines);
    *request.uri_mut() = "/users/7?q=x+y&a=b".parse().unwrap();
    *request.body_mut() = r#"{"a":"b"}"#.to_owned();
    request.extensions_mut().insert(Attrs::new().with("a", "b"));

    let texts = "ip method host path route header:a cookie:a query:a attr:a attr:b|ip json:/a";
    let fields: Vec<Field> = texts.split(' ').map(|text| text.parse().unwrap()).collect();
    let when = (path().matches("/users/{id}").unwrap())
        .and(client_ip().is("192.0.2.0/24"))
        .and(host().is("a.test"))
        .and(header("a").ignore_case().is("b"))
        .and(json("/a").is("b"));
    when.prepare(floodwall::http::Head::of_mut(&mut request))
        .unwrap();

    let allocations = allocation_counter::measure(|| {
        for field in &fields {
            field
                .prepare(floodwall::http::Head::of_mut(&mut request))
                .unwrap();
            field
                .select(floodwall::http::Head::of(&request), &mut Key::new())
                .unwrap();
        }
        when.prepare(floodwall::http::Head::of_mut(&mut request))
            .unwrap();
        assert!(when.holds(floodwall::http::Head::of(&request)));
    });
    assert_eq!(allocations.count_total, 0);
}
