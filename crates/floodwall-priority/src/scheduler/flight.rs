//! Counts requests in flight by age, priority and route, in constant memory.

use std::collections::VecDeque;
use std::time::Duration;

use floodwall_core::Timestamp;

use super::shares::{PRIORITIES, slot};
use crate::record::{ROUTES, SlotRecord};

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
pub(super) struct Cohort {
    first: Timestamp,
    last: Timestamp,
    count: usize,
    /// Those that use their priority's share.
    pub(super) by_priority: [u32; PRIORITIES],
    pub(super) by_route: [u32; ROUTES],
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

    /// No earlier record may have been granted later.
    #[inline]
    pub(super) fn start(&mut self, record: &SlotRecord) {
        self.total += 1;
        let (now, is_full) = (record.granted, self.cohorts.len() == MAX_COHORTS);
        let is_open =
            |cohort: &Cohort| is_full || now <= cohort.last.max(cohort.first + self.cohort_span);
        if !self.cohorts.back().is_some_and(is_open) {
            self.open_cohort(now);
        }
        if let Some(cohort) = self.cohorts.back_mut() {
            cohort.last = now;
            cohort.count += 1;
            cohort.by_priority[slot(record.rank)] += u32::from(record.counted);
            cohort.by_route[usize::from(record.route) % ROUTES] += 1;
        }
    }

    /// Returns whether the request was overdue.
    #[inline]
    pub(super) fn end(&mut self, record: &SlotRecord) -> bool {
        self.total -= 1;
        let mut cohorts = self.cohorts.iter_mut();
        let Some(cohort) = cohorts.rfind(|cohort| cohort.first <= record.granted) else {
            self.overdue -= 1;
            return true;
        };
        cohort.count -= 1;
        cohort.by_priority[slot(record.rank)] -= u32::from(record.counted);
        cohort.by_route[usize::from(record.route) % ROUTES] -= 1;
        false
    }

    /// Marks as overdue the next requests that have been in flight for more than `after`, if any.
    pub(super) fn next_overdue(&mut self, after: Duration, now: Timestamp) -> Option<Cohort> {
        self.cohort_span = after / 8;
        self.cohorts.retain(|cohort| cohort.count > 0);
        let cohort = self
            .cohorts
            .pop_front_if(|cohort| cohort.last + after < now)?;
        self.overdue += cohort.count;
        Some(cohort)
    }

    #[cold]
    fn open_cohort(&mut self, now: Timestamp) {
        self.cohorts.push_back(Cohort {
            first: now,
            last: now,
            count: 0,
            by_priority: [0; PRIORITIES],
            by_route: [0; ROUTES],
        });
    }
}
