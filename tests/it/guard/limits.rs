//! Each setting of a limit takes effect.

use floodwall::core::Reason;
use floodwall::http::Refusal;
use floodwall::prelude::*;
use floodwall::rate::Bill;
use floodwall_tests::open_body;
use tower::ServiceExt;

use super::rig::{Ask, Rig, SECOND, get, policy, post, settle};

fn limit(settings: &str) -> Rig {
    Rig::new(&format!("limit.a = {{ {settings} }}"))
}

fn user(name: &str) -> Ask {
    get("/").attr("user", name)
}

#[test]
fn the_algorithm_and_its_settings_decide_what_passes() {
    // How many pass at 0.5 s, at 1 s and at 1.5 s.
    for (settings, expected) in [
        ("rate = '4/s'", [4, 2, 2]),
        ("rate = '4/s', burst = 7", [7, 2, 2]),
        ("rate = ['4/s', '5/h']", [4, 1, 0]),
        ("rate = '4/s', cost = 2", [2, 1, 1]),
        ("rate = '4/s', ban = '1s'", [4, 0, 4]),
        ("rate = '4/s', mode = 'observe'", [9, 9, 9]),
        ("rate = '4/s', mode = 'off'", [9, 9, 9]),
        ("rate = '4/s', algorithm = 'leaky-bucket'", [1, 1, 1]),
        ("rate = '4/s', algorithm = 'fixed-window'", [4, 4, 0]),
        (
            "rate = '4/s', algorithm = 'fixed-window', align = 'first-request'",
            [4, 0, 4],
        ),
        ("rate = '2/500ms', algorithm = 'sliding-window'", [2, 0, 2]),
        (
            "rate = '2/800ms', algorithm = 'sliding-window', cells = 1",
            [2, 0, 0],
        ),
        ("rate = '4/s', algorithm = 'smooth'", [5, 2, 2]),
        (
            "rate = '4/s', algorithm = 'smooth', warmup = '10s'",
            [1, 0, 1],
        ),
    ] {
        let rig = limit(settings);
        let passed = [(); 3].map(|()| {
            rig.time.advance(SECOND / 2);
            rig.passes(9, || get("/"))
        });
        assert_eq!(passed, expected, "{settings}");
    }
}

#[test]
fn a_monthly_quota_comes_back_on_the_first() {
    let rig = limit("rate = '2/month', algorithm = 'fixed-window'");
    let passed = [0, 30, 1, 27, 1].map(|days| {
        rig.time.advance(SECOND * 86_400 * days);
        rig.passes(3, || get("/"))
    });
    assert_eq!(passed, [2, 0, 2, 0, 2]);
}

#[test]
fn a_request_waits_as_long_as_its_limit_allows() {
    for settings in [
        "rate = '1/s', max_wait = '1s'",
        "rate = '1/s', algorithm = 'leaky-bucket', queue = 1",
    ] {
        let rig = limit(settings);
        assert_eq!(rig.status(get("/")), 200);
        let mut abandoned = rig.start(get("/"));
        assert!(settle(&mut abandoned).is_none());
        assert_eq!(rig.status(get("/")), 429);
        drop(abandoned);

        let mut waiting = rig.start(get("/"));
        assert!(settle(&mut waiting).is_none());
        rig.time.advance(SECOND);
        assert_eq!(settle(&mut waiting).unwrap().status(), 200);
    }
}

#[test]
fn keys_have_budgets_of_their_own() {
    let rig = limit("rate = '1/h', key = ['attr:user', 'method'], ignore_case = true");
    assert_eq!(
        ["ann", "ANN", "bob"].map(|name| rig.status(user(name))),
        [200, 429, 200]
    );
    assert_eq!(rig.status(post("/", "").attr("user", "ann")), 200);

    rig.guard.limit("a").unwrap().rate().reset(("Ann", "GET"));
    assert_eq!(rig.status(user("ann")), 200);
}

#[test]
fn a_missing_key_is_shared_skipped_or_refused() {
    for (missing, expected) in [
        ("shared", [200, 429]),
        ("skip", [200, 200]),
        ("reject", [400, 400]),
    ] {
        let rig = limit(&format!(
            "rate = '1/h', key = 'attr:user', missing = '{missing}'"
        ));
        assert_eq!([(); 2].map(|()| rig.status(get("/"))), expected);
    }
    assert_eq!(
        limit("rate = '1/h', key = 'attr:user', missing = 'reject', mode = 'observe'")
            .status(get("/")),
        200
    );
}

