//! How requests wait for slots, for this crate and `floodwall-priority`. It is not a stable API.
//!
//! A [`SlotOwner`] decides who is next. This module does the rest: it keeps each waiter's verdict under
//! the owner's lock, wakes waiters once that lock is released, and passes on a slot that was granted
//! to a waiter who has gone.

use std::future::poll_fn;
use std::mem;
use std::ops::DerefMut;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, Waker};

use floodwall_core::__private::{PermitData, PermitOwner};
use floodwall_core::{Clock, Outcome, Reason, Timestamp};
use foldhash::HashMap;
use smallvec::SmallVec;

/// The owner of some slots and of the queue for them.
pub trait SlotOwner: PermitOwner + Sized {
    /// What it keeps under its lock.
    type State;

    /// Takes the lock. Use [`update`](Self::update) for anything that can decide about a waiter.
    fn lock(&self) -> impl DerefMut<Target = Slots<Self::State>>;

    /// Takes a waiter that has gone out of the queue.
    fn leave(&self, state: &mut Self::State, id: WaiterId, waiters: &mut Waiters);

    /// Takes a waiter whose time is up out of the queue, and says why it is refused.
    fn expire(&self, state: &mut Self::State, id: WaiterId) -> Reason;

    /// Changes the state, then unlocks, then wakes the waiters that were decided about.
    #[inline]
    fn update<T>(&self, change: impl FnOnce(&mut Self::State, &mut Waiters) -> T) -> T {
        let mut guard = self.lock();
        let slots = &mut *guard;
        let result = change(&mut slots.state, &mut slots.waiters);
        if !slots.waiters.to_wake.is_empty() {
            let to_wake = mem::take(&mut slots.waiters.to_wake);
            drop(guard);
            to_wake.into_iter().for_each(Waker::wake);
        }
        result
    }
}

/// All that a [`SlotOwner`]'s lock guards.
#[derive(Debug, Default)]
pub struct Slots<S> {
    state: S,
    waiters: Waiters,
}

impl<S> Slots<S> {
    /// Slots that nobody waits for.
    pub fn new(state: S) -> Self {
        let waiters = Waiters::default();
        Self { state, waiters }
    }
}

/// Names one waiter. Ids compare in order of arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WaiterId {
    number: u64,
    queue: u64,
}

impl WaiterId {
    /// Which of the owner's queues it is in.
    pub fn queue(self) -> u64 {
        self.queue
    }
}

/// Where waiters learn their verdicts.
#[derive(Debug, Default)]
pub struct Waiters {
    statuses: HashMap<WaiterId, Status>,
    added: u64,
    to_wake: SmallVec<[Waker; 2]>,
}

#[derive(Debug)]
enum Status {
    Waiting(Option<Waker>),
    Decided(Verdict),
}

type Verdict = Result<PermitData, Reason>;

impl Waiters {
    /// Adds a waiter to `queue`. Its id must be handed to a [`Waiter`], which frees it.
    pub fn add(&mut self, queue: u64) -> WaiterId {
        self.added += 1;
        let number = self.added;
        let id = WaiterId { number, queue };
        self.statuses.insert(id, Status::Waiting(None));
        id
    }

    /// Frees an id that was not handed to a [`Waiter`] after all.
    pub fn remove(&mut self, id: WaiterId) {
        self.statuses.remove(&id);
    }

    /// Grants a slot to, or refuses, a waiter that the owner has added out of its queue.
    pub fn decide(&mut self, id: WaiterId, verdict: Verdict) {
        if let Some(Status::Waiting(waker)) = self.statuses.insert(id, Status::Decided(verdict)) {
            self.to_wake.extend(waker);
        }
    }
}

/// Holds a place in a queue until it is dropped, polled or not.
#[derive(Debug)]
pub struct Waiter<H: SlotOwner> {
    owner: Arc<H>,
    id: Option<WaiterId>,
}

impl<H: SlotOwner> Waiter<H> {
    /// The waiter with this id.
    pub fn new(owner: Arc<H>, id: WaiterId) -> Self {
        let id = Some(id);
        Self { owner, id }
    }

    /// Whose slot it waits for.
    pub fn owner(&self) -> &Arc<H> {
        &self.owner
    }

    /// Waits until `deadline` at most. A granted slot's data must go into a permit before the next `await`.
    pub async fn verdict(&mut self, clock: &Clock, deadline: Timestamp) -> Verdict {
        let mut sleep = pin!(clock.sleep_until(deadline));
        poll_fn(|cx| {
            let decided = self.is_decided(cx.waker());
            if !decided && (deadline == Timestamp::MAX || sleep.as_mut().poll(cx).is_pending()) {
                return Poll::Pending;
            }
            let verdict = self.take_verdict(|owner, state, id, _| Err(owner.expire(state, id)));
            Poll::Ready(verdict.expect("polled after completion"))
        })
        .await
    }

    /// If there is no verdict yet, `waker` will hear of it.
    fn is_decided(&self, waker: &Waker) -> bool {
        // Cloning and dropping a waker run foreign code, so both happen outside the lock.
        let mut waker = Some(waker.clone());
        let mut slots = self.owner.lock();
        let status = self.id.and_then(|id| slots.waiters.statuses.get_mut(&id));
        let Some(Status::Waiting(known)) = status else {
            return true;
        };
        mem::swap(known, &mut waker);
        false
    }

    /// Frees the id. If there is no verdict yet, `undecided` leaves the queue and gives one.
    fn take_verdict(
        &mut self,
        undecided: impl FnOnce(&H, &mut H::State, WaiterId, &mut Waiters) -> Verdict,
    ) -> Option<Verdict> {
        let id = self.id.take()?;
        let (verdict, _waker) = self.owner.update(|state, waiters| {
            Some(match waiters.statuses.remove(&id)? {
                Status::Decided(verdict) => (verdict, None),
                Status::Waiting(waker) => (undecided(&self.owner, state, id, waiters), waker),
            })
        })?;
        Some(verdict)
    }
}

impl<H: SlotOwner> Drop for Waiter<H> {
    fn drop(&mut self) {
        let verdict = self.take_verdict(|owner, state, id, waiters| {
            owner.leave(state, id, waiters);
            Err(Reason::Overloaded)
        });
        if let Some(Ok(data)) = verdict {
            self.owner.finish(data, &Outcome::Ignored.into());
        }
    }
}
