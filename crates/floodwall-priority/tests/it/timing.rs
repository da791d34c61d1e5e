use crate::*;

/// A door whose handler is known to take 100 ms.
fn warmed_up() -> Door {
    let door = Door::new(fixed(1));
    for _ in 0..5 {
        let guest = door.knock(LOW);
        door.clock.advance(100 * MILLI);
        guest.succeed();
    }
    door
}

fn knock_within(door: &Door, millis: u32) -> Guest {
    door.knock_with(LOW, &[], CALL.with_timeout(Some(millis * MILLI)))
}

#[test]
fn a_deadline_that_no_recent_answer_met_is_not_started() {
    let door = warmed_up();
    assert_eq!(
        [0, 99, 100].map(|millis| knock_within(&door, millis).state()),
        ['d', 'd', 'I']
    );
}

#[test]
fn a_quick_method_is_not_shut_out_by_slow_ones() {
    let door = warmed_up();
    let mut tries = iter::repeat_with(|| knock_within(&door, 20)).take(16);
    let trial = tries.find(|guest| matches!(guest, Guest::In(_))).unwrap();
    door.clock.advance(MILLI);
    trial.succeed();
    assert_eq!(knock_within(&door, 20).state(), 'I');
}

#[test]
fn a_wait_ends_while_there_would_still_be_time_to_answer() {
    let door = warmed_up();
    let _held = door.knock(LOW);
    let mut guests = [100, 150, 5000].map(|millis| knock_within(&door, millis));
    assert_eq!(states(&mut guests), "dww");
    door.clock.advance(50 * MILLI);
    assert_eq!(states(&mut guests), "ddw");
    door.clock.advance(450 * MILLI);
    assert_eq!(states(&mut guests), "ddx");
}

/// Serves requests that keep their thread for `computing` and then await for `awaiting`. Returns
/// whether the last one yielded first.
fn yields_after(door: &Door, computing: Duration, awaiting: Duration, gap: Duration) -> bool {
    let serve = |_| {
        door.clock.advance(gap);
        let (mut permit, yielded) = match door.decide(&Applicant::new(LOW, &[]), CALL) {
            Decision::Admit(permit) => (permit, false),
            Decision::Wait(wait) => (tokio_test::block_on(wait).unwrap(), true),
            other => panic!("{other:?}"),
        };
        door.clock.advance(computing);
        if !awaiting.is_zero() {
            permit.first_polled();
            door.clock.advance(awaiting);
        }
        permit.finish(Outcome::Success);
        yielded
    };
    (0..200).map(serve).fold(false, |_, yielded| yielded)
}

#[test]
fn requests_yield_only_while_handlers_keep_their_thread() {
    let (door, quick, gap) = (
        Door::new(AdmissionConfig::default()),
        MILLI / 100,
        20 * MILLI,
    );
    assert!(!yields_after(&door, quick, Duration::ZERO, gap));
    assert!(!yields_after(&door, quick, 10 * MILLI, gap));
    assert!(yields_after(&door, MILLI, Duration::ZERO, gap));
    assert!(yields_after(&door, MILLI, 10 * MILLI, gap));
    assert!(!yields_after(&door, quick, 10 * MILLI, gap));
}

#[test]
fn requests_yield_when_a_thread_serves_them_back_to_back() {
    let door = Door::new(AdmissionConfig::default());
    assert!(yields_after(&door, Duration::ZERO, MILLI, MILLI / 50));
}

#[test]
fn a_request_dropped_while_it_yields_gives_its_slot_back() {
    let door = Door::new(fixed(1));
    assert!(yields_after(&door, MILLI, Duration::ZERO, MILLI));
    let yielding = door.decide(&Applicant::new(LOW, &[]), CALL);
    assert_eq!(door.admission.stats().in_flight, 1);
    drop(yielding);
    assert_eq!(door.admission.stats().in_flight, 0);
}
