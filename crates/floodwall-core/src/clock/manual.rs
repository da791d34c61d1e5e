use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;

use super::Timestamp;

/// A clock that moves only when told to, for tests and simulations. Clones share the same time.
///
/// ```
/// use std::time::Duration;
/// use floodwall_core::{Clock, ManualClock};
///
/// let time = ManualClock::new();
/// let clock = Clock::from(&time);
/// let start = clock.now();
/// time.advance(Duration::from_secs(5));
/// assert_eq!(clock.now().since(start), Duration::from_secs(5));
/// ```
#[derive(Clone, Debug, Default)]
pub struct ManualClock(Arc<State>);

#[derive(Debug, Default)]
struct State {
    now: AtomicU64,
    next_sleeper: AtomicU64,
    sleepers: Mutex<BTreeMap<(Timestamp, u64), Waker>>,
}

impl ManualClock {
    /// A clock that stands at [`Timestamp::EPOCH`].
    pub fn new() -> Self {
        Self::default()
    }

    /// The time it stands at.
    #[inline]
    pub fn now(&self) -> Timestamp {
        Timestamp::from_nanos(self.0.now.load(Ordering::Acquire))
    }

    /// Moves forward, and wakes whatever was waiting for that time.
    pub fn advance(&self, duration: Duration) {
        self.change(|now| now + duration);
    }

    /// Moves to `time`, which may be in the past, and wakes whatever was waiting for it.
    pub fn set(&self, time: Timestamp) {
        self.change(|_| time);
    }

    /// The earliest time that a polled [`Sleep`](super::Sleep) is waiting for.
    pub fn next_wakeup(&self) -> Option<Timestamp> {
        let sleepers = self.0.sleepers.lock();
        sleepers.keys().next().map(|(deadline, _)| *deadline)
    }

    fn change(&self, change: impl FnOnce(Timestamp) -> Timestamp) {
        let mut sleepers = self.0.sleepers.lock();
        let now = change(self.now());
        self.0.now.store(now.as_nanos(), Ordering::Release);
        let later = sleepers.split_off(&(now, u64::MAX));
        let due = mem::replace(&mut *sleepers, later);
        drop(sleepers);
        due.into_values().for_each(Waker::wake);
    }

    pub(super) fn new_sleeper(&self) -> u64 {
        self.0.next_sleeper.fetch_add(1, Ordering::Relaxed)
    }

    pub(super) fn poll_sleep(&self, deadline: Timestamp, sleeper: u64, waker: &Waker) -> Poll<()> {
        let mut sleepers = self.0.sleepers.lock();
        if self.now() >= deadline {
            return Poll::Ready(());
        }
        sleepers.insert((deadline, sleeper), waker.clone());
        Poll::Pending
    }

    pub(super) fn cancel_sleep(&self, deadline: Timestamp, sleeper: u64) {
        // Dropping a waker can drop a task, and so another sleep: unlock first.
        let waker = self.0.sleepers.lock().remove(&(deadline, sleeper));
        drop(waker);
    }
}
