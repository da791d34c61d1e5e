use std::time::Duration;

use floodwall_breaker::{Breaker, BreakerConfig, State, Window};
use floodwall_core::Outcome::{Failure, Success};
use floodwall_core::{Code, ManualClock, Report};

use crate::{SECOND, build, calls};

fn by_rate() -> BreakerConfig {
    BreakerConfig::default()
        .consecutive_failures(0)
        .min_calls(5)
}

#[test]
fn the_minimum_is_enough_and_must_fit_the_window() {
    let (breaker, _) = build(by_rate().window(Window::Calls(100)));
    calls(&breaker, 4, Failure);
    assert_eq!(breaker.state(), State::Closed);
    calls(&breaker, 1, Failure);
    assert_eq!(breaker.state(), State::Open);
    let error = by_rate().window(Window::Calls(4)).build().unwrap_err();
    assert_eq!(error.setting(), "min_calls");
}

#[test]
fn windows_slide() {
    let (breaker, clock) = build(by_rate());
    for _ in 0..100 {
        calls(&breaker, 1, Failure);
        clock.advance(60 * SECOND);
    }
    clock.advance(9 * SECOND);
    calls(&breaker, 4, Failure);
    clock.advance(2 * SECOND);
    calls(&breaker, 1, Failure);
    assert_eq!(breaker.state(), State::Open);

    let (breaker, _) = build(by_rate().window(Window::Calls(10)));
    for _ in 0..10 {
        calls(&breaker, 6, Success);
        calls(&breaker, 4, Failure);
    }
    calls(&breaker, 1, Failure);
    assert_eq!(breaker.state(), State::Open);
}

#[test]
fn hung_calls_open_it_and_callers_who_leave_early_do_not() {
    let (breaker, clock) = build(BreakerConfig::default().consecutive_failures(5));
    for (count, wait, state) in [
        (50, SECOND / 100, State::Closed),
        (5, 2 * SECOND, State::Open),
    ] {
        for _ in 0..count {
            let _permit = breaker.try_acquire().unwrap();
            clock.advance(wait);
        }
        assert_eq!(breaker.state(), state);
    }
}

/// Ten calls wait at once, while `meanwhile` happens, and are dropped after `wait`.
fn drop_ten((breaker, clock): &(Breaker, ManualClock), wait: Duration, meanwhile: impl FnOnce()) {
    let _waiting = [(); 10].map(|()| breaker.try_acquire().unwrap());
    clock.advance(wait - SECOND);
    meanwhile();
    clock.advance(SECOND);
}

#[test]
fn a_call_dropped_sooner_than_healthy_ones_end_has_not_hung_until_they_are_quick_again() {
    for config in [by_rate(), by_rate().hung_after(SECOND)] {
        let built = build(config);
        let (breaker, clock) = &built;
        let healthy = breaker.try_acquire().unwrap();
        clock.advance(4 * SECOND);
        healthy.finish(Success);
        drop_ten(&built, 3 * SECOND, || ());
        assert_eq!(breaker.stats().failed, 0);
        clock.advance(300 * SECOND);
        calls(breaker, 1, Success);
        drop_ten(&built, 3 * SECOND, || ());
        assert_eq!(breaker.state(), State::Open);
    }
}

#[test]
fn while_others_are_answered_a_dropped_call_has_hung_only_past_a_limit() {
    for (config, seconds, failed) in [
        (by_rate(), 9, 0),
        (by_rate(), 10, 10),
        (by_rate().slow_call(30 * SECOND), 29, 0),
        (by_rate().slow_call(3 * SECOND), 4, 10),
        (by_rate().hung_after(3 * SECOND), 3, 10),
    ] {
        let built = build(config);
        drop_ten(&built, seconds * SECOND, || calls(&built.0, 1, Success));
        assert_eq!(built.0.stats().failed, failed, "{seconds} s");
    }
}

#[test]
fn a_slow_head_counts_and_a_long_dropped_stream_does_not() {
    for (head, state) in [(SECOND / 2, State::Closed), (2 * SECOND, State::Open)] {
        let (breaker, clock) = build(by_rate().slow_call(SECOND).window(Window::Calls(5)));
        for _ in 0..5 {
            let mut permit = breaker.try_acquire().unwrap();
            clock.advance(head);
            permit.answered(&Success.into());
            clock.advance(60 * SECOND);
        }
        assert_eq!(breaker.state(), state);
    }
}

#[test]
fn listed_failures_replace_the_usual_ones() {
    let (breaker, _) = build(BreakerConfig::default().failures(["404".parse().unwrap()]));
    calls(
        &breaker,
        50,
        Report::from(Failure).with_code(Code::Http(500)),
    );
    calls(
        &breaker,
        10,
        Report::from(Success).with_code(Code::Http(404)),
    );
    assert_eq!(breaker.state(), State::Open);
}

#[test]
fn a_closed_circuit_allocates_nothing() {
    let (breaker, _) = build(BreakerConfig::default());
    let call = || {
        breaker.try_acquire().unwrap().finish(Success);
        breaker.try_acquire_for("host").unwrap().finish(Success);
    };
    call();
    let used = allocation_counter::measure(|| (0..100).for_each(|_| call()));
    assert_eq!(used.count_total, 0);
}
