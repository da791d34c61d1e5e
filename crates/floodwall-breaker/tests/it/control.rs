use std::sync::mpsc;
use std::thread;

use floodwall_breaker::{BreakerConfig, Force, State, Window};
use floodwall_core::Mode;
use floodwall_core::Outcome::{Failure, Success};
use tokio_test::{assert_pending, assert_ready, task};

use crate::{SECOND, build, calls};

#[test]
fn a_listener_may_panic_or_reset_and_hears_one_opening() {
    let (breaker, _) = build(BreakerConfig::default());
    let (events, heard) = mpsc::channel();
    breaker.on_change(move |change| events.send(change.to).unwrap());
    breaker.on_change(|_| panic!("in a listener"));
    breaker.on_change(|change| {
        if change.circuit.state() == State::Open {
            change.circuit.reset();
        }
    });
    let permits = [(); 50].map(|()| breaker.try_acquire().unwrap());
    thread::scope(|scope| {
        for permit in permits {
            scope.spawn(|| permit.finish(Failure));
        }
    });
    assert_eq!(
        Vec::from_iter(heard.try_iter()),
        [State::Open, State::Closed]
    );
    calls(&breaker, 1, Success);
}

#[test]
fn a_flood_of_keys_is_bounded_and_frees_no_open_circuit() {
    let (breaker, _) = build(
        BreakerConfig::default()
            .max_keys(100)
            .consecutive_failures(1),
    );
    breaker.try_acquire_for("bad").unwrap().finish(Failure);
    (0..5000).for_each(|key| breaker.try_acquire_for(key).unwrap().finish(Success));
    assert_eq!(breaker.circuits().len(), 100);
    breaker.reconfigure(breaker.config().max_keys(1)).unwrap();
    breaker.try_acquire_for("new").unwrap().finish(Failure);
    assert_eq!(breaker.state_for("bad"), State::Open);
    assert_eq!(
        (breaker.circuits().len(), breaker.stats().unguarded),
        (1, 1)
    );
}

#[test]
fn an_override_covers_new_keys_outlives_new_settings_and_expires() {
    let (breaker, clock) = build(BreakerConfig::default());
    breaker.force(Force::Open, Some(SECOND));
    breaker.reconfigure(breaker.config().probes(1)).unwrap();
    assert!(breaker.try_acquire_for("new").is_err());
    let mut waiter = task::spawn(breaker.acquire());
    assert_pending!(waiter.poll());
    clock.advance(SECOND);
    assert_ready!(waiter.poll()).unwrap().finish(Success);
    breaker.force(Force::Closed, None);
    calls(&breaker, 100, Failure);
    breaker.clear_force();
    calls(&breaker, 10, Failure);
    assert_eq!(breaker.state(), State::Open);
}

#[test]
fn counts_outlive_new_settings_and_observing_refuses_nothing() {
    let (breaker, _) = build(BreakerConfig::default().consecutive_failures(0));
    calls(&breaker, 19, Failure);
    let config = breaker
        .config()
        .window(Window::Calls(50))
        .mode(Mode::Observe);
    breaker.reconfigure(config).unwrap();
    calls(&breaker, 4, Failure);
    assert_eq!(
        (breaker.state(), breaker.stats().would_have_refused),
        (State::Open, 3)
    );
}

#[test]
fn a_shorter_longest_open_time_applies_to_circuits_that_are_open() {
    let (breaker, clock) = build(BreakerConfig::default().open_for(3600 * SECOND));
    calls(&breaker, 10, Failure);
    let wait = || breaker.try_acquire().unwrap_err().retry_after().unwrap();
    breaker.reconfigure(breaker.config().probes(1)).unwrap();
    assert_eq!(wait(), 3600 * SECOND);
    breaker.reconfigure(BreakerConfig::default()).unwrap();
    assert_eq!(wait(), 60 * SECOND);
    clock.advance(60 * SECOND);
    assert_eq!(breaker.state(), State::HalfOpen);
}

#[test]
fn slow_calls_open_nothing_once_slow_call_is_off() {
    let config = BreakerConfig::default().window(Window::Calls(20));
    for (probing, slow) in [(false, 19), (true, 9)] {
        let (breaker, clock) = build(config.clone().slow_call(SECOND / 10).probes(10));
        if probing {
            calls(&breaker, 10, Failure);
            clock.advance(5 * SECOND);
        }
        for _ in 0..slow {
            let permit = breaker.try_acquire().unwrap();
            clock.advance(SECOND);
            permit.finish(Success);
        }
        let relaxed = breaker.config().slow_call(None);
        breaker.reconfigure(relaxed).unwrap();
        calls(&breaker, 1, Success);
        assert_eq!(breaker.state(), State::Closed, "probing: {probing}");
    }
}
