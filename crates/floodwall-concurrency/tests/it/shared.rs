use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;
use std::{future, io, thread};

use floodwall_concurrency::{ConcurrencyLimit, ConcurrencyLimitConfig as Config};
use floodwall_core::{Call, Decision, ForService, Gate, ManualClock, Mode, Permit, Reason, Side};
use tokio_test::task::spawn;
use tokio_test::{assert_pending, assert_ready_err, assert_ready_ok, block_on};
use tower::{Layer, Service, ServiceExt, service_fn};

use crate::SECOND;

fn fill(limit: &ConcurrencyLimit) -> Vec<Permit> {
    std::iter::from_fn(|| limit.try_acquire().ok()).collect()
}

fn resize(limit: &ConcurrencyLimit, slots: usize) {
    limit
        .reconfigure(limit.config().concurrency(slots))
        .unwrap();
}

#[test]
fn idle_clones_that_were_polled_ready_hold_nothing() {
    let limit = ConcurrencyLimit::new(2);
    let hangs = service_fn(|()| future::pending::<io::Result<()>>());
    let mut clones = vec![limit.for_service().layer(hangs); 11];
    for clone in &mut clones {
        assert_ready_ok!(spawn(clone.ready()).poll());
    }
    let unpolled = clones[10].call(());
    assert_eq!(limit.stats().in_flight, 1);
    drop(unpolled);
    assert_eq!(limit.stats().in_flight, 0);
}

#[test]
fn a_limit_of_zero_refuses_at_once_and_the_largest_never_does() {
    let closed = Config::new(0)
        .name("exports")
        .max_wait(Duration::MAX)
        .build()
        .unwrap();
    let refusal = assert_ready_err!(spawn(closed.acquire()).poll());
    assert_eq!(
        (refusal.reason(), refusal.rule()),
        (Reason::Overloaded, Some("exports"))
    );
    assert_ready_err!(spawn(closed.acquire_for("ada")).poll());
    assert_eq!(closed.stats().keys, 0);

    let open = ConcurrencyLimit::new(usize::MAX);
    assert!(open.try_acquire().is_ok() && open.try_acquire_for("ada").is_ok());
}

#[test]
fn cutting_the_limit_to_zero_refuses_those_who_wait() {
    let limit = ConcurrencyLimit::new(1);
    let _held = (limit.try_acquire(), limit.try_acquire_for("ada"));
    let (mut shared, mut keyed) = (spawn(limit.acquire()), spawn(limit.acquire_for("ada")));
    resize(&limit, 0);
    assert_ready_err!(shared.poll());
    assert_ready_err!(keyed.poll());
}

#[test]
fn sixty_four_threads_never_exceed_the_limit() {
    let limit = ConcurrencyLimit::new(10);
    let (working, peak) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let work = || {
        for _ in 0..20 {
            let _permit = block_on(limit.acquire()).unwrap();
            peak.fetch_max(working.fetch_add(1, SeqCst) + 1, SeqCst);
            thread::yield_now();
            working.fetch_sub(1, SeqCst);
        }
    };
    thread::scope(|scope| (0..64).for_each(|_| drop(scope.spawn(work))));
    assert!(peak.into_inner() <= 10);
    assert_eq!(
        (limit.stats().in_flight, limit.stats().admitted),
        (0, 64 * 20)
    );
}

#[test]
fn waiters_that_leave_make_room_at_once() {
    let limit = Config::new(1).queue(2).build().unwrap();
    let _held = fill(&limit);
    let unpolled = limit.acquire();
    let mut polled = spawn(limit.acquire());
    assert_pending!(polled.poll());
    assert_ready_err!(spawn(limit.acquire()).poll());
    drop((unpolled, polled));
    assert_eq!(limit.stats().queued, 0);
    assert_pending!(spawn(limit.acquire()).poll());
}

#[test]
fn a_freed_slot_goes_to_the_next_waiter_that_is_still_there_and_not_to_a_newcomer() {
    let limit = ConcurrencyLimit::new(1);
    let held = fill(&limit);
    let (first, mut second) = (limit.acquire(), spawn(limit.acquire()));
    assert_pending!(second.poll());
    drop(held);
    assert!(!second.is_woken());
    assert!(limit.try_acquire().is_err());
    drop(first);
    assert!(second.is_woken());
    let _permit = assert_ready_ok!(second.poll());
}