#[test]
fn the_client_is_found_as_the_policy_says() {
    let forwarded = |header, client| get("/").peer("10.0.0.1").header(header, client);
    for (settings, header, clients, second) in [
        ("", "x-forwarded-for", ["192.0.2.1", "192.0.2.2"], 429),
        (
            "trusted_proxies = '10.0.0.0/8'",
            "x-forwarded-for",
            ["192.0.2.1", "192.0.2.2"],
            200,
        ),
        (
            "trusted_hops = 1, header = 'x-real-ip'",
            "x-real-ip",
            ["192.0.2.1", "192.0.2.2"],
            200,
        ),
        (
            "trusted_proxies = '10.0.0.1', header = 'Forwarded'",
            "forwarded",
            ["for=192.0.2.1", "for=192.0.2.2"],
            200,
        ),
        (
            "trusted_hops = 1, ipv6_prefix = 32",
            "x-forwarded-for",
            ["2001:db8:1::1", "2001:db8:2::1"],
            429,
        ),
    ] {
        let rig = Rig::new(&format!(
            "client_ip = {{ {settings} }}\nlimit.a = {{ key = 'ip', rate = '1/h' }}"
        ));
        assert_eq!(
            clients.map(|client| rig.status(forwarded(header, client))),
            [200, second],
            "{settings}"
        );
    }
}

#[test]
fn overrides_and_the_app_can_give_a_key_other_terms() {
    let rig = limit(
        "key = 'attr:user|ip', rate = '1/h', rate_from = 'attr:rate', overrides = { ann = '2/h', \
         bob.burst = 3, cy = 'unlimited', di.mode = 'observe', '192.0.2.1' = '4/h' }",
    );
    assert_eq!(
        ["zed", "ann", "bob", "cy", "di"].map(|name| rig.passes(9, || user(name))),
        [1, 2, 3, 9, 9]
    );
    assert_eq!(rig.passes(9, || get("/").peer("192.0.2.1")), 4);
    assert_eq!(rig.passes(9, || user("192.0.2.1")), 1);
    assert_eq!(rig.passes(9, || user("eve").attr("rate", "5/h")), 5);
    assert_eq!(rig.guard.stats().limits[0].rate.would_have_refused, 8);
}

#[test]
fn a_child_inherits_key_scope_and_weaker_mode() {
    let rig = Rig::new(
        r#"
        nodes = 2
        limit.child = { within = "parent", when.method = "GET", rate = "25%" }
        limit.parent = { when.path = "/", key = "attr:user", rate = "16/h", scope = "fleet", overrides = { ann = "32/h", bob.mode = "observe" } }
        "#,
    );
    assert_eq!(
        ["zed", "yan", "ann", "bob"].map(|name| rig.passes(9, || user(name))),
        [2, 2, 4, 9]
    );
    assert_eq!(rig.passes(9, || post("/", "").attr("user", "zed")), 6);
    assert_eq!(rig.refused_by(user("zed")).unwrap(), "child");
    assert_eq!(rig.passes(9, || get("/elsewhere").attr("user", "zed")), 9);
}

#[test]
fn cost_comes_from_the_request_or_the_bytes() {
    let rig = limit("rate = '12/h', key = 'path', cost = 'query:n', default_cost = 3");
    let uris = [
        "/a?n=6",
        "/b",
        "/c?n=0",
        "/d?n=99999999999999999999",
        "/e?n=1&n=2",
    ];
    assert_eq!(uris.map(|uri| rig.passes(9, || get(uri))), [2, 4, 4, 0, 0]);

    assert_eq!(
        limit("rate = '12/h', cost = 'request-bytes'").passes(9, || post("/", "12345")),
        2
    );
    assert_eq!(
        limit("rate = '12/h', cost = 'response-bytes'").passes(9, || get("/")),
        3
    );

    let rig = limit("rate = '12/h', cost = 'request-bytes'");
    let (sender, body) = open_body();
    sender.data("more than twelve bytes");
    drop(sender);
    assert_eq!(
        [rig.status(post("/", body)), rig.status(post("/", "x"))],
        [200, 429]
    );
}

#[tokio::test]
async fn the_app_can_settle_the_cost() {
    let rig = limit("rate = '10/h', settle = true");
    let spend = async |bill: Bill| bill.settle(7);
    let app = axum::Router::new()
        .route("/", axum::routing::get(spend))
        .layer(rig.guard.for_server());
    app.oneshot(get("/").0).await.unwrap();
    assert_eq!(
        rig.guard
            .limit("a")
            .unwrap()
            .rate()
            .quota()
            .unwrap()
            .remaining(),
        3
    );
}

