//! Everyone who waits, in one line for each rank.

mod cohorts;
mod cutoff;
mod rank_queue;
mod trend;

use std::collections::BTreeMap;
use std::time::Duration;

use floodwall_concurrency::__private::slots::WaiterId;
use floodwall_core::{Rank, Reason, Timestamp};

use self::rank_queue::RankQueue;
use self::trend::Tally;
use crate::arrival::Arrival;
use crate::record::rank_at;
use crate::usage::Usage;

#[derive(Debug, Default)]
pub(crate) struct Queue {
    /// A line stays when it is empty, to remember whether it stands. There are at most 81.
    lines: BTreeMap<Rank, RankQueue>,
    len: usize,
    /// How many waiters have had their turn.
    served: u64,
    /// The share of recent waiters that may have been part-way through a journey.
    journey_share: f64,
}

/// A request in the queue.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Waiting {
    pub(crate) arrival: Arrival,
    pub(crate) arrived: Timestamp,
    /// The last moment at which it may start, and why it is refused after that.
    pub(crate) deadline: Timestamp,
    pub(crate) too_late: Reason,
}

/// The times that tell a burst from an overload.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pace {
    /// How long a line may go without draining before it stands.
    patience: Duration,
    /// How long a standing line keeps a waiter.
    brief: Duration,
    /// How often a calm line's trend is looked at.
    glance: Duration,
    max_wait: Duration,
    /// How many slots are freed within `patience`.
    turns: usize,
    /// Whether there is known to be an overload, though nobody may have been shed yet.
    is_overload: bool,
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

impl Pace {
    pub(crate) fn new(
        max_wait: Duration,
        latency: Duration,
        service_time: Duration,
        limit: usize,
        is_overload: bool,
    ) -> Self {
        let patience = latency.saturating_mul(10).max(max_wait / 2);
        Self {
            patience,
            brief: service_time.max(max_wait / 50),
            glance: patience / 6,
            max_wait,
            is_overload,
            turns: (limit as f64 * patience.div_duration_f64(latency)) as usize,
        }
    }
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
        let lengths = self.lines.iter().map(|(rank, line)| (*rank, line.len()));
        lengths.filter(|(_, length)| *length > 0)
    }

    /// Whether a rank before `rank` has more waiters than it can serve.
    pub(crate) fn stands_before(&self, rank: Rank) -> bool {
        let mut before = self.lines.range(..rank);
        before.any(|(_, line)| line.blocks_later_ranks())
    }

    pub(crate) fn push(&mut self, id: WaiterId, waiting: Waiting, pace: Pace) {
        let line = self.lines.entry(waiting.arrival.rank).or_default();
        line.review(pace.patience, waiting.arrived);
        line.push(id, waiting);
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
        let id = self.lines.get_mut(&rank)?.next(usage, now)?;
        self.served += 1;
        Some((id, self.remove(id)?))
    }

    /// The waiter of `rank` to drop for room.
    pub(crate) fn victim(&self, rank: Rank, usage: &Usage, now: Timestamp) -> Option<WaiterId> {
        self.lines.get(&rank)?.victim(usage, now)
    }

    /// The waiters that are `wanted`, first rank first.
    pub(crate) fn select(&self, wanted: impl Fn(&Arrival) -> bool) -> Vec<WaiterId> {
        let all = self.lines.values().flat_map(RankQueue::waiters);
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
        for (rank, line) in &mut self.lines {
            all.waiting += line.len();
            line.review(pace.patience, now);
            let stands = match entitlement(*rank) {
                Entitlement::Guaranteed => false,
                Entitlement::None if line.has_relapsed(pace, now) => true,
                _ => is_blocked || line.is_hopeless(all, pace, now),
            };
            if stands {
                line.stand(now);
            }
            line.cohorts.steer(pace.max_wait, now);
            is_blocked |= line.blocks_later_ranks();
        }
    }

    /// The service has fallen idle, so whatever was shed was a burst.
    #[inline]
    pub(crate) fn forget_overload(&mut self, now: Timestamp) {
        self.lines
            .values_mut()
            .for_each(|line| line.forget_overload(now));
    }

    /// A waiter that a standing line has kept for long enough.
    pub(crate) fn stale(&self, pace: Pace, usage: &Usage, now: Timestamp) -> Option<WaiterId> {
        self.lines
            .values()
            .find_map(|line| line.stale(pace, usage, now))
    }

    fn line_of(&mut self, id: WaiterId) -> Option<&mut RankQueue> {
        self.lines.get_mut(&rank_at(id.queue() as usize))
    }
}