#[test]
fn a_wait_ends_at_max_wait_or_at_the_callers_deadline() {
    let clock = ManualClock::new();
    let limit = Config::new(1)
        .max_wait(2 * SECOND)
        .build_with_clock(&clock)
        .unwrap();
    let _held = limit.try_acquire();
    let [mut hurried, mut patient] = [Some(SECOND), None].map(|timeout| {
        match limit.admit(&mut (), Call::new(Side::Server).with_timeout(timeout)) {
            Decision::Wait(wait) => spawn(wait),
            other => panic!("{other:?}"),
        }
    });
    assert_pending!(hurried.poll());
    clock.advance(SECOND);
    assert!(hurried.is_woken());
    assert_ready_err!(hurried.poll());
    assert_pending!(patient.poll());
    clock.advance(SECOND);
    assert_ready_err!(patient.poll());
    let stats = limit.stats();
    assert_eq!((stats.queued, stats.delayed, stats.refused), (0, 2, 2));
}

#[test]
fn after_a_cut_nothing_starts_until_there_is_room() {
    let limit = ConcurrencyLimit::new(10);
    let mut held = fill(&limit);
    resize(&limit, 2);
    assert_eq!(limit.stats().in_flight, 10);
    let mut waiter = spawn(limit.acquire());
    held.truncate(2);
    assert_pending!(waiter.poll());
    held.pop();
    let _permit = assert_ready_ok!(waiter.poll());
}

#[test]
fn a_raise_starts_waiters_in_order() {
    let limit = ConcurrencyLimit::new(2);
    let _held = fill(&limit);
    let mut waiters = [(); 5].map(|()| spawn(limit.acquire()));
    waiters
        .iter_mut()
        .for_each(|waiter| assert_pending!(waiter.poll()));
    resize(&limit, 5);
    assert_eq!(
        waiters.each_ref().map(|waiter| waiter.is_woken()),
        [true, true, true, false, false]
    );
}

#[test]
fn resizing_back_and_forth_loses_no_slot() {
    let limit = ConcurrencyLimit::new(100);
    let mut held = fill(&limit);
    resize(&limit, 50);
    held.truncate(70);
    resize(&limit, 100);
    assert_eq!(fill(&limit).len(), 30);
}

#[test]
fn observing_counts_what_it_would_refuse_and_off_does_nothing() {
    let limit = ConcurrencyLimit::new(1);
    let _held = fill(&limit);
    let mut waiter = spawn(limit.acquire());
    limit
        .reconfigure(limit.config().mode(Mode::Observe))
        .unwrap();
    drop(assert_ready_ok!(waiter.poll()));
    assert!(limit.try_acquire().is_ok());
    limit.reconfigure(limit.config().mode(Mode::Off)).unwrap();
    assert!(limit.try_acquire().unwrap().is_empty());
    assert_eq!(
        (limit.stats().would_have_refused, limit.stats().in_flight),
        (1, 1)
    );
}

#[test]
fn bad_settings_are_named_and_change_nothing() {
    let limit = ConcurrencyLimit::new(1);
    let error = limit.reconfigure(Config::new(5).max_keys(0)).unwrap_err();
    assert_eq!(
        (error.setting(), limit.config()),
        ("max_keys", Config::new(1))
    );
    let error = Config::new(1)
        .queue(0)
        .max_wait(SECOND)
        .build()
        .unwrap_err();
    assert_eq!(error.setting(), "queue");
}

#[test]
fn admitting_allocates_nothing() {
    let limit = ConcurrencyLimit::new(1);
    let keyed = limit.per(|job: &u64| *job);
    let admit = |mut job: u64| {
        let call = Call::new(Side::Server);
        assert!(matches!(limit.admit(&mut job, call), Decision::Admit(_)));
        assert!(matches!(keyed.admit(&mut job, call), Decision::Admit(_)));
    };
    admit(0);
    let allocations = allocation_counter::measure(|| (0..1000).for_each(admit));
    assert_eq!(allocations.count_total, 0);
}
