//! Several limits of one policy on one request.

use super::rig::{Rig, SECOND, get, settle};

fn in_either_order(a: &str, b: &str) -> [Rig; 2] {
    [format!("{a}\n{b}"), format!("{b}\n{a}")].map(|rules| Rig::new(&rules))
}

fn left(rig: &Rig, limit: &str) -> u64 {
    rig.guard
        .limit(limit)
        .unwrap()
        .rate()
        .quota()
        .unwrap()
        .remaining()
}

#[test]
fn each_counts_for_itself_and_a_refusal_charges_none() {
    for rig in in_either_order("limit.minute.rate = '10/min'", "limit.hour.rate = '30/h'") {
        assert_eq!(rig.passes(31, || get("/")), 10);
        assert_eq!(left(&rig, "hour"), 20);
    }
}

#[test]
fn one_that_observes_does_not_switch_off_one_that_enforces() {
    let trial = "limit.trial = { rate = '1/h', mode = 'observe' }";
    for rig in in_either_order(trial, "limit.real.rate = '3/h'") {
        assert_eq!(rig.passes(5, || get("/")), 3);
        let stats = |name| rig.guard.limit(name).unwrap().rate().stats();
        assert_eq!(
            (stats("trial").would_have_refused, stats("trial").refused),
            (4, 0)
        );
        assert_eq!(stats("real").refused, 2);
    }
}

#[test]
fn a_refusal_names_the_longest_and_on_a_tie_the_first_in_the_file() {
    for (rules, name, retry_after) in [
        (
            "limit.a.rate = '1/s'\nlimit.b.rate = '1/min'",
            "b",
            Some("60"),
        ),
        ("limit.b.rate = '1/s'\nlimit.a.rate = '1/s'", "b", Some("1")),
        (
            "limit.b = { within = 'a', rate = '1/s' }\nlimit.a.rate = '1/s'",
            "b",
            Some("1"),
        ),
        (
            "limit.a.rate = '1/s'\nlimit.b = { when.path = '/b', rate = '0/s' }",
            "b",
            None,
        ),
    ] {
        let rig = Rig::new(rules);
        assert_eq!(rig.status(get("/")), 200);
        assert_eq!(rig.refused_by(get("/b")).unwrap(), name, "{rules}");
        let refusal = rig.send(get("/b"));
        let told = refusal.headers().get("retry-after");
        assert_eq!(
            told.map(|told| told.to_str().unwrap()),
            retry_after,
            "{rules}"
        );
    }
}

#[test]
fn quota_headers_describe_the_limit_with_least_left() {
    let limits = "limit.wide.rate = '9/min'\nlimit.narrow.rate = '3/min'";
    let headers = |top: &str| {
        Rig::new(&format!("{top}\n{limits}"))
            .send(get("/"))
            .into_parts()
            .0
            .headers
    };
    assert!(headers("").is_empty());
    assert_eq!(headers("headers = 'x-ratelimit'")["x-ratelimit-limit"], "3");
    assert_eq!(
        headers("headers = 'ietf-draft-10'")["ratelimit"],
        r#""narrow";r=2;t=20"#
    );
}

#[test]
fn a_child_inherits_no_algorithm_cost_wait_or_refusal() {
    let rig = Rig::new(
        "limit.parent = { rate = '99/s', algorithm = 'fixed-window', cost = 3, max_wait = '9s', refusal.status = 403 }\n\
         limit.child = { within = 'parent', rate = '2/s' }",
    );
    assert_eq!([(); 3].map(|()| rig.status(get("/"))), [200, 200, 429]);
    rig.time.advance(SECOND / 2);
    assert_eq!(rig.status(get("/")), 200);
}

#[test]
fn a_request_waits_for_the_slowest_if_each_allows_its_own_wait() {
    let rig = Rig::new(
        "limit.a = { rate = '1/s', max_wait = '1s' }\nlimit.b = { rate = '1/3s', max_wait = '3s' }",
    );
    assert_eq!(rig.status(get("/")), 200);
    let mut call = rig.start(get("/"));
    for _ in 0..3 {
        assert!(settle(&mut call).is_none());
        rig.time.advance(SECOND);
    }
    assert_eq!(settle(&mut call).unwrap().status(), 200);
}
