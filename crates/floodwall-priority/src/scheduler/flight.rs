//! Counts requests in flight by age, in constant memory.

use std::collections::VecDeque;
use std::time::Duration;

use floodwall_core::Timestamp;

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
    count: usize,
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
    pub(super) fn start(&mut self, now: Timestamp) {
        self.total += 1;
        let is_full = self.cohorts.len() == MAX_COHORTS;
        match self.cohorts.back_mut() {
            Some(cohort) if is_full || now <= cohort.last.max(cohort.first + self.cohort_span) => {
                cohort.last = now;
                cohort.count += 1;
            }
            _ => self.cohorts.push_back(Cohort {
                first: now,
                last: now,
                count: 1,
            }),
        }
    }

    /// Returns whether the request was overdue.
    #[inline]
    pub(super) fn end(&mut self, started: Timestamp) -> bool {
        self.total -= 1;
        match self
            .cohorts
            .iter_mut()
            .rfind(|cohort| cohort.first <= started)
        {
            Some(cohort) => cohort.count -= 1,
            None => {
                self.overdue -= 1;
                return true;
            }
        }
        false
    }

    /// Marks as overdue the requests that have been in flight for more than `after`.
    pub(super) fn age(&mut self, after: Duration, now: Timestamp) {
        self.cohort_span = after / 8;
        self.cohorts.retain(|cohort| cohort.count > 0);
        while let Some(cohort) = self
            .cohorts
            .front()
            .filter(|cohort| cohort.last + after < now)
        {
            self.overdue += cohort.count;
            self.cohorts.pop_front();
        }
    }
}
