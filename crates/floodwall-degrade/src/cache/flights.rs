//! The flights that reads can join, and what is remembered of earlier ones.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::Duration;

use floodwall_core::{Rank, Timestamp};
use http::HeaderName;
use parking_lot::Mutex;

use super::flight::{Flight, Place, Setback, Status};
use crate::digest::Digest;
use crate::substitute::Substitute;

/// Past either bound, a read makes its own call.
const MAX_FLIGHTS: usize = 10_000;
const MAX_FOLLOWERS: usize = 10_000;
const MAX_HINTS: usize = 4096;
const HINT_LASTS: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Flights {
    open: Mutex<HashMap<Digest, SharedFlight>>,
    followers: AtomicUsize,
    /// Each with the time at which it lapses.
    hints: OnceLock<quick_cache::sync::Cache<Digest, (Hint, Timestamp)>>,
}

/// What an earlier answer to the same read has shown.
#[derive(Clone)]
pub(super) enum Hint {
    Unshareable,
    VariesBy(Arc<[HeaderName]>),
}

/// A leader's answer, for the followers that have its values of the headers that it varies by.
pub(super) struct SharedAnswer {
    pub(super) response: Substitute,
    pub(super) varies_by: Arc<[HeaderName]>,
    pub(super) variant: Digest,
}

#[derive(Clone)]
pub(super) struct SharedFlight(Arc<Mutex<Flight<Arc<SharedAnswer>>>>);

/// A read's part in a flight. It must be given to [`Flights::leave`].
pub(super) struct Member {
    pub(super) flight: SharedFlight,
    pub(super) place: Place,
    key: Digest,
    counts_as_follower: bool,
}

impl Flights {
    /// Joins the flight with this key, or starts it. It is `None` if there is no room.
    pub(super) fn join(&self, key: Digest, rank: Rank, now: Timestamp) -> Option<Member> {
        let new = || SharedFlight(Arc::new(Mutex::new(Flight::new(now))));
        let mut open = self.open.lock();
        let has_room = open.len() < MAX_FLIGHTS;
        let shared = match open.entry(key) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(free) if has_room => free.insert(new()),
            Entry::Vacant(_) => return None,
        };
        loop {
            let mut flight = shared.0.lock();
            if flight.has_ended() {
                drop(flight);
                *shared = new();
                continue;
            }
            let follows = !flight.would_lead(rank);
            if follows {
                let one_more = |count| (count < MAX_FOLLOWERS).then_some(count + 1);
                self.followers
                    .fetch_update(Relaxed, Relaxed, one_more)
                    .ok()?;
            }
            return Some(Member {
                place: flight.join(rank),
                flight: shared.clone(),
                key,
                counts_as_follower: follows,
            });
        }
    }

    pub(super) fn status(&self, member: &mut Member) -> Status<Arc<SharedAnswer>> {
        let status = member.flight.update(|flight| flight.status(member.place));
        if !matches!(status, Status::Following) {
            self.uncount(member);
        }
        status
    }

    /// `setback` matters only if the member leads, and the flight has not ended.
    pub(super) fn leave(&self, mut member: Member, setback: Setback, now: Timestamp) {
        self.uncount(&mut member);
        let has_ended = member.flight.update(|flight| {
            flight.leave(member.place, setback, now);
            flight.has_ended()
        });
        if has_ended
            && let Entry::Occupied(open) = self.open.lock().entry(member.key)
            && Arc::ptr_eq(&open.get().0, &member.flight.0)
        {
            open.remove();
        }
    }

    pub(super) fn hint(&self, read: &Digest, now: Timestamp) -> Option<Hint> {
        let (hint, lapses) = self.hints.get()?.get(read)?;
        (now < lapses).then_some(hint)
    }

    pub(super) fn remember(&self, read: Digest, hint: Hint, now: Timestamp) {
        let hints = self
            .hints
            .get_or_init(|| quick_cache::sync::Cache::new(MAX_HINTS));
        hints.insert(read, (hint, now + HINT_LASTS));
    }

    fn uncount(&self, member: &mut Member) {
        if std::mem::take(&mut member.counts_as_follower) {
            self.followers.fetch_sub(1, Relaxed);
        }
    }
}

impl SharedFlight {
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Flight<Arc<SharedAnswer>>) -> T) -> T {
        let mut flight = self.0.lock();
        let (result, woken) = (change(&mut flight), flight.take_woken());
        drop(flight);
        woken.into_iter().for_each(Waker::wake);
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::EPOCH;

    #[test]
    fn flights_and_followers_are_bounded_and_nothing_is_left_behind() {
        let flights = Flights::default();
        let join = |number: usize| {
            let mut key = Digest::default();
            key[..8].copy_from_slice(&(number as u64).to_le_bytes());
            flights.join(key, Rank::DEFAULT, NOW)
        };
        let mut members: Vec<_> = (0..).map_while(join).collect();
        assert_eq!(members.len(), MAX_FLIGHTS);
        members.extend((0..).map_while(|number| join(number % 7)));
        assert_eq!(members.len(), MAX_FLIGHTS + MAX_FOLLOWERS);

        for member in members {
            flights.leave(member, Setback::Cancelled, NOW);
        }
        assert_eq!(
            (flights.open.lock().len(), flights.followers.load(Relaxed)),
            (0, 0)
        );
    }
}
