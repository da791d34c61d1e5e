//! Gathers a route's latencies by when the requests started. Times are in seconds.
//!
//! Taken by when they end, latencies look long whenever fewer requests are admitted than before, and
//! short whenever more are. That is just when they are needed.

use std::mem;

use floodwall_core::Timestamp;

use super::moments::Moments;

/// The first cohort takes this many requests, unless they are this old on average.
const FIRST_COHORT: (f64, f64) = (16.0, 0.25);

#[derive(Debug, Default)]
pub(super) struct Cohorts {
    /// It takes in new requests.
    open: Cohort,
    /// It waits for its requests to end.
    closed: Cohort,
}

#[derive(Debug, Default)]
struct Cohort {
    /// In nanoseconds.
    since: u64,
    pending: u32,
    /// The sum of how long after `since` the pending requests started, in microseconds.
    offsets: u64,
    ended: Moments,
}

impl Cohorts {
    #[inline]
    pub(super) fn start(&mut self, now: Timestamp) {
        if let Some((cohort, offset)) = self.of(now) {
            cohort.pending += 1;
            cohort.offsets += offset;
        }
    }

    /// `time` is the request's latency, if it has one that counts.
    #[inline]
    pub(super) fn end(&mut self, started: Timestamp, time: Option<f64>) {
        if let Some((cohort, offset)) = self.of(started) {
            cohort.pending -= 1;
            cohort.offsets -= offset;
            time.into_iter()
                .for_each(|time| cohort.ended.add(time, 1.0));
        }
    }

    /// The latencies of the next cohort, once it has ended or has been closed for `patience`. Those
    /// still in flight then count with their age. With no `patience`, most must have ended.
    pub(super) fn read(&mut self, patience: Option<f64>, now: Timestamp) -> Option<Moments> {
        let now = now.as_nanos();
        let is_read = self.closed.pending == 0 && self.closed.ended.is_empty();
        if is_read && now >= self.open.since && (patience.is_some() || self.open.can_be_first(now))
        {
            let open = Cohort {
                since: now.saturating_add(1),
                ..Cohort::default()
            };
            self.closed = mem::replace(&mut self.open, open);
        }
        let (ended, pending) = (self.closed.ended, f64::from(self.closed.pending));
        if pending > 0.0 {
            let patience = patience.or((ended.count > pending).then(|| 3.0 * ended.mean()));
            let waited = now.saturating_sub(self.open.since) as f64 / 1e9;
            patience.filter(|patience| waited > *patience)?;
        }
        let times = self.closed.so_far(now);
        self.closed = Cohort {
            since: self.open.since,
            ..Cohort::default()
        };
        (!times.is_empty()).then_some(times)
    }

    /// The least that the mean latency of the oldest cohort can be.
    pub(super) fn least_latency(&self, now: Timestamp) -> f64 {
        self.closed.so_far(now.as_nanos()).mean()
    }

    #[inline]
    fn of(&mut self, started: Timestamp) -> Option<(&mut Cohort, u64)> {
        let started = started.as_nanos();
        let cohort = match started >= self.open.since {
            true => &mut self.open,
            false => &mut self.closed,
        };
        let offset = started.checked_sub(cohort.since)? / 1000;
        Some((cohort, offset))
    }
}

impl Cohort {
    /// Its latencies, with the age of those still in flight in place of theirs.
    fn so_far(&self, now: u64) -> Moments {
        let (mut times, pending) = (self.ended, f64::from(self.pending));
        if self.pending > 0 {
            let oldest = now.saturating_sub(self.since) as f64 / 1e9;
            times.add(oldest - self.offsets as f64 / 1e6 / pending, pending);
        }
        times
    }

    /// Whether it can give a first baseline. One early answer could be far quicker than most.
    fn can_be_first(&self, now: u64) -> bool {
        let times = self.so_far(now);
        self.pending == 0 || times.count >= FIRST_COHORT.0 || times.mean() > FIRST_COHORT.1
    }
}
