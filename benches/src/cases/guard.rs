//! `Guard` with 1,000 rules beside `Guard` with 10. Three rules match each request.

use std::hint::black_box;

use axum::body::Body;
use floodwall::prelude::*;
use http::{Method, Request, StatusCode, Uri};
use tower::{Layer, service_fn};

use super::rate::{address, app, request_from};
use super::{Case, Contender, Instrument, OverKeys, serve};
use crate::Target::AtMost;

const MATCHING: usize = 3;
const RATE: &str = r#"rate = "1000000000/s""#;

pub(super) fn run(instrument: &mut impl Instrument) {
    let case = |name| Case {
        name,
        peer: "10 rules",
        target: AtMost(1.5),
    };
    instrument.measure(case("Guard, 1,000 path rules"), || {
        (calling_paths(1000), calling_paths(10))
    });
    instrument.measure(case("Guard, 1,000 campaign rules"), || {
        (calling_campaigns(1000), calling_campaigns(10))
    });
}

/// A guard whose rules come in groups of three with the same condition.
fn guard(rules: usize, condition: impl Fn(usize) -> String) -> Guard {
    let rule = |rule| {
        format!(
            "[limit.r{rule}]\nwhen = {}\n{RATE}\n",
            condition(rule / MATCHING)
        )
    };
    Guard::from_toml(&format!(
        "version = 1\n{}",
        (0..rules).map(rule).collect::<String>()
    ))
    .unwrap()
}

/// Sends the same three kinds of request, whatever the number of rules.
fn calling<K: Clone + Sync>(
    guard: Guard,
    variant: impl Fn(usize) -> K,
    fill: fn(&K, &mut Request<Body>),
) -> impl Contender {
    let service = guard.for_server().layer(service_fn(app));
    let variants: Vec<_> = (0..3).map(variant).collect();
    let contender = OverKeys::new(&variants, move |variant| {
        let mut request = request_from(address(1));
        fill(variant, &mut request);
        assert_eq!(
            black_box(&serve(&service, request)).status(),
            StatusCode::OK
        );
    });
    let limits = guard.stats().limits.into_iter();
    let charged: u64 = limits.map(|limit| limit.rate.admitted).sum();
    assert_eq!(charged, 9, "three rules must match each request");
    contender
}

pub(super) fn by_path(rules: usize) -> Guard {
    guard(rules, |group| {
        format!(r#"{{ path = "/api/things{group}/{{id}}" }}"#)
    })
}

fn calling_paths(rules: usize) -> impl Contender {
    let uri = |group| Uri::from_static(format!("/api/things{group}/42").leak());
    calling(by_path(rules), uri, |uri, request| {
        *request.uri_mut() = uri.clone()
    })
}

fn calling_campaigns(rules: usize) -> impl Contender {
    let guard = guard(rules, |group| {
        format!(r#"{{ "json:/act_id" = "campaign-{group}" }}"#)
    });
    let body = |group| &*format!(r#"{{"act_id": "campaign-{group}", "method": "draw"}}"#).leak();
    calling(guard, body, |body, request| {
        *request.method_mut() = Method::POST;
        *request.body_mut() = Body::from(*body);
    })
}
