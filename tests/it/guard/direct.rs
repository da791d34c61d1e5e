//! `Guard::acquire`, which needs no tower.

use floodwall::core::{Permit, Rank};
use floodwall::prelude::*;
use tokio_test::{assert_pending, assert_ready, task};

use super::rig::{Ask, Rig, SECOND, get, post};

fn acquire(rig: &Rig, Ask(mut request): Ask) -> Result<Permit, Reason> {
    let result = assert_ready!(task::spawn(rig.guard.acquire(&mut request)).poll());
    result.map_err(|rejection| rejection.reason())
}

#[test]
fn a_direct_call_shares_quota_and_slots_with_the_layer() {
    let rig = Rig::new("exempt.path = '/free'\nlimit.a = { rate = '2/min', concurrency = 1 }");
    let permit = acquire(&rig, get("/")).unwrap();
    assert_eq!(rig.status(get("/")), 503);
    permit.finish(Outcome::Success);
    assert_eq!(rig.status(get("/")), 200);
    assert_eq!(acquire(&rig, get("/")).unwrap_err(), Reason::RateLimited);
    assert!(acquire(&rig, get("/free")).is_ok());
    let stats = rig.guard.stats();
    assert_eq!((stats.admitted, stats.refused), (2, 2));
}

#[test]
fn it_waits_for_its_turn_and_a_dropped_wait_costs_nothing() {
    fn is_send<T: Send>(future: T) -> T {
        future
    }
    let rig = Rig::new("limit.a = { rate = '1/s', max_wait = '5s' }");
    drop(acquire(&rig, get("/")).unwrap());
    assert_pending!(task::spawn(rig.guard.acquire(&mut get("/").0)).poll());
    let mut request = get("/").0;
    let mut waiter = task::spawn(is_send(rig.guard.acquire(&mut request)));
    assert_pending!(waiter.poll());
    rig.time.advance(SECOND);
    assert!(waiter.is_woken());
    assert!(assert_ready!(waiter.poll()).is_ok());
}

#[test]
fn a_request_dropped_at_admission_gets_its_quota_back() {
    let rig = Rig::new("limit.a.rate = '2/min'\nadmission.limit = 1");
    let first = acquire(&rig, get("/")).unwrap();
    assert_pending!(task::spawn(rig.guard.acquire(&mut get("/").0)).poll());
    first.finish(Outcome::Success);
    assert!(acquire(&rig, get("/")).is_ok());
}

#[test]
fn outcomes_open_a_breaker_whose_refusals_are_not_charged() {
    let rig = Rig::new("limit.a.rate = '1000/h'\nbreaker.a.when.path = '/'");
    let mut served = 0;
    let reason = loop {
        match acquire(&rig, get("/")) {
            Ok(permit) => permit.finish(Outcome::Failure),
            Err(reason) => break reason,
        }
        served += 1;
    };
    assert_eq!(reason, Reason::CircuitOpen);
    let rate = &rig.guard.stats().limits[0].rate;
    assert_eq!((rate.admitted, rate.cancelled), (served + 1, 1));
}

#[test]
fn a_tier_ranks_it_and_can_be_switched_off_but_gives_no_substitute() {
    let rig = Rig::new(
        "tier.a = { level = 3, reads = 'fallback', fallback.body = '' }\nclass.a.priority = 2",
    );
    let rank = acquire(&rig, get("/")).unwrap().rank();
    assert_eq!(rank, Rank::new(3, 2).ok());
    rig.guard.degrade().set_read_only(true, None);
    assert!(acquire(&rig, get("/")).is_ok());
    assert_eq!(
        acquire(&rig, post("/", "")).unwrap_err(),
        Reason::SwitchedOff
    );
    rig.guard.degrade().set_keep(2, None).unwrap();
    assert_eq!(acquire(&rig, get("/")).unwrap_err(), Reason::SwitchedOff);
    let tier = &rig.guard.stats().degrade.tiers[0];
    assert_eq!((tier.live, tier.fallbacks, tier.refused), (2, 0, 2));
}

#[test]
fn a_body_is_read_for_its_key() {
    let rig = Rig::new("limit.a = { rate = '1/min', key = 'json:/id' }");
    let results = [1, 2, 1].map(|id| acquire(&rig, post("/", format!("{{\"id\":{id}}}"))).is_ok());
    assert_eq!(results, [true, true, false]);
}

#[test]
fn a_success_with_no_status_counts_as_a_200() {
    for (count, passed) in [("2xx", 2), ("401", 6)] {
        let rig = Rig::new(&format!(
            "limit.a = {{ rate = '2/min', count = '{count}' }}"
        ));
        let permits = (0..6).filter_map(|_| acquire(&rig, get("/")).ok());
        let finished = permits.map(|permit| permit.finish(Outcome::Success));
        assert_eq!(finished.count(), passed, "{count}");
    }
}

#[test]
fn it_keeps_to_the_callers_deadline_and_takes_its_wait_off_that() {
    let rig = Rig::new("limit.a = { rate = '1/s', max_wait = '5s' }");
    let within = |millis| get("/").header("floodwall-timeout-ms", millis);
    drop(acquire(&rig, get("/")).unwrap());
    assert!(acquire(&rig, within("100")).is_err());
    let mut request = within("1500").0;
    let mut waiter = task::spawn(rig.guard.acquire(&mut request));
    assert_pending!(waiter.poll());
    rig.time.advance(SECOND);
    assert!(assert_ready!(waiter.poll()).is_ok());
    drop(waiter);
    assert_eq!(request.headers()["floodwall-timeout-ms"], "500");
}

#[test]
fn a_proxy_can_send_the_policys_own_refusal() {
    let rig = Rig::new(
        "headers = 'x-ratelimit'
        limit.a = { rate = '1/min', refusal = { status = 420, body = 'calm down' } }",
    );
    drop(acquire(&rig, get("/")).unwrap());
    let mut request = get("/").0;
    let rejection = assert_ready!(task::spawn(rig.guard.acquire(&mut request)).poll()).unwrap_err();
    let response = floodwall::http::Server::new().refusal_for(&request, rejection);
    assert_eq!(response.status(), 420);
    assert_eq!(response.headers()["x-ratelimit-remaining"], "0");
    assert_eq!(response.body(), "calm down");
}
