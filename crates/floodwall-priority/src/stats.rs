use std::time::Duration;

use floodwall_core::{Name, Rank};

/// A snapshot of an [`Admission`](crate::Admission).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AdmissionStats {
    /// Its name.
    pub name: Option<Name>,
    /// The limit in force, after pressure.
    pub limit: usize,
    /// Whether the limit finds its own value.
    pub adaptive: bool,
    /// Requests that have been admitted and have not ended.
    pub in_flight: usize,
    /// Those of `in_flight` that have taken so long that they no longer count against the limit.
    pub overdue: usize,
    /// Requests that wait now.
    pub queued: usize,
    /// Requests that were given a slot.
    pub admitted: u64,
    /// Requests that had to wait, however that ended.
    pub delayed: u64,
    /// Requests that were refused.
    pub refused: u64,
    /// The mean time from admission to the head of a good answer, of late.
    pub latency: Option<Duration>,
    /// That time when nothing queues inside the service, as the adaptive limit has found it.
    pub baseline: Option<Duration>,
    /// See [`Admission::is_strained`](crate::Admission::is_strained).
    pub strained: bool,
    /// Whether handlers are seen to compute without awaiting, so that requests yield before starting.
    pub yielding: bool,
    /// The share of the limit that pressure leaves, from 0.1 to 1.
    pub pressure_share: f64,
    /// Each signal of pressure.
    pub pressures: Vec<PressureStats>,
    /// Each rank that has been seen, first rank first.
    pub ranks: Vec<RankStats>,
}

/// What an [`Admission`](crate::Admission) does with one rank.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RankStats {
    /// The rank.
    pub rank: Rank,
    /// Requests that have been admitted and have not ended.
    pub in_flight: usize,
    /// Requests that wait now.
    pub queued: usize,
    /// Requests that were given a slot.
    pub admitted: u64,
    /// Requests that were refused.
    pub refused: u64,
}

/// One signal of [`Pressure`](floodwall_concurrency::Pressure).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PressureStats {
    /// The resource's name.
    pub name: Name,
    /// The share of it in use, from 0 to 1.
    pub used: f64,
    /// The share above which the limit is lowered.
    pub threshold: f64,
}
