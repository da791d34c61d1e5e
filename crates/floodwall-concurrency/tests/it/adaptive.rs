use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Duration;

use fastrand::Rng;
use floodwall_concurrency::__private::AdaptiveLimit;
use floodwall_core::{Outcome, Timestamp};

use crate::SECOND;

/// Twenty workers behind the limit, and callers who each ask again as soon as they are answered.
struct Pool {
    limit: AdaptiveLimit,
    now: Timestamp,
    rng: Rng,
    queue: VecDeque<(Timestamp, usize)>,
    running: BinaryHeap<Reverse<(Timestamp, Timestamp, usize)>>,
}

/// The lowest and highest limit, and the mean latency.
type Span = (usize, usize, Duration);

impl Pool {
    fn new(min: usize) -> Self {
        Self {
            limit: AdaptiveLimit::new(min, 10_000, Timestamp::EPOCH),
            now: Timestamp::EPOCH,
            rng: Rng::with_seed(1),
            queue: VecDeque::new(),
            running: BinaryHeap::new(),
        }
    }

    fn run(&mut self, seconds: u32, callers: usize, millis: fn(&mut Rng) -> u64) -> Span {
        let end = self.now + seconds * SECOND;
        let (mut lowest, mut highest, mut total, mut count) = (usize::MAX, 0, Duration::ZERO, 0);
        while self.now < end {
            let limit = self.limit.limit();
            for in_flight in self.queue.len() + self.running.len()..limit.min(callers) {
                self.limit.arrived(callers <= limit);
                self.queue.push_back((self.now, in_flight + 1));
            }
            while self.running.len() < 20
                && let Some((started, in_flight)) = self.queue.pop_front()
            {
                let ends = self.now + Duration::from_millis(millis(&mut self.rng));
                self.running.push(Reverse((ends, started, in_flight)));
            }
            let Reverse((now, started, in_flight)) = self.running.pop().unwrap();
            self.now = now;
            self.limit
                .ended(Outcome::Success, now.since(started), in_flight, now);
            (lowest, highest) = (lowest.min(limit), highest.max(limit));
            (total, count) = (total + now.since(started), count + 1);
        }
        (lowest, highest, total / count)
    }
}

fn about_100(rng: &mut Rng) -> u64 {
    rng.u64(20..180)
}

#[test]
fn an_hour_of_overload_raises_neither_the_limit_nor_latency() {
    let mut pool = Pool::new(1);
    pool.run(30, 1000, about_100);
    let spans = [(); 6].map(|()| pool.run(600, 1000, about_100));
    for (lowest, highest, latency) in spans {
        assert!(lowest >= 5 && highest <= 60, "{spans:?}");
        assert!(latency < Duration::from_millis(170), "{spans:?}");
    }
}

#[test]
fn an_hour_with_one_in_flight_leaves_the_limit_alone() {
    let (lowest, highest, _) = Pool::new(1).run(3600, 1, about_100);
    assert_eq!((lowest, highest), (64, 64));
}

#[test]
fn a_long_tail_does_not_collapse_it() {
    let long_tail = |rng: &mut Rng| if rng.u8(..20) == 0 { 2000 } else { 10 };
    let mut pool = Pool::new(4);
    assert!(pool.run(60, 1000, long_tail).0 >= 4);
    pool.run(30, 12, long_tail);
    assert!(pool.run(60, 12, long_tail).0 >= 12);
}

#[test]
fn instant_errors_and_ignored_requests_do_not_set_the_baseline() {
    let mut pool = Pool::new(1);
    pool.run(60, 5, about_100);
    let before = (pool.limit.limit(), pool.limit.baseline());
    for outcome in [Outcome::Failure, Outcome::Overloaded, Outcome::Ignored] {
        for _ in 0..10_000 {
            pool.now += SECOND / 1000;
            pool.limit.arrived(true);
            pool.limit
                .ended(outcome, Duration::from_micros(20), 1, pool.now);
        }
    }
    assert_eq!(pool.limit.limit(), before.0);
    assert!(pool.limit.baseline().unwrap() > before.1.unwrap().mul_f64(0.8));
}

#[test]
fn it_falls_while_every_caller_gives_up_and_then_recovers() {
    let mut pool = Pool::new(2);
    pool.run(60, 5, about_100);
    for _ in 0..500 {
        pool.now += SECOND / 50;
        pool.limit.arrived(false);
        pool.limit
            .ended(Outcome::Abandoned, SECOND, pool.limit.limit(), pool.now);
    }
    assert_eq!(pool.limit.limit(), 2);
    assert!(pool.run(10, 1000, about_100).1 >= 20);
}
