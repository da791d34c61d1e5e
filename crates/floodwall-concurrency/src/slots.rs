//! How requests wait for slots, for this crate and `floodwall-priority`. It is not a stable API.
//!
//! A [`Host`] decides who is next. This module does the rest: it keeps each waiter's verdict under
//! the host's lock, wakes waiters once that lock is released, and passes on a slot that was granted
//! to a waiter who has gone.

use std::future::poll_fn;
use std::mem;
use std::ops::DerefMut;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, Waker};

use floodwall_core::{Clock, Ledger, Outcome, Reason, Ticket, Timestamp};
use foldhash::HashMap;
use smallvec::SmallVec;

/// The owner of some slots and of the queue for them.
pub trait Host: Ledger + Sized {
    /// What it keeps under its lock.
    type State;

    /// Takes the lock. Use [`update`](Self::update) for anything that can decide about a waiter.
    fn lock(&self) -> impl DerefMut<Target = Slots<Self::State>>;

    /// Takes a waiter that has gone out of the queue.
    fn leave(&self, state: &mut Self::State, seat: Seat, room: &mut Room);

    /// Takes a waiter whose time is up out of the queue, and says why it is refused.
    fn expire(&self, state: &mut Self::State, seat: Seat) -> Reason;

    /// Changes the state, then unlocks, then wakes the waiters that were decided about.
    #[inline]
    fn update<T>(&self, change: impl FnOnce(&mut Self::State, &mut Room) -> T) -> T {
        let mut guard = self.lock();
        let slots = &mut *guard;
        let result = change(&mut slots.state, &mut slots.room);
        if !slots.room.to_wake.is_empty() {
            let to_wake = mem::take(&mut slots.room.to_wake);
            drop(guard);
            to_wake.into_iter().for_each(Waker::wake);
        }
        result
    }
}

/// All that a [`Host`]'s lock guards.
#[derive(Debug, Default)]
pub struct Slots<S> {
    state: S,
    room: Room,
}

impl<S> Slots<S> {
    /// Slots that nobody waits for.
    pub fn new(state: S) -> Self {
        let room = Room::default();
        Self { state, room }
    }
}

/// Names one waiter. Seats compare in the order in which they were taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Seat {
    number: u64,
    line: u64,
}

impl Seat {
    /// Which of the host's lines it is in.
    pub fn line(self) -> u64 {
        self.line
    }
}

/// Where waiters learn their verdicts.
#[derive(Debug, Default)]
pub struct Room {
    seats: HashMap<Seat, Status>,
    taken: u64,
    to_wake: SmallVec<[Waker; 2]>,
}

#[derive(Debug)]
enum Status {
    Waiting(Option<Waker>),
    Decided(Verdict),
}

type Verdict = Result<Ticket, Reason>;

impl Room {
    /// Takes a seat in `line`. It must be handed to a [`Waiter`], which frees it.
    pub fn sit(&mut self, line: u64) -> Seat {
        self.taken += 1;
        let number = self.taken;
        let seat = Seat { number, line };
        self.seats.insert(seat, Status::Waiting(None));
        seat
    }

    /// Frees a seat that was not handed to a [`Waiter`] after all.
    pub fn vacate(&mut self, seat: Seat) {
        self.seats.remove(&seat);
    }

    /// Grants a slot to, or refuses, a waiter that the host has taken out of its queue.
    pub fn decide(&mut self, seat: Seat, verdict: Verdict) {
        if let Some(Status::Waiting(waker)) = self.seats.insert(seat, Status::Decided(verdict)) {
            self.to_wake.extend(waker);
        }
    }
}

/// Holds a place in a queue until it is dropped, polled or not.
#[derive(Debug)]
pub struct Waiter<H: Host> {
    host: Arc<H>,
    seat: Option<Seat>,
}

impl<H: Host> Waiter<H> {
    /// The waiter in `seat`.
    pub fn new(host: Arc<H>, seat: Seat) -> Self {
        let seat = Some(seat);
        Self { host, seat }
    }

    /// Whose slot it waits for.
    pub fn host(&self) -> &Arc<H> {
        &self.host
    }

    /// Waits until `deadline` at most. A ticket must go into a permit before the next `await`.
    pub async fn verdict(&mut self, clock: &Clock, deadline: Timestamp) -> Verdict {
        let mut sleep = pin!(clock.sleep_until(deadline));
        poll_fn(|cx| {
            let decided = self.is_decided(cx.waker());
            if !decided && (deadline == Timestamp::MAX || sleep.as_mut().poll(cx).is_pending()) {
                return Poll::Pending;
            }
            let verdict = self.stand_up(|host, state, seat, _| Err(host.expire(state, seat)));
            Poll::Ready(verdict.expect("polled after completion"))
        })
        .await
    }

    /// If there is no verdict yet, `waker` will hear of it.
    fn is_decided(&self, waker: &Waker) -> bool {
        // Cloning and dropping a waker run foreign code, so both happen outside the lock.
        let mut waker = Some(waker.clone());
        let mut slots = self.host.lock();
        let status = self.seat.and_then(|seat| slots.room.seats.get_mut(&seat));
        let Some(Status::Waiting(known)) = status else {
            return true;
        };
        mem::swap(known, &mut waker);
        false
    }

    /// Frees the seat. If there is no verdict yet, `undecided` leaves the queue and gives one.
    fn stand_up(
        &mut self,
        undecided: impl FnOnce(&H, &mut H::State, Seat, &mut Room) -> Verdict,
    ) -> Option<Verdict> {
        let seat = self.seat.take()?;
        let (verdict, _waker) = self.host.update(|state, room| {
            Some(match room.seats.remove(&seat)? {
                Status::Decided(verdict) => (verdict, None),
                Status::Waiting(waker) => (undecided(&self.host, state, seat, room), waker),
            })
        })?;
        Some(verdict)
    }
}

impl<H: Host> Drop for Waiter<H> {
    fn drop(&mut self) {
        let verdict = self.stand_up(|host, state, seat, room| {
            host.leave(state, seat, room);
            Err(Reason::Overloaded)
        });
        if let Some(Ok(ticket)) = verdict {
            self.host.finish(ticket, &Outcome::Ignored.into());
        }
    }
}
