//! Foresees that a queue's waiters will not be served in time, long before their time is up.

use std::time::Duration;

use floodwall_core::Timestamp;

use super::Pace;

/// Fewer slots than this say too little about who gets them, and how fast.
const ENOUGH_SLOTS: u64 = 8;

/// How a queue is doing at one moment.
#[derive(Clone, Copy, Debug)]
pub(super) struct Snapshot {
    pub(super) at: Timestamp,
    /// Those who wait in this queue.
    pub(super) own: Tally,
    /// Those who wait in this queue or an earlier one, and the slots that went to any queue.
    pub(super) all: Tally,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Tally {
    pub(super) waiting: usize,
    pub(super) served: u64,
}

#[derive(Debug, Default)]
pub(super) struct Trend {
    last: Option<Snapshot>,
    was_hopeless: bool,
}

impl Trend {
    /// Whether the queue has looked hopeless at two glances running. One is not enough: a burst or a
    /// short stall looks the same, and is draining by the next.
    pub(super) fn is_hopeless(&mut self, now: Snapshot, pace: Pace) -> bool {
        let before = *self.last.get_or_insert(now);
        let elapsed = now.at.since(before.at);
        if elapsed < pace.glance || now.all.served - before.all.served < ENOUGH_SLOTS {
            return false;
        }
        let is_hopeless = now.all.waiting > before.all.waiting
            && now.all.outlasts(pace.max_wait / 2, before.all, elapsed)
            && now.own.outlasts(pace.max_wait, before.own, elapsed);
        self.last = Some(now);
        std::mem::replace(&mut self.was_hopeless, is_hopeless) && is_hopeless
    }
}

impl Tally {
    /// Whether serving those who wait would take more than `time`, at the rate since `before`.
    fn outlasts(self, time: Duration, before: Self, elapsed: Duration) -> bool {
        let served = (self.served - before.served) as f64;
        self.waiting as f64 * elapsed.as_secs_f64() > served * time.as_secs_f64()
    }
}
