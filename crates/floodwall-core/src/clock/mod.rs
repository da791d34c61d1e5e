//! The one source of time. Algorithms are handed a [`Timestamp`] and never read a clock themselves.

mod manual;
mod parse;
mod sleep;
mod span;
mod system;
mod timestamp;

use std::time::SystemTime;

pub use self::manual::ManualClock;
pub use self::parse::parse_duration;
pub use self::sleep::Sleep;
pub(crate) use self::span::MaybeSpan;
use self::system::SystemClock;
pub use self::timestamp::Timestamp;

/// Tells the time and waits for it. Clones share the same time.
///
/// Readings can step back, by a little between cores or by any amount on a [`ManualClock`], so
/// arithmetic on them saturates.
#[derive(Clone, Debug)]
pub struct Clock(Source);

#[derive(Clone, Debug)]
enum Source {
    System(&'static SystemClock),
    Tokio {
        origin: tokio::time::Instant,
        started: Timestamp,
    },
    Manual(ManualClock),
}

impl Clock {
    /// The processor's time-stamp counter where that is reliable, else the system's monotonic
    /// clock. This is the default.
    ///
    /// The first call in a process calibrates the counter, which takes at most 200 ms.
    pub fn system() -> Self {
        Self(Source::System(SystemClock::shared()))
    }

    /// tokio's clock, which follows `tokio::time::pause` and `advance`.
    pub fn tokio() -> Self {
        Self(Source::Tokio {
            origin: tokio::time::Instant::now(),
            started: SystemTime::now().into(),
        })
    }

    /// The present. Setting the machine's date does not move it.
    #[inline]
    pub fn now(&self) -> Timestamp {
        match &self.0 {
            Source::System(clock) => clock.now(),
            Source::Tokio { origin, started } => *started + origin.elapsed(),
            Source::Manual(clock) => clock.now(),
        }
    }

    /// The UTC time of `now`, a recent reading of this clock.
    ///
    /// The system clock drifts from UTC, so windows that follow the calendar use this.
    #[inline]
    pub fn utc(&self, now: Timestamp) -> Timestamp {
        match &self.0 {
            Source::System(clock) => clock.utc(now),
            Source::Tokio { .. } | Source::Manual(_) => now,
        }
    }
}

impl Default for Clock {
    fn default() -> Self {
        Self::system()
    }
}

impl From<ManualClock> for Clock {
    fn from(clock: ManualClock) -> Self {
        Self(Source::Manual(clock))
    }
}

impl From<&ManualClock> for Clock {
    fn from(clock: &ManualClock) -> Self {
        clock.clone().into()
    }
}
