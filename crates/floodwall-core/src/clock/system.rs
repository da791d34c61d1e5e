use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use super::Timestamp;

const UTC_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// A fast monotonic counter, anchored to UTC when the process first asks for it.
#[derive(Debug)]
pub(super) struct SystemClock {
    counter: quanta::Clock,
    origin: u64,
    started: Timestamp,
    /// What to add to a reading to get UTC. It wraps, so it can stand for a negative amount.
    utc_offset: AtomicU64,
    next_utc_check: AtomicU64,
}

impl SystemClock {
    pub(super) fn shared() -> &'static Self {
        static CLOCK: OnceLock<SystemClock> = OnceLock::new();
        CLOCK.get_or_init(|| {
            let counter = quanta::Clock::new();
            Self {
                origin: counter.raw(),
                started: SystemTime::now().into(),
                counter,
                utc_offset: AtomicU64::new(0),
                next_utc_check: AtomicU64::new(0),
            }
        })
    }

    #[inline]
    pub(super) fn now(&self) -> Timestamp {
        let elapsed = self.counter.delta_as_nanos(self.origin, self.counter.raw());
        Timestamp::from_nanos(self.started.as_nanos().saturating_add(elapsed))
    }

    #[inline]
    pub(super) fn utc(&self, now: Timestamp) -> Timestamp {
        if now.as_nanos() >= self.next_utc_check.load(Relaxed) {
            self.check_utc();
        }
        Timestamp::from_nanos(now.as_nanos().wrapping_add(self.utc_offset.load(Relaxed)))
    }

    #[cold]
    fn check_utc(&self) {
        let now = self.now();
        let utc = Timestamp::from(SystemTime::now());
        let offset = utc.as_nanos().wrapping_sub(now.as_nanos());
        self.utc_offset.store(offset, Relaxed);
        let next = now + UTC_CHECK_INTERVAL;
        self.next_utc_check.store(next.as_nanos(), Relaxed);
    }
}
