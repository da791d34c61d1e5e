//! Conditions that look inside a value.

use floodwall::core::Condition;
use floodwall::http::{Head, When, attr, client_ip, header, host, json, method, path, query};
use http::HeaderValue;

use super::conditions::{NO, RESTRICTS_ONLY, YES, test};
use super::support::{at, from_peer, post, with_headers};

const CRAWLER: &str = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)";

#[test]
fn each_operator_looks_in_its_own_place_and_can_ignore_case() {
    let conditions = |field: floodwall::http::Field| {
        [
            field.clone().prefix("éa"),
            field.clone().suffix("éa"),
            field.clone().contains("éa"),
            field.regex("^.éa+.$").unwrap(),
        ]
    };
    for (value, expected) in [
        ("éa", [YES, YES, YES, NO]),
        ("éa-", [YES, NO, YES, NO]),
        ("-éa", [NO, YES, YES, NO]),
        ("-éa-", [NO, NO, YES, YES]),
        ("é", [NO; 4]),
        ("", [NO; 4]),
    ] {
        let tested = |field, value: &str| {
            conditions(field).map(|when| test(&when, at(&format!("/?a={value}"))))
        };
        let upper = value.to_uppercase();
        assert_eq!(tested(query("a"), value), expected, "{value}");
        assert_eq!(tested(query("a"), &upper), [NO; 4], "{upper}");
        assert_eq!(tested(query("a").ignore_case(), &upper), expected);
        assert_eq!(tested(query("b"), value), [NO; 4]);
    }
}

#[test]
fn texts_that_overlap_are_all_found() {
    let request = || with_headers(&[("a", "abcd")]);
    assert_eq!(
        test(&header("a").prefix_any(["b", "abcde", "abc"]), request()),
        YES
    );
    assert_eq!(
        test(&header("a").suffix_any(["abc", "bc", "cd"]), request()),
        YES
    );
    assert_eq!(test(&header("a").suffix_any(["abc", "bc"]), request()), NO);
    assert_eq!(test(&header("a").contains(""), request()), YES);
}

#[test]
fn a_host_matches_by_suffix_in_any_spelling() {
    for when in [
        host().suffix(".Example.com"),
        host().regex(r"^[A-Z]+\.example\.com$").unwrap(),
    ] {
        for (sent, expected) in [
            ("a.example.com", YES),
            ("A.EXAMPLE.com.:8443", YES),
            ("example.com", NO),
            ("a.example.com.evil.test", NO),
            ("a.example.com@evil.test", NO),
        ] {
            let request = with_headers(&[("host", sent)]);
            assert_eq!(test(&when, request), expected, "{when} {sent}");
        }
    }
    assert_eq!(test(&method().prefix("po"), post(String::new())), YES);
}

#[test]
fn a_path_restricts_in_every_spelling_and_grants_in_one() {
    for when in [
        path().suffix("/a.php"),
        path().regex(r"^/x/a\.php$").unwrap(),
    ] {
        assert_eq!(test(&when, at("/x/a.php?b.css")), YES);
        assert_eq!(test(&when, at("/x/b?/a.php")), NO);
        for path in ["/x/a%2Ephp", "/x/a.php/", "/x//a.php/."] {
            assert_eq!(test(&when, at(path)), RESTRICTS_ONLY, "{path}");
        }
    }
}

#[test]
fn one_copy_restricts_and_only_all_copies_grant() {
    let when = query("a").contains("bot");
    assert_eq!(test(&when, at("/?a=bots&a=robot")), YES);
    assert_eq!(test(&when, at("/?a=man&a=robot")), RESTRICTS_ONLY);
    let body = post(r#"{"model":"gpt-4"}"#.to_owned());
    assert_eq!(test(&json("/model").prefix("gpt-"), body), YES);
}

#[test]
fn neither_a_stray_byte_nor_a_line_break_gets_round_a_regex() {
    let mut request = at("/?a=a%0Ab");
    let line = HeaderValue::from_bytes(b"a\xffb").unwrap();
    request.headers_mut().insert("a", line);
    for field in [header("a"), query("a")] {
        assert_eq!(test(&field.regex("^a.*b$").unwrap(), request.clone()), YES);
    }
}

#[test]
fn a_bad_regex_is_an_error_and_an_address_is_no_text() {
    for (regex, words) in [
        ("a(b", "unclosed group, at character 2"),
        ("(?!a)", "look-around"),
        ("((a{100}){100}){100}", "too large"),
        (&"a".repeat(20_000), "too large"),
    ] {
        let error = header("a").regex(regex).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    assert!(
        client_ip()
            .regex("^10")
            .unwrap_err()
            .to_string()
            .contains("range")
    );
    let caller = attr("user").or(client_ip()).prefix("10.");
    assert_eq!(test(&caller, from_peer("10.0.0.1", &[])), NO);
}

#[test]
fn many_tables_hold_exactly_when_one_of_them_does() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut word = |most| -> String {
        let length = random.usize(2..most);
        (0..length).map(|_| random.char('a'..='d')).collect()
    };
    let tables: Vec<_> = (0..30)
        .map(|number| match (number % 5, word(5)) {
            (0, text) => query("a").prefix(text),
            (1, text) => query("a").suffix(text).and(query("b").contains("a")),
            (2, text) => query("b").contains(text + "a"),
            (3, text) => query("b").regex(format!("^.{text}")).unwrap(),
            (_, text) => query("a").is(text),
        })
        .collect();
    let (any, mut seen) = (When::any(tables.clone()), Vec::new());
    for _ in 0..500 {
        let request = at(&format!("/?a={}&a={}&b={}", word(5), word(5), word(7)));
        let each = tables.iter().map(|when| test(when, request.clone()));
        let expected = each.fold(NO, |so_far, one| (so_far.0 | one.0, so_far.1 | one.1));
        assert_eq!(test(&any, request), expected);
        seen.push(expected);
    }
    assert!([YES, NO, RESTRICTS_ONLY].iter().all(|it| seen.contains(it)));
    assert_eq!(test(&any.or(When::all([])), at("/")), YES);
}

#[test]
fn a_thousand_texts_are_matched_without_allocating() {
    let agent = || header("user-agent").ignore_case();
    let texts = |last: &str| {
        let others = (0..999).map(|number| format!("crawler{number}"));
        others.chain([last.to_owned()]).collect::<Vec<_>>()
    };
    let each_alone = texts(r"bot/\d")
        .into_iter()
        .map(|text| agent().regex(text).unwrap());
    let request = with_headers(&[("user-agent", CRAWLER)]);
    for when in [
        agent().prefix_any(texts("mozilla/")),
        agent().suffix_any(texts(".HTML)")),
        agent().contains_any(texts("googleBot")),
        agent().regex_any(texts(r"googlebot/\d")).unwrap(),
        When::any(each_alone),
    ] {
        assert_eq!(test(&when, with_headers(&[("user-agent", "curl/8")])), NO);
        assert_eq!(test(&when, request.clone()), YES);
        let counted = allocation_counter::measure(|| assert!(when.holds(Head::of(&request))));
        assert_eq!(counted.count_total, 0);
    }
}