#[test]
fn only_the_listed_answers_count() {
    let rig = limit("rate = '2/h', count = [401, '5xx']");
    assert_eq!(
        [200, 404, 401, 200, 502, 200].map(|status| rig.status(get("/").answered(status))),
        [200, 404, 401, 200, 502, 429]
    );
}

#[test]
fn remembered_keys_are_bounded() {
    for (top, own, forgets) in [
        ("", "", false),
        ("", ", max_keys = 100", true),
        ("key_memory = '8KiB'", "", true),
    ] {
        let rig = Rig::new(&format!(
            "{top}\nlimit.a = {{ rate = '1/h', key = 'path' {own} }}"
        ));
        let limit = rig.guard.limit("a").unwrap();
        (0..40_000_u32).for_each(|key| drop(limit.rate().try_acquire_for(key)));
        assert_eq!(
            rig.guard.stats().limits[0].rate.evicted > 0,
            forgets,
            "{top}{own}"
        );
    }
}

#[test]
fn one_limits_flood_does_not_weaken_another() {
    for idle_days in [3, 0] {
        let rig = Rig::new(
            "key_memory = '4MiB'\n\
             limit.flooded = { key = 'path', rate = '9/h', algorithm = 'sliding-window' }\n\
             limit.daily = { key = 'path', rate = '1/day' }",
        );
        let admitted = |name, keys: u32| {
            let limit = rig.guard.limit(name).unwrap();
            (0..keys)
                .filter(|&key| limit.rate().try_acquire_for(key).is_ok())
                .count()
        };
        admitted("flooded", 30_000);
        assert!(rig.guard.stats().limits[0].rate.evicted > 0);
        rig.time.advance(SECOND * 86_400 * idle_days);
        assert_eq!([(); 2].map(|()| admitted("daily", 20_000)), [20_000, 0]);
        admitted("flooded", 30_000);
        assert_eq!(admitted("daily", 20_000), 0);
        assert!(rig.guard.stats().key_memory_used <= 4 << 20);
    }
}

#[test]
fn idle_keys_give_up_more_than_their_limits_share_of_the_memory() {
    let rig = Rig::new(
        "key_memory = '5MiB'\n\
         limit.flooded = { key = 'path', rate = '9/h', algorithm = 'sliding-window' }\n\
         limit.daily = { key = 'path', rate = '1/day' }",
    );
    for (name, keys) in [("flooded", 30_000_u32), ("daily", 130_000)] {
        let limit = rig.guard.limit(name).unwrap();
        (0..keys).for_each(|key| drop(limit.rate().try_acquire_for(key)));
        rig.time.advance(SECOND * 86_400 * 3);
    }
    assert_eq!(rig.guard.stats().limits[1].rate.evicted, 0);
}

