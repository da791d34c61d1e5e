//! Notices handlers that compute without awaiting.
//!
//! Such handlers never have more requests in flight than the runtime has threads. The backlog sits
//! in the run queue, where no layer sees it. If each admitted request yields once before it starts,
//! the runtime brings the whole backlog to the gate, and ranks and limits apply to it.

use std::cell::Cell;
use std::time::Duration;

use floodwall_core::Timestamp;

use crate::record::SlotRecord;

/// Requests yield from when they keep their thread this many microseconds on average, and stop
/// when that has fallen to a quarter. A yield costs a few.
const SLOW: u32 = 100;
/// A longer time counts as this, so that one preempted thread does not start the yielding.
const LONGEST: u32 = 25 * SLOW;

#[derive(Debug, Default)]
pub(crate) struct Blocking {
    /// Thirty-two times the moving average, in microseconds.
    sum: u32,
    yielding: bool,
}

impl Blocking {
    pub(crate) fn record(&mut self, kept_thread: Duration) {
        let micros = kept_thread.as_micros().min(LONGEST.into()) as u32;
        self.sum = self.sum - self.sum / 32 + micros;
        let threshold = if self.yielding { SLOW / 4 } else { SLOW };
        self.yielding = self.sum / 32 > threshold;
    }

    pub(crate) fn should_yield(&self) -> bool {
        self.yielding
    }
}

thread_local! {
    /// When this thread last left a request after its first poll, and when it last ended one.
    static LAST_POLLED: Cell<Timestamp> = const { Cell::new(Timestamp::MAX) };
    static LAST_ENDED: Cell<[Timestamp; 2]> = const { Cell::new([Timestamp::EPOCH; 2]) };
}

/// Notes that this thread has polled `record`'s request for the first time.
pub(crate) fn first_polled(record: &SlotRecord) {
    LAST_POLLED.set(record.called_at());
}

/// How long a request that is answered at `now` is known to have kept its thread.
///
/// That is at least its first poll. A handler that reads its body before it computes has a quick
/// first poll, but hyper polls it again without leaving the task. It shows as a thread that serves
/// one request after another, with no overlap and hardly a gap.
pub(crate) fn kept_thread(record: &SlotRecord, now: Timestamp) -> Duration {
    let called = record.called_at();
    let whole = now.since(called);
    let Some(first_polled) = record.first_polled.get() else {
        return whole;
    };
    let alone = record.served && LAST_POLLED.get() == called;
    let [previous_start, previous_end] = LAST_ENDED.replace([called, now]);
    let follows = previous_start < previous_end && previous_end < called;
    match alone && follows && called.since(previous_end) < whole / 2 {
        true => whole,
        false => (record.granted + first_polled).since(called),
    }
}
