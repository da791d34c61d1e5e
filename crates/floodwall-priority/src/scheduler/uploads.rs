//! Requests that give up their slots while they wait for their callers' bodies.

use std::time::Duration;

use floodwall_concurrency::__private::slots::{WaiterId, Waiters};
use floodwall_core::__private::Upload;
use floodwall_core::{Outcome, Timestamp};

use super::Scheduler;
use crate::Limit;
use crate::record::{Offset, RANKS, SlotRecord};

/// The queue of those who want their slots back. Each rank has one of the others.
pub(super) const RETURNING: u64 = RANKS as u64;
/// A request with a short body that takes this long, and several latencies, may have waited for it.
const SLOW: Duration = Duration::from_millis(100);
/// Only an arrival notices that hung requests are overdue, so a wait among those has to end by itself.
const LONGEST_RETURN: Duration = Duration::from_secs(30);
const WATCHES_FOR: Duration = Duration::from_secs(60);

impl Scheduler {
    /// Whether to watch a body, which takes allocations. A short one nearly always comes with the
    /// head, and a few that do not can do no harm while most of the limit is free.
    #[inline]
    pub(crate) fn watches(&self, upload: Upload) -> bool {
        match upload {
            Upload::None => false,
            // A fixed limit is a promise of how many handlers run.
            _ if self.config.limit != Limit::Adaptive => false,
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

    /// Gives a request its slot back, or else a place before all of its rank that have not begun, and the time
    /// after which it goes on regardless. It is never refused.
    pub(crate) fn resume(
        &mut self,
        record: SlotRecord,
        now: Timestamp,
        waiters: &mut Waiters,
    ) -> Result<SlotRecord, (WaiterId, Timestamp)> {
        self.advance(now, waiters);
        self.returning.came_back(&record, self.now);
        if self.has_room_to_resume(&record) {
            self.returning.served();
            return Ok(self.restart(record, now));
        }
        let id = waiters.add(RETURNING);
        self.returning.push(id, record);
        self.routes.contend(self.now);
        Err((id, self.now + LONGEST_RETURN))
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

    /// Gives slots back, but for those that an earlier rank in the queue can use.
    pub(super) fn serve_returning(&mut self, waiters: &mut Waiters) {
        let mut passed = None;
        while let Some((id, record)) = self.returning.next_after(passed) {
            let is_outranked = self.next_rank().is_some_and(|rank| rank < record.rank);
            if is_outranked || !self.has_room_to_resume(&record) {
                passed = Some(record.rank);
                continue;
            }
            self.returning.remove(id);
            self.returning.served();
            waiters.decide(id, Ok(self.restart(record, self.now).into()));
        }
    }

    /// A limit of 0 refuses new requests, and lets those that have begun end.
    fn has_room_to_resume(&self, record: &SlotRecord) -> bool {
        !self.routes.is_held(record.route) || self.limit == 0 || self.has_room_for(record.rank)
    }
}
