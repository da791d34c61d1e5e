//! Requests that give up their slots while they wait for their callers' bodies.

use std::time::Duration;

use floodwall_concurrency::__private::slots::{WaiterId, Waiters};
use floodwall_core::__private::Upload;
use floodwall_core::{Outcome, Timestamp};

use super::Scheduler;
use super::limiter::Limiter;
use crate::record::{Offset, RANKS, SlotRecord};

/// The queue of those who want their slots back. Each rank has one of the others.
pub(super) const RETURNING: u64 = RANKS as u64;
/// A request with a short body that takes this long, and several latencies, may have waited for it.
const SLOW: Duration = Duration::from_millis(100);
const WATCHES_FOR: Duration = Duration::from_secs(60);

impl Scheduler {
    /// Whether to watch a body, which takes allocations. A short one nearly always comes with the
    /// head, and a few that do not can do no harm while most of the limit is free.
    #[inline]
    pub(crate) fn watches(&self, upload: Upload) -> bool {
        match upload {
            Upload::None => false,
            Upload::Short => self.occupied() >= self.limit / 4 || self.now < self.watches_until,
            Upload::Long => true,
        }
    }

    /// The most requests that may wait for their callers with no slot.
    pub(crate) fn most_uploads(&self) -> usize {
        self.config.bounds().1
    }

    pub(super) fn check_unwatched(&mut self, latency: Duration) {
        if latency > SLOW && self.latency.mean().is_none_or(|mean| latency / 4 > mean) {
            self.watches_until = self.now + WATCHES_FOR;
        }
    }

    /// Gives back the slot of a request that waits for its caller.
    pub(crate) fn suspend(&mut self, record: &SlotRecord, now: Timestamp, waiters: &mut Waiters) {
        self.watches_until = now + WATCHES_FOR;
        let record = SlotRecord {
            unwatched: false,
            ..*record
        };
        self.finish(&record, (Outcome::Ignored, false), now, waiters);
    }

    /// Gives a request its slot back, or else a place before all that have not begun, and the time
    /// after which it goes on regardless. It is never refused.
    pub(crate) fn resume(
        &mut self,
        record: SlotRecord,
        now: Timestamp,
        waiters: &mut Waiters,
    ) -> Result<SlotRecord, (WaiterId, Timestamp)> {
        self.advance(now, waiters);
        if self.has_room_to_resume(&record) {
            return Ok(self.restart(record, now));
        }
        let id = waiters.add(RETURNING);
        self.returning.push_back((id, record));
        Err(match self.limiter {
            Limiter::Fixed(_) => (id, Timestamp::MAX),
            _ => (id, self.now + self.config.max_wait),
        })
    }

    /// Puts a request in flight again, whether there is room or not. Its latency starts anew.
    pub(crate) fn restart(&mut self, record: SlotRecord, now: Timestamp) -> SlotRecord {
        self.pass_time(now);
        self.idle_since = None;
        self.usage.resume(record.flow, self.now);
        self.occupy(SlotRecord {
            called: Offset::ZERO,
            first_polled: Offset::ZERO,
            ..record
        })
    }

    pub(super) fn serve_returning(&mut self, waiters: &mut Waiters) {
        while let Some(&(id, record)) = self.returning.front()
            && self.has_room_to_resume(&record)
        {
            self.returning.pop_front();
            waiters.decide(id, Ok(self.restart(record, self.now).into()));
        }
    }

    /// A limit of 0 refuses new requests, and lets those that have begun end.
    fn has_room_to_resume(&self, record: &SlotRecord) -> bool {
        !self.routes.is_held(record.route) || self.limit == 0 || self.has_room_for(record.rank)
    }
}
