//! Everyone who waits, in one line for each rank.

mod line;

use std::collections::BTreeMap;
use std::time::Duration;

use floodwall_concurrency::slots::Seat;
use floodwall_core::{Rank, Reason, Timestamp};

use self::line::Line;
use crate::scheduler::Arrival;
use crate::stub::rank_at;

#[derive(Debug, Default)]
pub(crate) struct Queue {
    /// A line stays when it is empty, to remember whether it stands. There are at most 81.
    lines: BTreeMap<Rank, Line>,
    len: usize,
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
}

impl Pace {
    pub(crate) fn new(max_wait: Duration, latency: Duration) -> Self {
        Self {
            patience: latency.saturating_mul(10).max(max_wait / 2),
            brief: latency.max(max_wait / 50),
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

    /// The ranks that have waiters, first rank first, and how many each has.
    pub(crate) fn ranks(&self) -> impl DoubleEndedIterator<Item = (Rank, usize)> + Clone {
        let lengths = self.lines.iter().map(|(rank, line)| (*rank, line.len()));
        lengths.filter(|(_, length)| *length > 0)
    }

    /// Whether a rank before `rank` has more waiters than it can serve.
    pub(crate) fn stands_before(&self, rank: Rank) -> bool {
        let mut before = self.lines.range(..rank);
        before.any(|(_, line)| line.is_standing() && !line.is_empty())
    }

    pub(crate) fn push(&mut self, seat: Seat, waiting: Waiting, pace: Pace) {
        let line = self.lines.entry(waiting.arrival.rank).or_default();
        line.review(pace.patience, waiting.arrived);
        line.push(seat, waiting);
        self.len += 1;
    }

    pub(crate) fn remove(&mut self, seat: Seat) -> Option<Waiting> {
        let waiting = self.line_of(seat)?.remove(seat)?;
        self.len -= 1;
        Some(waiting)
    }

    /// Removes a waiter that is refused.
    pub(crate) fn shed(&mut self, seat: Seat, now: Timestamp) -> Option<Waiting> {
        self.line_of(seat)?.note_shed(now);
        self.remove(seat)
    }

    /// Removes the waiter of `rank` whose turn it is.
    pub(crate) fn pop(&mut self, rank: Rank) -> Option<(Seat, Waiting)> {
        let seat = self.lines.get_mut(&rank)?.next()?;
        Some((seat, self.remove(seat)?))
    }

    /// The waiter of `rank` to drop for room.
    pub(crate) fn victim(&self, rank: Rank) -> Option<Seat> {
        self.lines.get(&rank)?.victim()
    }

    /// A waiter that a standing line has kept for long enough.
    pub(crate) fn stale(&mut self, pace: Pace, now: Timestamp) -> Option<Seat> {
        self.lines.values_mut().find_map(|line| {
            line.review(pace.patience, now);
            line.stale(pace.brief, now)
        })
    }

    fn line_of(&mut self, seat: Seat) -> Option<&mut Line> {
        self.lines.get_mut(&rank_at(seat.line() as usize))
    }
}
