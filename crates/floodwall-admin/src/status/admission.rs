use std::time::Duration;

use floodwall_core::Rank;
use floodwall_guard::GuardStats;
use floodwall_priority::{AdmissionStats, PressureStats, RankStats};
use indexmap::IndexMap;

use crate::rules::insert_apart;
use crate::{Admin, wire};

snapshot! {
    /// The bound on all work in flight.
    AdmissionStatus {
        /// Its name.
        name: String,
        /// The limit in force, after pressure.
        limit: u64,
        /// Whether the limit finds its own value.
        adaptive: bool,
        /// Requests that have been admitted and have not ended.
        in_flight: u64,
        /// Requests that wait now.
        queued: u64,
        /// Requests that were given a slot.
        admitted: u64,
        /// Requests that had to wait, however that ended.
        delayed: u64,
        /// Requests that were refused.
        refused: u64,
        /// The mean time from admission to the head of a good answer, of late.
        #[serde(with = "wire", rename = "latency_seconds")]
        latency: Option<Duration>,
        /// That time when nothing queues inside the service.
        #[serde(with = "wire", rename = "baseline_seconds")]
        baseline: Option<Duration>,
        /// Whether it is short of slots.
        strained: bool,
        /// Each signal of pressure.
        pressures: Vec<PressureStatus>,
        /// Each rank that has been seen, first rank first.
        ranks: Vec<RankStatus>,
    }

    /// What admission does with one rank.
    RankStatus {
        /// The rank, as `level.priority`.
        #[serde(with = "wire")]
        rank: Rank,
        /// Requests that have been admitted and have not ended.
        in_flight: u64,
        /// Requests that wait now.
        queued: u64,
        /// Requests that were given a slot.
        admitted: u64,
        /// Requests that were refused.
        refused: u64,
    }

    /// A resource whose shortage lowers the admission limit.
    PressureStatus {
        /// Its name.
        name: String,
        /// The share of it in use, from 0 to 1.
        used: f64,
        /// The share above which the limit is lowered.
        threshold: f64,
    }
}

pub(super) fn all(admin: &Admin, guard: Option<&GuardStats>) -> Vec<AdmissionStatus> {
    let of_guard = guard.and_then(|guard| guard.admission.clone());
    let mut all = IndexMap::from_iter(of_guard.map(|stats| ("policy".to_owned(), stats)));
    let registered = admin.0.registry.lock().admissions.clone();
    for (name, admission) in registered {
        insert_apart(&mut all, &name, admission.stats());
    }
    all.into_iter()
        .map(|(name, stats)| one(name, &stats))
        .collect()
}

fn one(name: String, stats: &AdmissionStats) -> AdmissionStatus {
    let pressure = |stats: &PressureStats| PressureStatus {
        name: stats.name.to_string(),
        used: stats.used,
        threshold: stats.threshold,
    };
    let rank = |stats: &RankStats| RankStatus {
        rank: stats.rank,
        in_flight: stats.in_flight as u64,
        queued: stats.queued as u64,
        admitted: stats.admitted,
        refused: stats.refused,
    };
    AdmissionStatus {
        name,
        limit: stats.limit as u64,
        adaptive: stats.adaptive,
        in_flight: stats.in_flight as u64,
        queued: stats.queued as u64,
        admitted: stats.admitted,
        delayed: stats.delayed,
        refused: stats.refused,
        latency: stats.latency,
        baseline: stats.baseline,
        strained: stats.strained,
        pressures: stats.pressures.iter().map(pressure).collect(),
        ranks: stats.ranks.iter().map(rank).collect(),
    }
}
