//! Seeded searches for a request in which the app sees a value that a rule does not.

use std::collections::HashMap;
use std::convert::Infallible;

use axum::body::Body;
use axum::extract::{FromRequest, Query};
use axum::{Form, Json};
use fastrand::Rng;
use floodwall::core::{Condition, NoKey};
use floodwall::http::{BodyReader, ClientIpConfig, Field, cookie, form, json, query};
use futures_util::stream;
use http::{HeaderValue, Request};
use http_body_util::BodyExt;
use serde_json::Value;

use super::support::{from_peer, key, post, prepare, selected};

const CASES: u64 = 2000;

/// Up to `most` of the pieces between the bars, in any order.
fn jumble(rng: &mut Rng, pieces: &[u8], most: usize) -> Vec<u8> {
    let pieces: Vec<_> = pieces.split(|&byte| byte == b'|').collect();
    let count = rng.usize(..=most);
    (0..count)
        .flat_map(|_| rng.choice(&pieces).unwrap().to_vec())
        .collect()
}

/// A request whose body comes in pieces of one random size.
fn streamed(rng: &mut Rng, bytes: &[u8]) -> Request<Body> {
    let pieces = bytes.chunks(rng.usize(1..40));
    let pieces: Vec<_> = pieces
        .map(|piece| Ok::<_, Infallible>(piece.to_vec()))
        .collect();
    post(Body::from_stream(stream::iter(pieces)))
}

/// The app's value is restricted by a rule on it, and is the key unless the key is the shared one.
fn assert_seen(field: &Field, request: &Request<Body>, value: &str, seed: u64) {
    assert!(
        field
            .clone()
            .is(value)
            .may_hold(floodwall::http::Head::of(request)),
        "seed {seed}"
    );
    match selected(field, floodwall::http::Head::of(request)) {
        Ok(key) => assert_eq!(key, value, "seed {seed}"),
        Err(no_key) => assert_eq!(no_key, NoKey::Conflicting, "seed {seed}"),
    }
}

#[tokio::test]
async fn what_axum_extracts_from_a_query_or_form_is_seen() {
    let mut found = 0;
    for seed in 0..CASES {
        let rng = &mut Rng::with_seed(seed);
        let text = jumble(rng, b"&a=|&%61=|a|=|&|;|+|%|%2|%FF|%C3%A9|%26|%00|b", 8);
        let uri = format!("/?{}", String::from_utf8_lossy(&text));
        let request = Request::get(uri).body(Body::empty()).unwrap();
        let Query(in_query) =
            Query::<HashMap<String, String>>::try_from_uri(request.uri()).unwrap();
        match in_query.get("a") {
            Some(value) => assert_seen(&query("a"), &request, value, seed),
            None => assert_eq!(
                selected(&query("a"), floodwall::http::Head::of(&request)),
                Err(NoKey::Absent)
            ),
        }

        let body = [jumble(rng, b"\0|\r\n|\xff|--|{", 2), text].concat();
        let declared = |mut request: Request<Body>| {
            let form = HeaderValue::from_static("application/x-www-form-urlencoded");
            request.headers_mut().insert("content-type", form);
            request
        };
        let mut request = declared(streamed(rng, &body));
        prepare(&form("a"), &mut request).await.unwrap();
        let for_app = declared(post(Body::from(body)));
        let Form(in_form) = Form::<HashMap<String, String>>::from_request(for_app, &())
            .await
            .unwrap();
        if let Some(value) = in_form.get("a") {
            assert_seen(&form("a"), &request, value, seed);
            found += 1;
        }
    }
    assert!(found > CASES / 4);
}

