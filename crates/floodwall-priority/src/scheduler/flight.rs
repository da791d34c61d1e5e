//! Counts requests in flight by age and priority, in constant memory.

use std::array;
use std::collections::VecDeque;
use std::time::Duration;

use floodwall_core::{Rank, Timestamp};

use super::shares::{PRIORITIES, slot};

const MAX_COHORTS: usize = 32;

#[derive(Debug)]
pub(super) struct InFlight {
    /// Requests that are not overdue, oldest first.
    cohorts: VecDeque<Cohort>,
    total: usize,
    overdue: usize,
    /// How long a cohort takes in new requests.
    cohort_span: Duration,
}

/// The requests that started from `first` to `last`.
#[derive(Debug)]
struct Cohort {
    first: Timestamp,
    last: Timestamp,
    by_priority: [usize; PRIORITIES],
}

impl InFlight {
    pub(super) fn new() -> Self {
        Self {
            cohorts: VecDeque::with_capacity(MAX_COHORTS),
            total: 0,
            overdue: 0,
            cohort_span: Duration::from_millis(250),
        }
    }

    #[inline]
    pub(super) fn total(&self) -> usize {
        self.total
    }

    #[inline]
    pub(super) fn overdue(&self) -> usize {
        self.overdue
    }

    /// `now` must not be before that of an earlier call.
    #[inline]
    pub(super) fn start(&mut self, rank: Rank, now: Timestamp) {
        self.total += 1;
        let is_full = self.cohorts.len() == MAX_COHORTS;
        match self.cohorts.back_mut() {
            Some(cohort) if is_full || now <= cohort.last.max(cohort.first + self.cohort_span) => {
                cohort.last = now;
                cohort.by_priority[slot(rank)] += 1;
            }
            _ => self.cohorts.push_back(Cohort {
                first: now,
                last: now,
                by_priority: array::from_fn(|at| usize::from(at == slot(rank))),
            }),
        }
    }

    /// Returns whether the request was overdue.
    #[inline]
    pub(super) fn end(&mut self, rank: Rank, started: Timestamp) -> bool {
        self.total -= 1;
        match self
            .cohorts
            .iter_mut()
            .rfind(|cohort| cohort.first <= started)
        {
            Some(cohort) => cohort.by_priority[slot(rank)] -= 1,
            None => {
                self.overdue -= 1;
                return true;
            }
        }
        false
    }

    /// Marks as overdue the requests that have been in flight for more than `after`, and returns how
    /// many of each priority those are.
    pub(super) fn age(&mut self, after: Duration, now: Timestamp) -> [usize; PRIORITIES] {
        self.cohort_span = after / 8;
        self.cohorts
            .retain(|cohort| cohort.by_priority != [0; PRIORITIES]);
        let mut aged = [0; PRIORITIES];
        while let Some(cohort) = self
            .cohorts
            .pop_front_if(|cohort| cohort.last + after < now)
        {
            for (aged, count) in aged.iter_mut().zip(cohort.by_priority) {
                *aged += count;
                self.overdue += count;
            }
        }
        aged
    }
}
