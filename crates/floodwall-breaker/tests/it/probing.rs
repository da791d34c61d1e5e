use std::panic::{AssertUnwindSafe, catch_unwind};

use floodwall_breaker::{Breaker, BreakerConfig, State};
use floodwall_core::Outcome::{Failure, Ignored, Success};
use floodwall_core::{Decision, ManualClock, Permit, Reason, Rejection};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{SECOND, build, calls};

fn half_open(config: BreakerConfig) -> (Breaker, ManualClock) {
    let (breaker, clock) = build(config);
    calls(&breaker, 10, Failure);
    clock.advance(5 * SECOND);
    (breaker, clock)
}

#[test]
fn a_probe_that_tells_nothing_frees_its_place() {
    let endings: [fn(Permit) -> Option<Permit>; 5] = [
        |_dropped| None,
        |ignored| {
            ignored.finish(Ignored);
            None
        },
        |refused| {
            drop(Decision::Reject(Rejection::new(Reason::RateLimited)).after(refused));
            None
        },
        |probe| {
            catch_unwind(AssertUnwindSafe(|| {
                let _held = probe;
                panic!("in the service")
            }))
            .ok()
        },
        Some,
    ];
    // A panic opens the circuit again, and a probe that hangs keeps its place for a while.
    for (end, wait) in endings.into_iter().zip([0, 0, 0, 10, 10]) {
        let (breaker, clock) = half_open(BreakerConfig::default().probes(1));
        let _hanging = end(breaker.try_acquire().unwrap());
        if wait > 0 {
            assert!(breaker.try_acquire().is_err());
            clock.advance(wait * SECOND);
        }
        calls(&breaker, 1, Success);
        assert_eq!(breaker.state(), State::Closed);
    }
}

/// Each caller asks again as soon as it can, in this order, and waits for so many tenths of a second.
/// Gives the tenths until the circuit leaves the half-open state.
fn poll((breaker, clock): &(Breaker, ManualClock), patience: &[u32], latency: u32) -> u32 {
    let mut flying: Vec<Option<(Permit, u32)>> = patience.iter().map(|_| None).collect();
    for now in 0..1000 {
        for (call, &patience) in flying.iter_mut().zip(patience) {
            if let Some((permit, _)) = call.take_if(|call| now - call.1 >= latency) {
                permit.finish(Success);
            }
            call.take_if(|call| now - call.1 >= patience);
            if breaker.state() != State::HalfOpen {
                return now;
            }
            if call.is_none() {
                *call = breaker.try_acquire().ok().map(|permit| (permit, now));
            }
        }
        clock.advance(SECOND / 10);
    }
    panic!("it is still half-open");
}

#[test]
fn impatient_pollers_do_not_keep_a_patient_caller_from_closing_it() {
    // Places go by lot, so now and then the patient caller has to wait for the next probing.
    let mut reopened = 0;
    for seed in 0..100 {
        fastrand::seed(seed);
        let built = half_open(BreakerConfig::default());
        while built.0.state() == State::HalfOpen {
            poll(&built, &[23, 23, 23, 600], 40);
            reopened += u32::from(built.0.state() == State::Open);
            assert!(reopened <= 15, "by seed {seed}");
            built.1.advance(60 * SECOND);
        }
    }
}

#[test]
fn probes_of_a_service_that_still_hangs_open_it_again() {
    for (config, patience, tenths) in [
        (BreakerConfig::default(), 23, 300..330),
        (BreakerConfig::default(), 100, 100..101),
        (BreakerConfig::default().hung_after(2 * SECOND), 23, 23..24),
    ] {
        let built = half_open(config);
        let took = poll(&built, &[patience; 3], u32::MAX);
        assert!(tenths.contains(&took), "{took}");
        assert_eq!(built.0.state(), State::Open);
    }
}

#[test]
fn exactly_the_probes_pass() {
    let (breaker, _) = half_open(BreakerConfig::default().probes(2));
    let held: Vec<_> = (0..100)
        .filter_map(|_| breaker.try_acquire().ok())
        .collect();
    assert_eq!((held.len(), breaker.stats().refused), (2, 98));
}

#[test]
fn an_endless_stream_or_a_very_slow_answer_still_closes_it() {
    let (breaker, clock) = half_open(BreakerConfig::default().probes(2));
    let (mut stream, slow) = (
        breaker.try_acquire().unwrap(),
        breaker.try_acquire().unwrap(),
    );
    stream.answered(&Success.into());
    clock.advance(30 * SECOND);
    slow.finish(Success);
    assert_eq!(breaker.state(), State::Closed);
}

#[test]
fn late_results_change_nothing() {
    let (breaker, clock) = build(BreakerConfig::default().probes(1).consecutive_failures(1));
    let [a, b, c] = [(); 3].map(|()| breaker.try_acquire().unwrap());
    calls(&breaker, 1, Failure);
    clock.advance(SECOND);
    b.finish(Failure);
    assert_eq!(
        breaker.try_acquire().unwrap_err().retry_after(),
        Some(4 * SECOND)
    );
    clock.advance(4 * SECOND);
    let probe = breaker.try_acquire().unwrap();
    a.finish(Success);
    assert!(breaker.try_acquire().is_err());
    probe.finish(Success);
    c.finish(Failure);
    assert_eq!(
        (breaker.state(), breaker.stats().opened),
        (State::Closed, 1)
    );
}

#[test]
fn the_open_time_backs_off_and_traffic_ramps_back() {
    let (breaker, clock) = half_open(BreakerConfig::default().ramp(10 * SECOND));
    for most in [10, 20, 40, 60, 60].map(|seconds| seconds * SECOND) {
        calls(&breaker, 1, Failure);
        let wait = breaker.try_acquire().unwrap_err().retry_after().unwrap();
        assert!((most * 4 / 5..=most).contains(&wait), "{wait:?}");
        clock.advance(wait);
    }
    calls(&breaker, 3, Success);
    for share in [10, 55, 100] {
        let passed = (0..100).filter(|_| breaker.try_acquire().is_ok()).count();
        assert!(passed.abs_diff(share) <= 1, "{passed} for {share}");
        clock.advance(5 * SECOND);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn probes_are_bounded_and_a_healthy_service_always_closes_it(
        probes in 1..4_u32,
        steps in prop::collection::vec((0..10_u8, 0..64_usize), 0..300),
    ) {
        let (breaker, clock) = build(BreakerConfig::default().probes(probes).consecutive_failures(2));
        let mut flying = Vec::new();
        for (step, pick) in steps {
            let period = (breaker.state(), breaker.stats().opened);
            match (step, pick.checked_rem(flying.len())) {
                (0..3, _) => flying.extend(breaker.try_acquire().map(|permit| (permit, period, clock.now()))),
                (3, Some(call)) => flying.remove(call).0.finish(Success),
                (4 | 5, Some(call)) => flying.remove(call).0.finish(Failure),
                (6, Some(call)) => drop(flying.remove(call)),
                (7, Some(call)) => flying[call].0.answered(&Success.into()),
                _ => clock.advance(SECOND * pick as u32 / 8),
            }
            let probing = (State::HalfOpen, breaker.stats().opened);
            let live = flying.iter().filter(|call| call.1 == probing && clock.now().since(call.2) < 10 * SECOND);
            prop_assert!(live.count() <= probes as usize);
        }
        // The calls still flying hang for ever. The bound is the longest open time and the probes.
        for _ in 0..=60 + probes {
            clock.advance(SECOND);
            breaker.try_acquire().into_iter().for_each(|permit| permit.finish(Success));
        }
        prop_assert_eq!(breaker.state(), State::Closed);
    }
}
