//! A request that never reaches the app costs its caller nothing.

use super::rig::{Rig, SECOND, get, post, settle};

const LIMITS: [&str; 8] = [
    "limit.a.rate = '3/day'",
    "limit.a = { rate = '3/day', key = 'method' }",
    "limit.a = { rate = '3/day', algorithm = 'fixed-window' }",
    "limit.a = { rate = ['3/day', '9/s'], algorithm = 'sliding-window', ban = '1h' }",
    "limit.a = { rate = '3/day', concurrency = 9, settle = true }",
    "limit.a = { rate = '12/day', cost = 'request-bytes' }",
    "limit.a.rate = '3/day'\nlimit.b = { rate = '3/day', key = 'method' }",
    "limit.a.rate = '6/day'\nlimit.b = { within = 'a', rate = '50%' }",
];

fn left(rig: &Rig) -> usize {
    rig.passes(5, || post("/", "four"))
}

#[tokio::test]
async fn a_request_that_is_shed_or_switched_off_gets_its_charge_back() {
    for limit in LIMITS {
        for refuser in [
            "admission.limit = 0",
            "tier.t.level = 3\ndegrade.keep = 2",
            "degrade.read_only = true",
        ] {
            let rig = Rig::new(&format!("{limit}\n{refuser}"));
            (0..5).for_each(|_| assert_eq!(rig.status(post("/", "four")), 503));
            assert_eq!(rig.guard.stats().limits[0].rate.cancelled, 5);
            rig.apply(limit);
            assert_eq!(left(&rig), 3, "{limit}\n{refuser}");
        }
    }
}

#[test]
fn an_open_circuit_costs_nothing_and_the_apps_own_503_does() {
    for limit in LIMITS {
        let rig = Rig::new(&format!("{limit}\nbreaker.c.consecutive_failures = 1"));
        (0..5).for_each(|_| assert_eq!(rig.status(post("/", "four").answered(503)), 503));
        assert_eq!(rig.served(), 1);
        rig.apply(limit);
        assert_eq!(left(&rig), 2, "{limit}");
    }
}

#[tokio::test]
async fn a_request_that_times_out_or_hangs_up_in_the_queue_gets_its_charge_back() {
    for limit in LIMITS {
        let rig = Rig::new(&format!(
            "{limit}\nadmission = {{ limit = 1, max_wait = '1s' }}"
        ));
        let [running, late, impatient] = [(); 3].map(|()| rig.hold(post("/", "four")));
        drop(impatient);
        rig.time.advance(SECOND);
        assert_eq!(late.finish(), 503);
        drop(running);
        assert_eq!(left(&rig), 2, "{limit}");
    }
}

#[test]
fn a_substitute_is_an_answer_and_is_charged() {
    let rig = Rig::new(
        "limit.a.rate = '3/day'\ndegrade.keep = 2\n\
         tier.t = { level = 3, reads = 'fallback', fallback.body = 'x' }",
    );
    assert_eq!(rig.passes(5, || get("/")), 3);
}

#[tokio::test]
async fn refunds_do_not_make_waiters_start_together() {
    let rig = Rig::new(
        "limit.a = { rate = '1/s', algorithm = 'leaky-bucket', queue = 5 }\n\
         tier.off = { level = 3, when.path = '/off' }\ndegrade.keep = 2",
    );
    assert_eq!(rig.status(get("/")), 200);
    let (refused, mut second) = (rig.hold(get("/off")), rig.start(get("/")));
    assert!(settle(&mut second).is_none());
    rig.time.advance(SECOND);
    assert_eq!(refused.finish(), 503);
    let mut third = rig.start(get("/"));
    assert!(settle(&mut third).is_none());
    rig.time.advance(SECOND);
    assert!(settle(&mut second).is_some() && settle(&mut third).is_none());
}

#[test]
fn a_refusal_that_nobody_waits_for_is_not_charged() {
    use floodwall::prelude::*;
    use tower::{Layer, Service};

    let rig = Rig::new("limit.a.rate = '3/day'\ntier.t = { level = 3, when.path = '/off' }");
    rig.guard.degrade().set_keep(2, None).unwrap();
    let mut app = (rig.guard.for_server()).layer(axum::Router::<()>::new());
    (0..3).for_each(|_| drop(app.call(get("/off").0)));
    assert_eq!(rig.passes(5, || get("/")), 3);
}
