//! Everyone who waits, in one queue for each rank.

mod cohorts;
mod cutoff;
mod pace;
mod rank_queue;
mod trend;
mod waiting;

use std::collections::BTreeMap;

use floodwall_concurrency::__private::slots::WaiterId;
use floodwall_core::{Rank, Timestamp};

pub(crate) use self::pace::Pace;
use self::rank_queue::RankQueue;
use self::trend::Tally;
pub(crate) use self::waiting::Waiting;
use crate::arrival::Arrival;
use crate::record::rank_at;
use crate::usage::Usage;

#[derive(Debug, Default)]
pub(crate) struct Queue {
    /// A queue stays when it is empty, to remember whether it stands. There are at most 81.
    by_rank: BTreeMap<Rank, RankQueue>,
    len: usize,
    /// How many waiters have had their turn.
    served: u64,
    /// The share of recent waiters that may have been part-way through a journey.
    journey_share: f64,
}

/// How sure a rank is to get slots.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Entitlement {
    /// It has a `reserve` or a `min_share`, and so does not depend on earlier ranks.
    Guaranteed,
    /// It needs a small part of the limit, so its waits are passing ones.
    Spared,
    None,
}

impl Queue {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(crate) fn journey_share(&self) -> f64 {
        self.journey_share
    }

    /// The ranks that have waiters, first rank first, and how many each has.
    pub(crate) fn ranks(&self) -> impl DoubleEndedIterator<Item = (Rank, usize)> + Clone {
        let lengths = self
            .by_rank
            .iter()
            .map(|(rank, queue)| (*rank, queue.len()));
        lengths.filter(|(_, length)| *length > 0)
    }

    /// Whether a rank before `rank` has more waiters than it can serve.
    pub(crate) fn is_overloaded_before(&self, rank: Rank) -> bool {
        let mut before = self.by_rank.range(..rank);
        before.any(|(_, queue)| queue.blocks_later_ranks())
    }

    pub(crate) fn push(&mut self, id: WaiterId, waiting: Waiting, pace: Pace) {
        let queue = self.by_rank.entry(waiting.arrival.rank).or_default();
        queue.review(pace.patience, waiting.arrived);
        queue.push(id, waiting);
        let is_journey = f64::from(cohorts::may_be_under_way(&waiting.arrival));
        self.journey_share += (is_journey - self.journey_share) / 500.0;
        self.len += 1;
    }

    pub(crate) fn remove(&mut self, id: WaiterId) -> Option<Waiting> {
        let waiting = self.line_of(id)?.remove(id)?;
        self.len -= 1;
        Some(waiting)
    }

    /// Removes a waiter that is refused.
    pub(crate) fn shed(&mut self, id: WaiterId, now: Timestamp) -> Option<Waiting> {
        self.line_of(id)?.note_shed(id, now);
        self.remove(id)
    }

    /// Removes the waiter of `rank` whose turn it is.
    pub(crate) fn pop(
        &mut self,
        rank: Rank,
        usage: &Usage,
        now: Timestamp,
    ) -> Option<(WaiterId, Waiting)> {
        let id = self.by_rank.get_mut(&rank)?.next(usage, now)?;
        self.served += 1;
        Some((id, self.remove(id)?))
    }

    /// The waiter of `rank` to drop for room.
    pub(crate) fn victim(&self, rank: Rank, usage: &Usage, now: Timestamp) -> Option<WaiterId> {
        self.by_rank.get(&rank)?.victim(usage, now)
    }

    /// The waiters that are `wanted`, first rank first.
    pub(crate) fn select(&self, wanted: impl Fn(&Arrival) -> bool) -> Vec<WaiterId> {
        let all = self.by_rank.values().flat_map(RankQueue::waiters);
        all.filter(|(_, waiting)| wanted(&waiting.arrival))
            .map(|(id, _)| *id)
            .collect()
    }

    /// Decides which lines stand.
    pub(crate) fn review(
        &mut self,
        pace: Pace,
        now: Timestamp,
        entitlement: impl Fn(Rank) -> Entitlement,
    ) {
        let mut all = Tally {
            waiting: 0,
            served: self.served,
        };
        let mut is_blocked = false;
        for (rank, queue) in &mut self.by_rank {
            all.waiting += queue.len();
            queue.review(pace.patience, now);
            let stands = match entitlement(*rank) {
                Entitlement::Guaranteed => false,
                Entitlement::None if queue.has_relapsed(pace, now) => true,
                _ => is_blocked || queue.is_hopeless(all, pace, now),
            };
            if stands {
                queue.stand(now);
            }
            queue.cohorts.steer(pace.max_wait, now);
            is_blocked |= queue.blocks_later_ranks();
        }
    }

    /// The service has fallen idle, so whatever was shed was a burst.
    #[inline]
    pub(crate) fn forget_overload(&mut self, now: Timestamp) {
        self.by_rank
            .values_mut()
            .for_each(|queue| queue.forget_overload(now));
    }

    /// A waiter that a standing queue has kept for long enough.
    pub(crate) fn stale(&self, pace: Pace, usage: &Usage, now: Timestamp) -> Option<WaiterId> {
        self.by_rank
            .values()
            .find_map(|queue| queue.stale(pace, usage, now))
    }

    fn line_of(&mut self, id: WaiterId) -> Option<&mut RankQueue> {
        self.by_rank.get_mut(&rank_at(id.queue() as usize))
    }
}
