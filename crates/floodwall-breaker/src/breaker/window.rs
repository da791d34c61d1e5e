//! The sliding windows of a closed circuit. Any thread adds to them without a lock.

use std::sync::atomic::{AtomicI64, AtomicU8, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use floodwall_core::Timestamp;

use super::{BreakerConfig, Cause, Window};

const CELLS: u64 = 10;

/// How a call went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Sample {
    pub(super) failed: bool,
    pub(super) slow: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Totals {
    pub(super) calls: u64,
    pub(super) failed: u64,
    pub(super) slow: u64,
}

/// What a circuit has seen since it last closed.
pub(super) struct Tally {
    streak: AtomicU32,
    last_used: AtomicU64,
    recent: Recent,
}

enum Recent {
    Timed(Box<Timed>),
    Counted(Counted),
}

impl Tally {
    pub(super) fn new(window: Window, now: Timestamp) -> Self {
        Self {
            streak: AtomicU32::new(0),
            last_used: AtomicU64::new(now.as_nanos()),
            recent: match window {
                Window::Time(span) => Recent::Timed(Box::new(Timed::new(span))),
                Window::Calls(calls) => Recent::Counted(Counted::new(calls)),
            },
        }
    }

    /// The same counts in a window of another shape, as if all the calls had just ended.
    pub(super) fn reshaped(&self, window: Window, now: Timestamp) -> Self {
        let (tally, totals) = (Self::new(window, now), self.totals(now));
        tally.streak.store(self.streak(), Relaxed);
        match &tally.recent {
            Recent::Timed(timed) => timed.add(totals, now),
            Recent::Counted(counted) => counted.fill(totals),
        }
        tally
    }

    /// Counts a call, and says whether the circuit should now open.
    #[inline]
    pub(super) fn record(
        &self,
        sample: Sample,
        config: &BreakerConfig,
        now: Timestamp,
    ) -> Option<Cause> {
        self.last_used.store(now.as_nanos(), Relaxed);
        let any_bad = match &self.recent {
            Recent::Timed(timed) => timed.record(sample, now),
            Recent::Counted(counted) => counted.record(sample),
        };
        if sample.failed {
            let streak = self.streak.fetch_add(1, Relaxed).saturating_add(1);
            if (1..=streak).contains(&config.consecutive_failures) {
                return Some(Cause::ConsecutiveFailures);
            }
        } else if self.streak() > 0 {
            self.streak.store(0, Relaxed);
        }
        any_bad.then(|| self.rate_too_high(config, now))?
    }

    pub(super) fn totals(&self, now: Timestamp) -> Totals {
        match &self.recent {
            Recent::Timed(timed) => timed.totals(now),
            Recent::Counted(counted) => counted.totals(),
        }
    }

    #[inline]
    pub(super) fn streak(&self) -> u32 {
        self.streak.load(Relaxed)
    }

    pub(super) fn last_used(&self) -> Timestamp {
        Timestamp::from_nanos(self.last_used.load(Relaxed))
    }

    fn rate_too_high(&self, config: &BreakerConfig, now: Timestamp) -> Option<Cause> {
        let totals = self.totals(now);
        let share = |count| count as f64 / totals.calls as f64;
        if totals.calls < config.min_calls.into() {
            None
        } else if share(totals.failed) >= config.failure_rate {
            Some(Cause::FailureRate)
        } else {
            (config.is_too_slow(share(totals.slow))).then_some(Cause::SlowCalls)
        }
    }
}

/// A ring of cells, each of which covers one tick: a tenth of the window.
struct Timed {
    tick_nanos: u64,
    /// The first tick whose window holds no failed or slow call. From then on nothing is added up.
    clean_from: AtomicU64,
    calls: Cells,
    failed: Cells,
    slow: Cells,
}

impl Timed {
    fn new(span: Duration) -> Self {
        Self {
            tick_nanos: (Timestamp::EPOCH + span).as_nanos() / CELLS,
            clean_from: AtomicU64::new(0),
            calls: Cells::default(),
            failed: Cells::default(),
            slow: Cells::default(),
        }
    }

    /// Returns whether the window may hold a failed or slow call.
    #[inline]
    fn record(&self, sample: Sample, now: Timestamp) -> bool {
        let tick = now.as_nanos() / self.tick_nanos;
        self.calls.add(tick, 1);
        if sample != Sample::default() {
            self.add_bad(tick, sample.failed.into(), sample.slow.into());
        }
        tick < self.clean_from.load(Relaxed)
    }

    fn add(&self, totals: Totals, now: Timestamp) {
        let tick = now.as_nanos() / self.tick_nanos;
        self.calls.add(tick, totals.calls);
        self.add_bad(tick, totals.failed, totals.slow);
    }

    fn add_bad(&self, tick: u64, failed: u64, slow: u64) {
        self.failed.add(tick, failed);
        self.slow.add(tick, slow);
        self.clean_from.fetch_max(tick + CELLS, Relaxed);
    }

    fn totals(&self, now: Timestamp) -> Totals {
        let tick = now.as_nanos() / self.tick_nanos;
        // Calls are written first and read last, so that a race can only understate a rate.
        let (failed, slow) = (self.failed.sum(tick), self.slow.sum(tick));
        Totals {
            calls: self.calls.sum(tick),
            failed,
            slow,
        }
    }
}

/// Each cell holds the low bits of its tick above its count, so one swap both reuses and counts.
#[derive(Default)]
struct Cells([AtomicU64; CELLS as usize]);

impl Cells {
    const COUNT: u64 = u32::MAX as u64;

    #[inline]
    fn add(&self, tick: u64, amount: u64) {
        let tag = tick << 32;
        let add = |cell: u64| {
            let current = cell & !Self::COUNT == tag;
            let count = if current { cell & Self::COUNT } else { 0 };
            Some(tag | (count + amount).min(Self::COUNT))
        };
        let _ = self.0[(tick % CELLS) as usize].fetch_update(Relaxed, Relaxed, add);
    }

    fn sum(&self, tick: u64) -> u64 {
        let age = |cell: u64| (tick as u32).wrapping_sub((cell >> 32) as u32);
        let cells = self.0.iter().map(|cell| cell.load(Relaxed));
        let live = cells.filter(|&cell| u64::from(age(cell)) < CELLS);
        live.map(|cell| cell & Self::COUNT).sum()
    }
}

/// A ring of the last calls. The sums are signed, since racing threads can subtract before they add.
struct Counted {
    ring: Box<[AtomicU8]>,
    next: AtomicU64,
    failed: AtomicI64,
    slow: AtomicI64,
}

impl Counted {
    fn new(calls: u32) -> Self {
        Self {
            ring: (0..calls).map(|_| AtomicU8::new(0)).collect(),
            next: AtomicU64::new(0),
            failed: AtomicI64::new(0),
            slow: AtomicI64::new(0),
        }
    }

    /// Returns whether the window holds a failed or slow call.
    #[inline]
    fn record(&self, sample: Sample) -> bool {
        let place = self.next.fetch_add(1, Relaxed) % self.ring.len() as u64;
        let new = u8::from(sample.failed) | u8::from(sample.slow) << 1;
        let old = self.ring[place as usize].swap(new, Relaxed);
        if old != new {
            let change = |bit: u8| i64::from(new >> bit & 1) - i64::from(old >> bit & 1);
            self.failed.fetch_add(change(0), Relaxed);
            self.slow.fetch_add(change(1), Relaxed);
        }
        self.failed.load(Relaxed) > 0 || self.slow.load(Relaxed) > 0
    }

    /// Records as many of these calls as fit, with the failed and slow ones evenly spread.
    fn fill(&self, totals: Totals) {
        for call in 0..totals.calls.min(self.ring.len() as u64) {
            let among = |count| (call + 1) * count / totals.calls > call * count / totals.calls;
            self.record(Sample {
                failed: among(totals.failed),
                slow: among(totals.slow),
            });
        }
    }

    fn totals(&self) -> Totals {
        let read = |sum: &AtomicI64| sum.load(Relaxed).try_into().unwrap_or(0);
        let (failed, slow) = (read(&self.failed), read(&self.slow));
        Totals {
            calls: self.next.load(Relaxed).min(self.ring.len() as u64),
            failed,
            slow,
        }
    }
}
