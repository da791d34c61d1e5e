//! Who calls the service for a group of identical reads: a plain state machine that is handed `now`.

use std::collections::BTreeMap;
use std::mem;
use std::task::Waker;
use std::time::Duration;

use floodwall_core::{Rank, Timestamp};

/// How long leaders have before a follower calls the service too. It doubles each time.
pub(super) const TAKEOVER_AFTER: Duration = Duration::from_secs(2);
/// A failure weighs as much as this many cancellations.
const FAILURE_WEIGHT: u32 = 4;

/// A member's place: followers take over by rank, and then in order of arrival.
pub(super) type Place = (Rank, u64);

/// The members that are not among the followers are its leaders.
pub(super) struct Flight<T> {
    /// Once it has ended: the answer, or `None` if each member must make its own call.
    ending: Option<Option<T>>,
    leaders: usize,
    followers: BTreeMap<Place, Option<Waker>>,
    joined: u64,
    /// A read of an earlier rank does not follow, since its leaders may be shed where it would not be.
    first_rank: Rank,
    setbacks: u32,
    takeover_at: Timestamp,
    patience: Duration,
    /// To be woken once the lock is released.
    woken: Vec<Waker>,
}

/// Where a member stands.
#[derive(Debug, PartialEq)]
pub(super) enum Status<T> {
    Leading,
    Following,
    Ended(Option<T>),
}

/// Why a member leaves with no answer to share.
#[derive(Clone, Copy)]
pub(super) enum Setback {
    Failed,
    Cancelled,
}

impl<T: Clone> Flight<T> {
    pub(super) fn new(now: Timestamp) -> Self {
        Self {
            ending: None,
            leaders: 0,
            followers: BTreeMap::new(),
            joined: 0,
            first_rank: Rank::LAST,
            setbacks: 0,
            takeover_at: now + TAKEOVER_AFTER,
            patience: TAKEOVER_AFTER,
            woken: Vec::new(),
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ending.is_some()
    }

    pub(super) fn has_followers(&self) -> bool {
        !self.followers.is_empty()
    }

    pub(super) fn would_lead(&self, rank: Rank) -> bool {
        self.leaders == 0 || rank < self.first_rank
    }

    pub(super) fn join(&mut self, rank: Rank) -> Place {
        self.joined += 1;
        let place = (rank, self.joined);
        if self.would_lead(rank) {
            (self.leaders, self.first_rank) = (self.leaders + 1, rank);
        } else {
            self.followers.insert(place, None);
        }
        place
    }

    /// Notes that a leader has passed admission, so that its rank no longer matters.
    pub(super) fn admitted(&mut self) {
        self.first_rank = Rank::FIRST;
    }

    pub(super) fn status(&self, place: Place) -> Status<T> {
        match &self.ending {
            Some(ending) => Status::Ended(ending.clone()),
            None if self.followers.contains_key(&place) => Status::Following,
            None => Status::Leading,
        }
    }

    /// When a follower must look again, unless it is woken. It is `None` if its wait is over.
    pub(super) fn wait(
        &mut self,
        place: Place,
        waker: &Waker,
        now: Timestamp,
    ) -> Option<Timestamp> {
        if now >= self.takeover_at {
            self.patience = self.patience.saturating_mul(2);
            self.promote(1, now);
        }
        *self.followers.get_mut(&place)? = Some(waker.clone());
        Some(self.takeover_at)
    }

    /// Gives every follower `answer`, or releases them all. Only the first ending counts.
    pub(super) fn end(&mut self, answer: Option<T>) {
        self.ending.get_or_insert(answer);
        let followers = mem::take(&mut self.followers);
        self.woken.extend(followers.into_values().flatten());
    }

    /// Removes a member. A follower takes a leader's place, or two once leaders keep failing, so that
    /// the followers never call a broken service one after another.
    pub(super) fn leave(&mut self, place: Place, setback: Setback, now: Timestamp) {
        if self.has_ended() || self.followers.remove(&place).is_some() {
            return;
        }
        self.leaders -= 1;
        self.setbacks = self.setbacks.saturating_add(match setback {
            Setback::Failed => FAILURE_WEIGHT,
            Setback::Cancelled => 1,
        });
        self.promote(if self.setbacks > FAILURE_WEIGHT { 2 } else { 1 }, now);
        if self.leaders == 0 {
            self.end(None);
        }
    }

    pub(super) fn take_woken(&mut self) -> Vec<Waker> {
        mem::take(&mut self.woken)
    }

    fn promote(&mut self, count: usize, now: Timestamp) {
        for _ in 0..count {
            let Some(((rank, _), waker)) = self.followers.pop_first() else {
                return;
            };
            self.first_rank = match self.leaders {
                0 => rank,
                _ => self.first_rank.min(rank),
            };
            self.leaders += 1;
            self.takeover_at = now + self.patience;
            self.woken.extend(waker);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::EPOCH;

    fn leaders(flight: &Flight<()>, places: &[Place]) -> Vec<Place> {
        let leads = |place: &Place| flight.status(*place) == Status::Leading;
        places.iter().copied().filter(leads).collect()
    }

    #[test]
    fn a_thousand_reads_of_a_failing_service_take_eleven_rounds() {
        let mut flight = Flight::new(NOW);
        let mut places: Vec<_> = (0..1000).map(|_| flight.join(Rank::DEFAULT)).collect();
        let mut rounds = Vec::new();
        while !flight.has_ended() {
            let calling = leaders(&flight, &places);
            (calling.iter()).for_each(|place| flight.leave(*place, Setback::Failed, NOW));
            places.retain(|place| !calling.contains(place));
            rounds.push(calling.len());
        }
        assert_eq!(rounds, [1, 1, 2, 4, 8, 16, 32, 64, 128, 256, 488]);
    }

    #[test]
    fn an_earlier_rank_follows_only_an_admitted_leader_and_takes_over_first() {
        let mut flight = Flight::new(NOW);
        let mut places = [Rank::LAST, Rank::LAST, Rank::DEFAULT]
            .map(|rank| flight.join(rank))
            .to_vec();
        flight.admitted();
        places.push(flight.join(Rank::FIRST));
        assert_eq!(leaders(&flight, &places), [places[0], places[2]]);

        flight.leave(places.remove(0), Setback::Cancelled, NOW);
        assert_eq!(leaders(&flight, &places), places[1..]);
    }
}