#[test]
fn refusals_and_headers_are_as_the_policy_or_the_renderer_says() {
    let rules = policy(
        r#"
        headers = "x-ratelimit"
        refusal = { status = 503, body = "later" }
        limit.a = { when.path = "/a", rate = "1/h" }
        limit.b = { when.path = "/b", concurrency = 0, refusal = { content_type = "text/html", body = "<p>no" } }
        admission = { limit = 0, unless.path = "/a" }
        tier.off = { when.path = "/off", level = 9 }
        degrade.keep = 8
        "#,
    );
    let rig = Rig::build(|builder| {
        builder
            .render_with(|why| Refusal::new().json(why.reason().as_str()))
            .load_toml(&rules)
            .unwrap()
    });
    assert_eq!(rig.send(get("/a")).headers()["x-ratelimit-remaining"], "0");
    let answer = |uri| {
        let response = rig.send(get(uri));
        format!(
            "{} {:?} {}",
            response.status().as_u16(),
            response.headers()["content-type"],
            response.body()
        )
    };
    assert_eq!(answer("/a"), r#"503 "text/plain; charset=utf-8" later"#);
    assert_eq!(answer("/b"), r#"503 "text/html" <p>no"#);
    assert_eq!(
        answer("/c"),
        format!(r#"503 "application/json" {}"#, Reason::Overloaded.as_str())
    );
    assert_eq!(
        answer("/off"),
        format!(r#"503 "application/json" {}"#, Reason::SwitchedOff.as_str())
    );
}

#[test]
fn slots_are_for_each_key_and_follow_overrides_and_parents() {
    let rig = Rig::new(
        "limit.a = { key = 'attr:user', rate = 'unlimited', overrides.di.mode = 'observe' }\n\
         limit.b = { within = 'a', concurrency = 1, overrides = { bob.concurrency = 2, cy = 'unlimited' } }",
    );
    for (name, slots, next) in [
        ("ann", 1, 429),
        ("bob", 2, 429),
        ("cy", 5, 200),
        ("di", 5, 200),
    ] {
        let held: Vec<_> = (0..slots).map(|_| rig.hold(user(name))).collect();
        assert_eq!(rig.status(user(name)), next, "{name}");
        drop(held);
        assert_eq!(rig.status(user(name)), 200);
    }
}

#[test]
fn a_slot_is_held_for_the_body_unless_hold_says_head() {
    for (hold, next) in [("", 503), (", hold = 'head'", 200)] {
        let rig = limit(&format!("concurrency = 1 {hold}"));
        let unread = rig.start(get("/")).poll();
        assert!(unread.is_ready());
        assert_eq!(rig.status(get("/")), next);
    }
}

#[test]
fn quota_and_slots_are_taken_all_or_none() {
    let rig = Rig::new(
        "limit.wide.concurrency = 2\nlimit.narrow = { when.path = '/n', concurrency = 1 }\nlimit.rate.rate = '3/h'",
    );
    let held = rig.hold(get("/n"));
    assert_eq!(
        [(); 5].map(|()| rig.refused_by(get("/n")).unwrap()),
        ["narrow"; 5]
    );
    assert_eq!(rig.passes(5, || get("/")), 2);
    drop(held);
    assert_eq!(
        rig.guard.stats().limits[0]
            .concurrency
            .as_ref()
            .unwrap()
            .in_flight,
        0
    );
}

#[test]
fn a_request_that_waits_for_quota_holds_no_slot() {
    for is_slot_free in [true, false] {
        let rig = Rig::new(
            "limit.slots = { concurrency = 2, max_wait = '30s' }\n\
             limit.rate = { key = 'attr:user', rate = '1/10s', max_wait = '30s' }",
        );
        // With no slot free, each request meets its wait for quota only once it has been given one.
        let others = (!is_slot_free).then(|| ["x", "y"].map(|name| rig.hold(user(name))));
        let mut calls = Vec::from([(); 3].map(|()| rig.start(user("ann"))));
        let mut waiting = || {
            (0..3).for_each(|_| calls.retain_mut(|call| settle(call).is_none()));
            calls.len()
        };
        assert_eq!(waiting(), if is_slot_free { 2 } else { 3 });
        drop(others);
        for (left, passer_by) in [(2, "bob"), (1, "cy"), (0, "di")] {
            assert_eq!(waiting(), left);
            let slots = rig.guard.stats().limits[0].concurrency.clone().unwrap();
            assert_eq!(slots.in_flight, 0);
            assert_eq!(rig.status(user(passer_by)), 200);
            rig.time.advance(SECOND * 10);
        }
    }
}

#[test]
fn requests_that_waited_for_a_slot_still_keep_to_the_rate() {
    let rig = limit("rate = '1/s', concurrency = 1, max_wait = 'forever'");
    let stalled = rig.hold(get("/"));
    let mut calls = [(); 3].map(|()| Some(rig.start(get("/"))));
    let mut served_after = |time| {
        rig.time.advance(time);
        for call in &mut calls {
            call.take_if(|call| settle(call).is_some());
        }
        rig.served()
    };
    assert_eq!(
        [0, 1, 1, 1, 9].map(|seconds| served_after(SECOND * seconds)),
        [1; 5]
    );
    stalled.finish();
    assert_eq!(
        [0, 0, 1, 1].map(|seconds| served_after(SECOND * seconds)),
        [2, 2, 3, 4]
    );
}

#[test]
fn max_wait_bounds_the_waits_for_quota_and_slot_together() {
    let rig = limit("rate = '1/2s', concurrency = 1, max_wait = '3s'");
    let _stalled = rig.hold(get("/"));
    let mut call = rig.start(get("/"));
    for seconds in [2, 1] {
        assert!(settle(&mut call).is_none());
        rig.time.advance(SECOND * seconds);
    }
    assert_eq!(settle(&mut call).unwrap().status(), 503);
}

#[tokio::test]
async fn a_handler_that_takes_a_bill_works_when_no_rule_settles() {
    let app = axum::Router::new()
        .route("/", axum::routing::get(async |bill: Bill| bill.settle(7)))
        .layer(Rig::new("").guard.for_server());
    let answer = tower::ServiceExt::oneshot(app, get("/").0).await.unwrap();
    assert_eq!(answer.status(), 200);
}
