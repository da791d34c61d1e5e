//! What a breaker tells about itself.

use std::fmt;
use std::time::Duration;

use floodwall_core::{Mode, Name};

/// Whether a circuit lets calls through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    /// Calls pass.
    Closed,
    /// Calls are refused.
    Open,
    /// A few probes pass, to see whether the service is back.
    HalfOpen,
}

impl State {
    /// `closed`, `open` or `half-open`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Closed => "closed",
            Self::Open => "open",
            Self::HalfOpen => "half-open",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A state that an operator can hold a circuit in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Force {
    /// Every call is refused.
    Open,
    /// Every call passes, and none is judged.
    Closed,
}

impl From<Force> for State {
    fn from(force: Force) -> Self {
        match force {
            Force::Open => Self::Open,
            Force::Closed => Self::Closed,
        }
    }
}

/// An operator's hold on a circuit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ManualOverride {
    /// The state it is held in.
    pub force: Force,
    /// How much longer, unless it is until cleared.
    pub expires_in: Option<Duration>,
}

/// Why a circuit changed its state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cause {
    /// Too great a share of the window's calls failed.
    FailureRate,
    /// Too many calls in a row failed.
    ConsecutiveFailures,
    /// Too great a share of the window's calls, or of the probes, was slow.
    SlowCalls,
    /// It had been open for long enough.
    OpenTimeEnded,
    /// A probe failed.
    ProbeFailed,
    /// Every probe succeeded.
    ProbesSucceeded,
    /// An operator forced it.
    Forced,
    /// An override expired or was cleared.
    OverrideEnded,
    /// An operator reset it.
    Reset,
}

impl Cause {
    /// A short name that does not change, such as `failure-rate`, for logs and labels.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::FailureRate => "failure-rate",
            Self::ConsecutiveFailures => "consecutive-failures",
            Self::SlowCalls => "slow-calls",
            Self::OpenTimeEnded => "open-time-ended",
            Self::ProbeFailed => "probe-failed",
            Self::ProbesSucceeded => "probes-succeeded",
            Self::Forced => "forced",
            Self::OverrideEnded => "override-ended",
            Self::Reset => "reset",
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A snapshot of a whole [`Breaker`](super::Breaker). Totals run from when it was built.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BreakerStats {
    /// Its name.
    pub name: Option<Name>,
    /// Its mode.
    pub mode: Mode,
    /// The override on all of its circuits.
    pub forced: Option<ManualOverride>,
    /// Calls let through, probes included.
    pub admitted: u64,
    /// Calls refused.
    pub refused: u64,
    /// Calls let through only because the breaker observes. They are not among the admitted.
    pub would_have_refused: u64,
    /// Calls that failed or hung.
    pub failed: u64,
    /// Calls that were slow.
    pub slow: u64,
    /// How often a circuit has opened.
    pub opened: u64,
    /// Circuits that are closed now.
    pub closed: usize,
    /// Circuits that are open now.
    pub open: usize,
    /// Circuits that are half-open now.
    pub half_open: usize,
    /// Circuits forgotten to make room.
    pub evicted: u64,
    /// Calls that passed with no circuit, since the table was full of open ones.
    pub unguarded: u64,
}

/// A snapshot of one [`Circuit`](crate::Circuit).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CircuitStats {
    /// Its state.
    pub state: State,
    /// The override that holds it in that state.
    pub forced: Option<ManualOverride>,
    /// How much longer it stays open, if that is known.
    pub retry_after: Option<Duration>,
    /// Whether it has closed but does not let all calls through yet.
    pub ramping: bool,
    /// Probes that hold a place and have no verdict yet.
    pub probes_in_flight: u32,
    /// Probes that have succeeded.
    pub probes_passed: u32,
    /// Calls in the window.
    pub calls: u64,
    /// Those of them that failed.
    pub failed: u64,
    /// Those of them that were slow.
    pub slow: u64,
    /// Failures since the last success.
    pub consecutive_failures: u32,
}
