use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use floodwall_core::Gate;
use floodwall_priority::Limit;

use crate::*;

fn rank_given(gate: &impl Gate<u32>, mut request: u32) -> String {
    match gate.admit(&mut request, CALL) {
        Decision::Admit(permit) => permit.rank().unwrap().to_string(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn slots_go_by_level_then_priority_then_arrival() {
    let door = Door::new(fixed(1));
    let ranks = ["9.9", "3.1", "2.5", "1.9", "2.5", "2.1"];
    let guests = ranks.map(|rank| door.knock(rank.parse().unwrap()));
    assert_eq!(serve_all(guests.into()), [0, 3, 5, 2, 4, 1]);
}

#[test]
fn a_full_queue_drops_its_lowest_rank() {
    let door = Door::new(fixed(1).queue(2));
    let mut guests = door.crowd(4, LOW);
    assert_eq!(states(&mut guests), "Iwwx");
    guests.extend([door.knock(HIGH), door.knock(Rank::LAST)]);
    assert_eq!(states(&mut guests), "Iwxxwx");
    let ranks = door.admission.stats().ranks;
    let ranks: Vec<_> = ranks
        .iter()
        .map(|of| (of.rank, of.in_flight, of.queued, of.refused))
        .collect();
    assert_eq!(
        ranks,
        [(HIGH, 0, 1, 0), (LOW, 1, 1, 2), (Rank::LAST, 0, 0, 1)]
    );
}

#[test]
fn waiters_that_leave_make_room_and_pass_on_what_they_were_granted() {
    let door = Door::new(fixed(1).queue(2));
    let held = door.knock(LOW);
    drop(door.crowd(2, LOW));
    assert_eq!(door.admission.stats().queued, 0);
    let (granted, mut next) = (door.knock(LOW), door.knock(LOW));
    drop(held);
    assert_eq!(next.state(), 'w');
    drop(granted);
    assert_eq!(next.state(), 'I');
}

#[test]
fn the_first_class_in_priority_wins_and_the_level_is_inherited() {
    let admission = Admission::default()
        .class(3, |n: &u32| *n >= 10)
        .class(1, |n: &u32| *n >= 100)
        .class(8, |n: &u32| *n >= 1);
    assert_eq!(
        [0, 1, 10, 100].map(|n| rank_given(&admission, n)),
        ["2.5", "2.8", "2.3", "2.1"]
    );
    let inherited = Rank::clamped(7, 2).in_scope(|| [0, 10].map(|n| rank_given(&admission, n)));
    assert_eq!(inherited, ["7.2", "7.3"]);
}

#[test]
#[should_panic = "priority"]
fn a_class_cannot_have_a_priority_that_does_not_exist() {
    let _ = Admission::default().class(0, |_: &u32| true);
}

#[test]
fn a_whole_rank_comes_before_classes() {
    let admission = Admission::default()
        .rank_from(|n: &mut u32| (*n == 9).then_some(Rank::LAST))
        .class(1, |_: &u32| true);
    assert_eq!([9, 0].map(|n| rank_given(&admission, n)), ["9.9", "2.1"]);
}

#[test]
fn an_exempt_request_takes_no_slot_but_has_a_rank() {
    let admission = Admission::new(0)
        .class(1, |_: &u32| true)
        .unless(|n: &u32| *n == 7);
    assert_eq!(rank_given(&admission, 7), "2.1");
    assert!(matches!(admission.admit(&mut 0, CALL), Decision::Reject(_)));
}

#[test]
fn resizing_cancels_nothing_and_wakes_waiters_in_order() {
    let door = Door::new(fixed(2));
    let resize = |config| door.admission.reconfigure(config).unwrap();
    let mut guests = door.crowd(7, LOW);
    resize(fixed(5));
    assert_eq!(states(&mut guests), "IIIIIww");
    resize(fixed(2));
    guests.drain(..3);
    assert_eq!(states(&mut guests), "IIww");
    resize(fixed(2).queue(1));
    assert_eq!(states(&mut guests), "IIwx");
    resize(fixed(0));
    assert_eq!(states(&mut guests), "IIxx");
    resize(fixed(0).limit(Limit::Adaptive).max(3));
    assert_eq!(states(&mut door.crowd(2, LOW)), "Iw");
}

#[test]
fn sixty_four_threads_of_mixed_ranks_never_exceed_the_limit() {
    let admission = Door::new(fixed(10).reserve(1, 0.2).min_share(9, 0.1)).admission;
    let (working, peak) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let work = |rank| {
        for _ in 0..20 {
            let _permit = tokio_test::block_on(admission.acquire_at(rank)).unwrap();
            peak.fetch_max(working.fetch_add(1, SeqCst) + 1, SeqCst);
            thread::yield_now();
            working.fetch_sub(1, SeqCst);
        }
    };
    let ranks = [HIGH, LOW, Rank::LAST].into_iter().cycle().take(64);
    thread::scope(|scope| ranks.for_each(|rank| drop(scope.spawn(move || work(rank)))));
    assert!(peak.into_inner() <= 10);
    let stats = admission.stats();
    assert_eq!((stats.in_flight, stats.admitted), (0, 64 * 20));
}

#[test]
fn a_refusal_names_no_time_to_come_back() {
    let refusal = Admission::new(0).try_acquire().unwrap_err();
    assert_eq!(
        (refusal.reason(), refusal.retry_after()),
        (Reason::Overloaded, None)
    );
}

#[test]
fn bad_settings_are_named() {
    let adaptive = AdmissionConfig::default;
    let cases = [
        (adaptive().min(0), "min"),
        (adaptive().min(5).max(4), "max"),
        (adaptive().reserve(10, 0.1), "priority"),
        (adaptive().reserve(1, f64::NAN), "reserve"),
        (adaptive().reserve(1, 0.5).reserve(1, -0.1), "reserve"),
        (adaptive().min_share(1, 0.6).min_share(2, 0.6), "min_share"),
    ];
    for (config, setting) in cases {
        assert_eq!(config.build().unwrap_err().setting(), setting);
    }
}

#[test]
fn admitting_allocates_nothing() {
    let door = Door::new(AdmissionConfig::default());
    let admission = door
        .admission
        .class(1, |n: &u32| *n < 50)
        .fair_by(|n: &u32| *n);
    let admit = |mut n| {
        door.clock.advance(10 * MILLI);
        let Decision::Admit(permit) = admission.admit(&mut n, CALL) else {
            panic!()
        };
        permit.finish(Outcome::Success);
    };
    admit(0);
    assert_eq!(
        allocation_counter::measure(|| (0..5000).for_each(admit)).count_total,
        0
    );
}

#[test]
fn nothing_leaks_whatever_happens_in_whatever_order() {
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let config = |limit| fixed(limit).queue(6).reserve(1, 0.3).min_share(9, 0.2);
        let door = Door::new(config(4));
        let mut guests = Vec::new();
        for _ in 0..1000 {
            match rng.u8(..20) {
                0..10 => {
                    let rank = Rank::clamped(rng.u8(1..=2), [1, 5, 9][rng.usize(..3)]);
                    guests.push(door.knock_with(rank, &[rng.u32(..3).into()], CALL));
                }
                10..17 if !guests.is_empty() => drop(guests.swap_remove(rng.usize(..guests.len()))),
                17 => door.admission.reconfigure(config(rng.usize(..=4))).unwrap(),
                18 => door.clock.set(door.clock.now() - rng.u32(..100) * MILLI),
                _ => door.clock.advance(rng.u32(..400) * MILLI),
            }
            // The first look does what the passing of time has made due.
            door.admission.stats();
            let (states, stats) = (states(&mut guests), door.admission.stats());
            assert_eq!(stats.in_flight, states.matches('I').count());
            assert_eq!(stats.queued, states.matches('w').count());
            assert!(stats.in_flight <= 4 && stats.queued <= 6);
            assert!(
                stats.queued == 0 || stats.in_flight > 0,
                "a slot is idle while someone waits"
            );
            guests.retain(|guest| !matches!(guest, Guest::Refused(_)));
        }
    }
}
