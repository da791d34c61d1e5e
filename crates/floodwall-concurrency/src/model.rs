//! The model check: loom runs the real slots and queues through the interleavings of a few threads.
//! A lost wake-up shows as a deadlock.

use std::panic::{self, AssertUnwindSafe};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use floodwall_core::{ManualClock, Permit, Rejection};
use loom::sync::Notify;
use loom::thread::{self, JoinHandle};

use crate::{ConcurrencyLimit, ConcurrencyLimitConfig};

#[test]
fn racing_requests_never_exceed_the_limit_and_all_get_their_turn() {
    check(|world| {
        let other = world.spawn(World::work);
        world.work();
        world.work();
        other.join().unwrap();
    });
}

#[test]
fn a_waiter_dropped_as_it_is_granted_passes_its_slot_on() {
    check(|world| {
        let held = block_on(world.acquire());
        let quitter = world.acquire();
        let others = [world.spawn(|_| drop(quitter)), world.spawn(World::work)];
        drop(held);
        others.into_iter().for_each(|other| other.join().unwrap());
    });
}

#[test]
fn a_wait_that_ends_as_a_slot_is_freed_leaks_nothing() {
    check(|world| {
        world.reconfigure(|config| config.max_wait(Duration::from_secs(1)));
        let held = block_on(world.acquire());
        let waiter = world.acquire();
        let waiter = world.spawn(|_| drop(block_on(waiter)));
        let timer = world.spawn(|world| world.clock.advance(Duration::from_secs(1)));
        drop(held);
        [waiter, timer]
            .into_iter()
            .for_each(|other| other.join().unwrap());
    });
}

#[test]
fn raising_the_limit_wakes_a_request_that_is_just_queueing() {
    check(|world| {
        let _held = block_on(world.acquire());
        let waiter = world.spawn(World::work);
        world.reconfigure(|config| config.concurrency(2));
        waiter.join().unwrap();
    });
}

#[test]
fn a_panic_gives_the_slot_to_the_next() {
    check(|world| {
        let held = block_on(world.acquire());
        let waiter = world.spawn(World::work);
        let unwound = panic::catch_unwind(AssertUnwindSafe(|| {
            let _held = held;
            panic::resume_unwind(Box::new(()));
        }));
        assert!(unwound.is_err());
        waiter.join().unwrap();
    });
}

/// One slot, shared or of one key.
#[derive(Clone)]
struct World {
    limit: ConcurrencyLimit,
    clock: ManualClock,
    keyed: bool,
    working: Arc<AtomicUsize>,
}

fn check(scenario: fn(&World)) {
    for keyed in [false, true] {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(2);
        model.check(move || {
            let clock = ManualClock::new();
            let limit = ConcurrencyLimitConfig::new(1)
                .build_with_clock(&clock)
                .unwrap();
            let world = World {
                limit,
                clock,
                keyed,
                working: Arc::default(),
            };
            world.spawn(scenario).join().unwrap();
            let stats = world.limit.stats();
            assert_eq!((stats.in_flight, stats.queued, stats.keys), (0, 0, 0));
            assert!(world.limit.try_acquire().is_ok());
        });
    }
}

impl World {
    fn spawn(&self, task: impl FnOnce(&Self) + Send + 'static) -> JoinHandle<()> {
        let (world, thread) = (self.clone(), thread::Builder::new().stack_size(1 << 14));
        thread.spawn(move || task(&world)).unwrap()
    }

    fn acquire(&self) -> impl Future<Output = Result<Permit, Rejection>> + Send + use<> {
        let shared = (!self.keyed).then(|| self.limit.acquire());
        let keyed = self.keyed.then(|| self.limit.acquire_for("key"));
        async {
            match shared {
                Some(shared) => shared.await,
                None => keyed.unwrap().await,
            }
        }
    }

    fn work(&self) {
        let _permit = block_on(self.acquire()).unwrap();
        assert_eq!(self.working.fetch_add(1, Relaxed), 0, "over the limit");
        thread::yield_now();
        self.working.fetch_sub(1, Relaxed);
    }

    fn reconfigure(&self, change: fn(ConcurrencyLimitConfig) -> ConcurrencyLimitConfig) {
        self.limit.reconfigure(change(self.limit.config())).unwrap();
    }
}

fn block_on<F: Future>(future: F) -> F::Output {
    struct Woken(Notify);
    impl Wake for Woken {
        fn wake(self: Arc<Self>) {
            self.0.notify();
        }
    }
    let woken = Arc::new(Woken(Notify::new()));
    let (waker, mut future) = (Waker::from(woken.clone()), pin!(future));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => woken.0.wait(),
        }
    }
}
