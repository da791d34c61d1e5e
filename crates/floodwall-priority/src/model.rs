//! The model check: loom runs the real queue through the interleavings of a few threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use floodwall_core::{ManualClock, Rank};
use loom::thread::{self, JoinHandle};
use tokio_test::task;

use crate::{Admission, AdmissionConfig};

#[test]
fn racing_ranks_never_exceed_the_limit_and_all_get_their_turn() {
    check(|admission, _| {
        let working = Arc::new(AtomicUsize::new(0));
        let ranks = [Rank::FIRST, Rank::LAST].map(|rank| {
            let (admission, working) = (admission.clone(), working.clone());
            spawn(move || {
                let _permit = woken_for(admission.acquire_at(rank)).unwrap();
                assert_eq!(working.fetch_add(1, Relaxed), 0, "over the limit");
                thread::yield_now();
                working.fetch_sub(1, Relaxed);
            })
        });
        drop(admission.try_acquire());
        ranks.into_iter().for_each(|rank| rank.join().unwrap());
    });
}

#[test]
fn a_waiter_dropped_as_it_is_granted_passes_its_slot_on() {
    check(|admission, _| {
        let held = admission.try_acquire();
        let (quitter, next) = (admission.acquire_at(Rank::FIRST), admission.acquire());
        let threads = [
            spawn(|| drop(quitter)),
            spawn(|| drop(woken_for(next).unwrap())),
        ];
        drop(held);
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn a_waiter_that_is_pushed_out_timed_out_or_granted_hears_once() {
    check(|admission, clock| {
        admission.reconfigure(admission.config().queue(1)).unwrap();
        let held = admission.try_acquire();
        let (low, high) = (admission.acquire_at(Rank::LAST), admission.clone());
        let threads = [
            spawn(|| drop(woken_for(low))),
            spawn(move || drop(woken_for(high.acquire_at(Rank::FIRST)))),
        ];
        clock.advance(Duration::from_millis(500));
        drop(held);
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
        let stats = admission.stats();
        assert_eq!(stats.admitted + stats.refused, 3);
    });
}

#[test]
fn raising_the_limit_wakes_a_request_that_is_just_queueing() {
    check(|admission, _| {
        let (_held, waiter) = (admission.try_acquire(), admission.clone());
        let waiter = spawn(move || drop(woken_for(waiter.acquire()).unwrap()));
        admission.reconfigure(admission.config().limit(2)).unwrap();
        waiter.join().unwrap();
    });
}

/// Runs `scenario` on one slot, which must be free again afterwards.
fn check(scenario: fn(&Admission, &ManualClock)) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    let run = move || {
        let clock = ManualClock::new();
        let admission = AdmissionConfig::default()
            .limit(1)
            .build_with_clock(&clock)
            .unwrap();
        scenario(&admission, &clock);
        let stats = admission.stats();
        assert_eq!((stats.in_flight, stats.queued), (0, 0));
    };
    model.check(move || spawn(run).join().unwrap());
}

fn spawn(task: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    thread::Builder::new()
        .stack_size(1 << 14)
        .spawn(task)
        .unwrap()
}

/// Polls again only when woken, so a lost wake-up spins until loom gives up.
fn woken_for<F: Future>(future: F) -> F::Output {
    let mut task = task::spawn(future);
    loop {
        if let std::task::Poll::Ready(output) = task.poll() {
            return output;
        }
        while !task.is_woken() {
            thread::yield_now();
        }
    }
}
