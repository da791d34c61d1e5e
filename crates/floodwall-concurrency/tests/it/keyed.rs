use std::net::Ipv4Addr;

use floodwall_concurrency::{ConcurrencyLimit, ConcurrencyLimitConfig as Config, Override};
use floodwall_core::{Call, Decision, Gate, Missing, Mode, Permit, Reason, Side};
use tokio_test::task::spawn;
use tokio_test::{assert_pending, assert_ready_err, assert_ready_ok};

const CALL: Call = Call::new(Side::Server);

/// How many of ten requests at once are admitted, and why the others are not.
fn ten_at_once(mut admit: impl FnMut() -> Decision) -> (usize, Option<Reason>) {
    let (mut held, mut reason) = (Vec::<Permit>::new(), None);
    for _ in 0..10 {
        match admit() {
            Decision::Admit(permit) => held.push(permit),
            Decision::Reject(rejection) => reason = Some(rejection.reason()),
            other => panic!("{other:?}"),
        }
    }
    (held.len(), reason)
}

#[test]
fn an_override_for_an_address_is_not_for_text_that_spells_it() {
    let address = std::net::Ipv4Addr::new(192, 0, 2, 7);
    let limit = Config::new(0).override_for(address, 1).build().unwrap();
    assert!(limit.try_acquire_for(address).is_ok());
    assert!(limit.try_acquire_for("192.0.2.7").is_err());
}

#[test]
fn keys_are_remembered_only_while_in_flight_and_only_up_to_the_bound() {
    let limit = Config::new(2).max_keys(5000).build().unwrap();
    let mut held: Vec<_> = (0..5000_u32)
        .map(|key| limit.try_acquire_for(key).unwrap())
        .collect();
    assert_eq!(
        limit.try_acquire_for("new").unwrap_err().reason(),
        Reason::Overloaded
    );
    assert!(limit.try_acquire_for(7_u32).is_ok());
    held.pop();
    assert!(limit.try_acquire_for("new").is_ok());
    drop(held);
    assert_eq!(limit.stats().keys, 0);
}

#[test]
fn a_lowered_bound_on_keys_holds_exactly_after_many_have_come_and_gone() {
    let limit = Config::new(1).build().unwrap();
    let fill = || -> Vec<_> {
        let keys = 0..500_u32;
        keys.flat_map(|key| limit.try_acquire_for(key)).collect()
    };
    let held = fill();
    limit.reconfigure(Config::new(1).max_keys(10)).unwrap();
    drop(held);
    assert_eq!(fill().len(), 10);
    assert_eq!(fill().len(), 10);
}

#[test]
fn each_key_has_a_queue_of_its_own() {
    let limit = Config::new(1).queue(1).build().unwrap();
    let (ada, _grace) = (limit.try_acquire_for("ada"), limit.try_acquire_for("grace"));
    let mut waiting = ["ada", "grace"].map(|key| spawn(limit.acquire_for(key)));
    let refusal = assert_ready_err!(spawn(limit.acquire_for("ada")).poll());
    assert_eq!(refusal.reason(), Reason::TooManyInFlight);
    drop(ada);
    assert_pending!(waiting[1].poll());
    let _permit = assert_ready_ok!(waiting[0].poll());
}

#[test]
fn overrides_go_by_the_keys_last_part() {
    let config = Config::new(1)
        .override_for("big", 3)
        .override_for("192.0.2.7", 4)
        .override_for("free", Override::unlimited())
        .override_for("new", Override::default().mode(Mode::Observe));
    let limit = config.build().unwrap();
    let admitted = |key: floodwall_core::Key<'_>| {
        ten_at_once(|| limit.admit_key(key.parts(), Override::default(), CALL)).0
    };
    assert_eq!(admitted(("api", "big").into()), 3);
    assert_eq!(admitted(("big", "api").into()), 1);
    assert_eq!(admitted(Ipv4Addr::new(192, 0, 2, 7).into()), 4);
    assert_eq!((admitted("free".into()), admitted("new".into())), (10, 10));
    assert_eq!(limit.stats().would_have_refused, 9);
}

#[test]
fn terms_from_the_caller_come_first_and_the_empty_key_is_a_quota() {
    let limit = Config::new(1).override_for("big", 3).build().unwrap();
    let refused = Some(Reason::TooManyInFlight);
    assert_eq!(
        ten_at_once(|| limit.admit_key(&["big".into()], 5.into(), CALL)),
        (5, refused)
    );
    assert_eq!(
        ten_at_once(|| limit.admit_key(&[], Override::default(), CALL)),
        (1, refused)
    );
}

#[test]
fn a_new_override_reaches_those_who_already_wait() {
    let limit = ConcurrencyLimit::new(1);
    let _held = limit.try_acquire_for("ada");
    let mut waiting = [(); 2].map(|()| spawn(limit.acquire_for("ada")));
    limit
        .reconfigure(limit.config().override_for("ada", 2))
        .unwrap();
    let _permit = assert_ready_ok!(waiting[0].poll());
    assert_pending!(waiting[1].poll());
}

#[test]
fn a_missing_key_is_shared_skipped_or_refused() {
    let without_key = |missing, mode| {
        let limit = Config::new(2).mode(mode).build().unwrap();
        let limit = limit.per(|user: &Option<u32>| *user).missing(missing);
        ten_at_once(|| limit.admit(&mut None, CALL))
    };
    assert_eq!(
        without_key(Missing::Shared, Mode::Enforce),
        (2, Some(Reason::TooManyInFlight))
    );
    assert_eq!(without_key(Missing::Skip, Mode::Enforce), (10, None));
    assert_eq!(
        without_key(Missing::Reject, Mode::Enforce),
        (0, Some(Reason::MissingKey))
    );
    assert_eq!(without_key(Missing::Reject, Mode::Observe), (10, None));
}

#[test]
fn a_second_selector_adds_to_the_key() {
    let limit = ConcurrencyLimit::new(1);
    let keyed = limit
        .per(|job: &(u32, u32)| job.0)
        .per(|job: &(u32, u32)| job.1);
    let held = [(1, 1), (1, 2), (2, 1), (1, 1)].map(|mut job| keyed.admit(&mut job, CALL));
    assert!(matches!(held[3], Decision::Reject(_)));
    assert_eq!(limit.stats().in_flight, 3);
}

#[test]
fn when_and_unless_narrow_what_is_covered() {
    let limit = ConcurrencyLimit::new(1)
        .when(|n: &u32| *n > 10)
        .unless(|n: &u32| *n == 12);
    let admitted = [5, 11, 12].map(|mut n| ten_at_once(|| limit.admit(&mut n, CALL)).0);
    assert_eq!(admitted, [10, 1, 10]);
}
