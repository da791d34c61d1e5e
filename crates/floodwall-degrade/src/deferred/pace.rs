//! How fast one tier's writes run. It starts with one at a time and adds one for each that is
//! answered. At any refusal or failure it goes back to one and pauses, so that it causes no overload.

use std::time::Duration;

use floodwall_core::Timestamp;

/// A write that has run this long may have hung, and no longer keeps the next from starting.
pub(super) const SLOW: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// Failures can be the fault of a few writes, which each back off, so the tier pauses only briefly.
const PAUSE_PER_FAILURE: Duration = Duration::from_millis(1);
const MAX_FAILURES: u32 = 20;

/// What a turn showed about the service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Health {
    /// It answered the write.
    Good,
    /// It failed, or refused this write.
    Poor,
    /// It has no room for any.
    Full,
    /// It was not asked.
    Unknown,
}

#[derive(Debug, Default)]
pub(super) struct Pace {
    /// How many may run beside the first.
    extra: usize,
    /// When each running write started, and its caller, oldest first.
    running: Vec<(Timestamp, u64)>,
    paused_until: Timestamp,
    pause: Duration,
    failures: u32,
}

impl Pace {
    pub(super) fn running(&self) -> usize {
        self.running.len()
    }

    /// When the next write may start.
    pub(super) fn ready_at(&self) -> Timestamp {
        let blocking = self.running.iter().rev().nth(self.extra);
        (blocking.map_or(Timestamp::EPOCH, |&(started, _)| started + SLOW)).max(self.paused_until)
    }

    /// When all that are running count as slow.
    pub(super) fn stuck_at(&self) -> Timestamp {
        (self.running.last()).map_or(Timestamp::EPOCH, |&(started, _)| started + SLOW)
    }

    /// How many of the caller's running writes are slow.
    pub(super) fn slow_writes(&self, caller: u64, now: Timestamp) -> usize {
        let is_slow =
            |&&(started, whose): &&(Timestamp, u64)| whose == caller && started + SLOW <= now;
        self.running.iter().filter(is_slow).count()
    }

    pub(super) fn start(&mut self, now: Timestamp, caller: u64) {
        self.running.push((now, caller));
    }

    pub(super) fn end(
        &mut self,
        started: (Timestamp, u64),
        health: Health,
        most: usize,
        now: Timestamp,
    ) {
        if let Some(at) = self.running.iter().position(|&other| other == started) {
            self.running.remove(at);
        }
        match health {
            Health::Good => {
                self.extra = (self.extra + 1).min(most - 1);
                self.resume();
            }
            Health::Poor => {
                (self.extra, self.failures) = (0, (self.failures + 1).min(MAX_FAILURES));
                self.paused_until =
                    (now + PAUSE_PER_FAILURE * self.failures).max(self.paused_until);
            }
            Health::Full if now >= self.paused_until => {
                self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
                (self.extra, self.paused_until) = (0, now + self.pause);
            }
            Health::Full => self.extra = 0,
            Health::Unknown => {}
        }
    }

    /// Ends any pause.
    pub(super) fn resume(&mut self) {
        (self.paused_until, self.pause, self.failures) = (Timestamp::EPOCH, Duration::ZERO, 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pauses(health: Health, turns: usize) -> Vec<u128> {
        let (mut pace, mut now) = (Pace::default(), Timestamp::from_nanos(1));
        let turn = |_| {
            pace.start(now, 0);
            pace.end((now, 0), health, 8, now);
            let pause = pace.ready_at().since(now);
            now += pause;
            pause.as_millis()
        };
        (0..turns).map(turn).collect()
    }

    #[test]
    fn a_full_service_gets_ever_longer_pauses_and_a_failing_one_short_ones() {
        let doubling = [50, 100, 200, 400, 800, 1600, 2000, 2000];
        assert_eq!(pauses(Health::Full, 8), doubling);
        assert_eq!(pauses(Health::Poor, 40).iter().sum::<u128>(), 610);
    }
}
