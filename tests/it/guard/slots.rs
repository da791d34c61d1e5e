//! `concurrency` beside other limits.

use floodwall::core::{Reason, Rejection};

use super::rig::{Ask, Call, Rig, SECOND, get, settle};

fn user(name: &str) -> Ask {
    get("/").attr("user", name)
}

fn in_flight(rig: &Rig, limit: &str) -> usize {
    let limit = rig.guard.limit(limit).unwrap();
    limit.concurrency().unwrap().stats().in_flight
}

/// Polls the calls in turn until none is woken, and keeps those that still wait.
fn run(calls: &mut Vec<Call>) {
    calls.retain_mut(|call| settle(call).is_none());
    for _ in 0..1000 {
        calls.retain_mut(|call| !call.is_woken() || settle(call).is_none());
    }
    assert!(
        !calls.iter().any(Call::is_woken),
        "they wake each other for ever"
    );
}

#[test]
fn a_request_that_waits_for_one_limits_slot_holds_no_other() {
    for (shared, own) in [("a", "b"), ("b", "a")] {
        let rig = Rig::new(&format!(
            "limit.{shared} = {{ concurrency = 2, max_wait = '30s' }}\n\
             limit.{own} = {{ key = 'attr:user', concurrency = 1, max_wait = '30s' }}"
        ));
        let _ann = [(); 4].map(|()| rig.hold(user("ann")));
        assert_eq!(in_flight(&rig, shared), 1);
        assert_eq!(rig.status(user("bob")), 200);

        let _others = ["bob", "cy"].map(|name| rig.hold(user(name)));
        assert_eq!(in_flight(&rig, own), 2);
    }
}

#[test]
fn requests_that_wait_at_different_limits_for_both_slots_all_run() {
    let rig = Rig::new(
        "limit.a = { unless.path = '/b', concurrency = 1, max_wait = 'forever' }\n\
         limit.b = { unless.path = '/a', concurrency = 1, max_wait = 'forever' }",
    );
    let mut calls = Vec::new();
    let holders = ["/b", "/a"].map(|path| {
        let holder = rig.hold(get(path));
        calls.extend([(); 3].map(|()| rig.start(get("/"))));
        run(&mut calls);
        holder
    });
    assert_eq!(calls.len(), 6);
    // In this order each finds the other slot just handed to a request that has yet to run.
    calls.swap(1, 3);
    calls.swap(2, 3);
    calls.swap(3, 4);
    drop(holders);
    run(&mut calls);
    assert_eq!((calls.len(), rig.served()), (0, 8));
}

#[test]
fn slots_with_no_key_are_the_services_and_refuse_as_overloaded() {
    for wait in ["0s", "1s"] {
        let rig = Rig::new(&format!(
            "limit.a = {{ concurrency = 1, max_wait = '{wait}' }}"
        ));
        let _running = rig.hold(get("/"));
        let mut call = rig.start(get("/"));
        let response = settle(&mut call).or_else(|| {
            rig.time.advance(SECOND);
            settle(&mut call)
        });
        let response = response.unwrap();
        let rejection = response.extensions().get::<Rejection>().unwrap();
        assert_eq!(response.status(), 503);
        assert_eq!(
            (rejection.reason(), rejection.rule()),
            (Reason::Overloaded, Some("a"))
        );
    }
}

#[test]
fn requests_and_the_handle_draw_on_the_same_slots() {
    let rig = Rig::new("limit.a.concurrency = 1");
    let slots = rig.guard.limit("a").unwrap().concurrency().unwrap().clone();
    let by_hand = slots.try_acquire().unwrap();
    assert_eq!(rig.status(get("/")), 503);
    drop(by_hand);
    let _running = rig.hold(get("/"));
    assert!(slots.try_acquire().is_err());
}

#[test]
fn slots_with_no_key_take_their_parents_weaker_mode_and_key() {
    for (parent, status) in [("mode = 'observe'", 200), ("key = 'method'", 429)] {
        let rig = Rig::new(&format!(
            "limit.p = {{ rate = 'unlimited', {parent} }}\nlimit.a = {{ within = 'p', concurrency = 1 }}"
        ));
        let _running = rig.hold(get("/"));
        assert_eq!(rig.status(get("/")), status);
    }
}
