use std::time::{Duration, SystemTime};

use floodwall_core::{Mode, Rank};
use floodwall_priority::{
    Admission, AdmissionStats, Overload, PressureStats, RankStats, RouteStats,
};
use indexmap::IndexMap;

use super::{Detail, Manual};
use crate::rules::insert_apart;
use crate::{Admin, wire};

snapshot! {
    /// The bound on all work in flight.
    AdmissionStatus {
        /// Its name.
        name: String,
        /// The mode in force.
        #[serde(default, with = "wire")]
        mode: Mode,
        /// Whether the mode is set by hand.
        manual: Option<Manual>,
        /// The limit in force, after pressure. While observing, about what it would be.
        limit: u64,
        /// Whether the limit finds its own value.
        adaptive: bool,
        /// Requests that have been admitted and have not ended.
        in_flight: u64,
        /// Requests that wait for their callers' bodies, and hold no slot meanwhile.
        #[serde(default)]
        uploading: u64,
        /// Requests that wait now.
        queued: u64,
        /// Requests that were given a slot.
        admitted: u64,
        /// Requests that had to wait, however that ended.
        delayed: u64,
        /// Requests that were refused.
        refused: u64,
        /// Requests that were admitted while observing, and would have been refused.
        #[serde(default)]
        would_have_refused: u64,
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
        /// Each route that has been seen, up to 128.
        #[serde(default)]
        routes: Vec<RouteStatus>,
        /// The last 16 overloads since it began to observe, oldest first.
        #[serde(default)]
        overloads: Vec<OverloadStatus>,
    }

    /// What admission knows of one route.
    RouteStatus {
        /// axum's pattern, the gRPC method or the start of the path, which can be a caller's text.
        /// It is `*` for work with no route, and for the routes that are too many to tell apart.
        route: String,
        /// Whether it counts against the limit. If not, its requests never wait and are never shed.
        held: bool,
        /// What it shows of the bottleneck: `none`, `delayed`, `surging`, `not-delayed` or `long-poll`.
        evidence: String,
        /// Its mean latency of late.
        #[serde(with = "wire", rename = "latency_seconds")]
        latency: Option<Duration>,
        /// Its mean latency with no queue.
        #[serde(with = "wire", rename = "baseline_seconds")]
        baseline: Option<Duration>,
        /// Requests that have been admitted and have not ended.
        in_flight: u64,
        /// Requests that were admitted.
        admitted: u64,
        /// Requests that were refused.
        refused: u64,
        /// Requests that were admitted while observing, and would have been refused.
        would_have_refused: u64,
    }

    /// A time at which observing admission would have acted.
    OverloadStatus {
        /// When it was first seen.
        #[serde(with = "wire")]
        began: SystemTime,
        /// When it was last seen.
        #[serde(with = "wire")]
        last_seen: SystemTime,
        /// How sure admission is that it would have shed requests: `low`, `medium` or `high`.
        confidence: String,
        /// The requests that would have been refused in it.
        would_have_refused: u64,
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
        /// Requests that were admitted while observing, and would have been refused.
        #[serde(default)]
        would_have_refused: u64,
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

impl Admin {
    /// Every admission, by the name that status and controls have for it.
    pub(crate) fn admissions(&self) -> IndexMap<String, Admission> {
        let mut all = IndexMap::new();
        if let Some(guard) = &self.0.guard {
            all.extend(
                guard
                    .admission()
                    .map(|admission| ("policy".to_owned(), admission)),
            );
            let pool = |name: &String| Some((name.clone(), guard.pool(name)?));
            all.extend(guard.policy().pool.keys().filter_map(pool));
        }
        let registered = self.0.registry.lock().admissions.clone();
        for (name, admission) in registered {
            insert_apart(&mut all, &name, admission);
        }
        all
    }
}

pub(super) fn all(admin: &Admin, detail: Detail) -> Vec<AdmissionStatus> {
    let all = admin.admissions().into_iter();
    all.map(|(name, admission)| one(name, &admission.stats(), detail))
        .collect()
}

fn route(stats: &RouteStats) -> RouteStatus {
    RouteStatus {
        route: stats.route.clone(),
        held: stats.held,
        evidence: stats.evidence.as_str().into(),
        latency: stats.latency,
        baseline: stats.baseline,
        in_flight: stats.in_flight as u64,
        admitted: stats.admitted,
        refused: stats.refused,
        would_have_refused: stats.would_have_refused,
    }
}

fn one(name: String, stats: &AdmissionStats, detail: Detail) -> AdmissionStatus {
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
        would_have_refused: stats.would_have_refused,
    };
    let overload = |overload: &Overload| OverloadStatus {
        began: overload.began,
        last_seen: overload.last_seen,
        confidence: overload.confidence.as_str().into(),
        would_have_refused: overload.would_have_refused,
    };
    // A name that callers can invent must not become a series.
    let routes = (stats.routes.iter()).filter(|route| detail > Detail::Counts || route.established);
    AdmissionStatus {
        name,
        mode: stats.mode,
        manual: (stats.manual_mode).map(|_| Manual::new(stats.manual_mode_expires_in)),
        uploading: stats.uploading as u64,
        would_have_refused: stats.would_have_refused,
        routes: routes.map(route).collect(),
        overloads: stats.overloads.iter().map(overload).collect(),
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