fn random_json(rng: &mut Rng, depth: u8) -> String {
    let pick = |rng: &mut Rng, pieces: &[&'static str]| *rng.choice(pieces).unwrap();
    if depth == 0 || rng.u8(..5) == 0 {
        let scalars = [
            r#""x""#,
            r#""\u0078""#,
            r#""}\"\\""#,
            r#""é""#,
            "-1.5e+3",
            "null",
            "false",
            "[[],{}]",
        ];
        return pick(rng, &scalars).to_owned();
    }
    let members: Vec<_> = (0..rng.u8(1..4))
        .map(|_| {
            let name = pick(rng, &["a", "\\u0061", "b"]);
            let space = pick(rng, &["", " ", "\r\n\t"]);
            format!("{space}\"{name}\"{space}:{}", random_json(rng, depth - 1))
        })
        .collect();
    format!("{{{}}}", members.join(","))
}

#[tokio::test]
async fn what_axum_extracts_from_json_is_seen_and_what_it_refuses_is_absent() {
    let (field, mut found) = (json("/a/a"), 0);
    for seed in 0..CASES {
        let rng = &mut Rng::with_seed(seed);
        let mut body = random_json(rng, 2).into_bytes();
        if rng.u8(..4) == 0 {
            body.insert(
                rng.usize(..=body.len()),
                rng.choice(*b"{}[]\",: 0\0").unwrap(),
            );
        }
        let mut request = streamed(rng, &body);
        prepare(&field, &mut request).await.unwrap();
        match Json::<Value>::from_bytes(&body) {
            Ok(Json(tree)) => {
                if let Some(Value::String(value)) = tree.pointer("/a/a") {
                    assert_seen(&field, &request, value, seed);
                    found += 1;
                }
            }
            // The app may skip a member that a tree cannot hold.
            Err(_) if body.iter().any(|&byte| byte >= 0x80) || body.contains(&b'\\') => {}
            Err(_) => assert_eq!(
                selected(&field, floodwall::http::Head::of(&request)),
                Err(NoKey::Absent),
                "seed {seed}"
            ),
        }
        assert_eq!(request.collect().await.unwrap().to_bytes(), body);
    }
    assert!(found > CASES / 10);
}

#[tokio::test]
async fn nothing_in_a_member_that_the_app_skips_hides_a_value() {
    let reader = BodyReader::default();
    // Another rule looks inside the odd member, and must not spoil the pass for this one.
    let [user, other] = ["/user", "/x/y/z"].map(|at| json(at).with_body_reader(&reader));
    let deep = ["[".repeat(200_000), "]".repeat(200_000)].concat();
    for odd in [
        deep.as_bytes(),
        b"1e999",
        br#""\ud800""#,
        br#"{"\ud800\u0041":1,"\udc00":2,"\ud800\n":3,"y":{"z":"\ud800"}}"#,
        br#"{"y":1e999}"#,
        b"{\"\xff\":\"\xfe\"}",
    ] {
        for start in ["{\"x\":", "\u{feff}\r\n{\"x\":"] {
            let body = [start.as_bytes(), odd, br#","us\u0065r":"ada"}"#].concat();
            let mut request = post(Body::from(body));
            prepare(&other.clone().and(user.clone()), &mut request)
                .await
                .unwrap();
            assert_eq!(
                selected(&user, floodwall::http::Head::of(&request)).unwrap(),
                "ada"
            );
        }
    }
}

#[test]
fn nothing_that_a_caller_writes_beside_a_value_changes_it() {
    let junk = b"\"|\\|,|;|=|for=|10.0.0.9|198.51.100.1|[|]|:|%|\xff| |\t";
    for seed in 0..CASES {
        let junk = jumble(&mut Rng::with_seed(seed), junk, 10);
        let request = |name: &'static str, ours: &str| {
            let line = HeaderValue::from_bytes(&[&junk, ours.as_bytes()].concat()).unwrap();
            let mut request = from_peer("10.0.0.1", &[]);
            request.headers_mut().insert(name, line);
            request
        };
        for (name, ours) in [
            ("x-forwarded-for", ", 203.0.113.7"),
            ("forwarded", ", for=\"203.0.113.7:1\""),
        ] {
            let config = ClientIpConfig::new().trusted_proxies(["10.0.0.0/8".parse().unwrap()]);
            let client = config.header(name.parse().unwrap()).build().unwrap();
            assert_eq!(
                key(&client, request(name, ours)).unwrap(),
                "203.0.113.7",
                "seed {seed}"
            );
        }
        assert_eq!(
            key(&cookie("id"), request("cookie", "; id=7")).unwrap(),
            "7",
            "seed {seed}"
        );
    }
}

#[tokio::test]
async fn no_bytes_cause_a_panic_or_make_keys_and_conditions_disagree() {
    let texts = "host header:a cookie:a json:/a/0 form:a";
    let fields = texts.split(' ').map(|text| text.parse::<Field>().unwrap());
    let fields: Vec<_> = fields
        .flat_map(|field| [field.clone().ignore_case(), field])
        .collect();
    let pieces = b"a=|A|{\"a\":[|]}|1|\"|\\|:|.|@|80|0|;|&|%|\xff|\xef\xbb\xbf|\xc4\xb0| ";
    for seed in 0..CASES / 2 {
        let rng = &mut Rng::with_seed(seed);
        let body = jumble(rng, pieces, 6);
        let mut request = streamed(rng, &body);
        for name in ["host", "a", "cookie", "content-type"] {
            let line = HeaderValue::from_bytes(&jumble(rng, pieces, 6)).unwrap();
            request.headers_mut().append(name, line);
        }
        for field in &fields {
            prepare(field, &mut request).await.unwrap();
            let is_present = field
                .clone()
                .is_present()
                .may_hold(floodwall::http::Head::of(&request));
            assert_eq!(
                is_present,
                selected(field, floodwall::http::Head::of(&request)) != Err(NoKey::Absent),
                "seed {seed}"
            );
        }
        assert_eq!(request.collect().await.unwrap().to_bytes(), body);
    }
}
