//! What [`Admin::status`] returns, and `GET api/status` as JSON.
//!
//! Counts run from when a rule was built. In JSON a time is RFC 3339 text, and a duration is a
//! number in a field whose name ends in `_seconds`.

/// Declares a part of the status, which can grow.
macro_rules! snapshot {
    ($($(#[$doc:meta])* $name:ident { $($(#[$meta:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        #[non_exhaustive]
        pub struct $name {$($(#[$meta])* pub $field: $type,)*}
    )*};
}

mod admission;
mod breaker;
mod degrade;
mod limit;
mod overrides;
mod policy;

use std::time::SystemTime;

use floodwall_guard::GuardStats;

pub use self::admission::{AdmissionStatus, PressureStatus, RankStatus};
pub use self::breaker::{BreakerStatus, CircuitStatus, ThrottleStatus};
pub use self::degrade::{
    CacheStatus, DegradeStatus, JournalStatus, LevelStatus, SetAside, TierStatus,
};
pub use self::limit::{KeyStatus, LimitStatus, QuotaStatus, RateStatus, SlotsStatus};
pub use self::overrides::{Manual, Override};
pub use self::policy::PolicyStatus;
use crate::{Admin, wire};

snapshot! {
    /// What every watched rule is set to, is doing and has done, on this node.
    Status {
        /// The version of this format, which is 1. Fields can be added within a version.
        version: u32,
        /// When it was taken.
        #[serde(with = "wire")]
        taken_at: SystemTime,
        /// The guard's policy, if there is a guard.
        policy: Option<PolicyStatus>,
        /// What has become of all requests.
        traffic: Traffic,
        /// Everything that is set by hand.
        overrides: Vec<Override>,
        /// The limits: the policy's in its order, and then the registered ones.
        limits: Vec<LimitStatus>,
        /// Admission: the policy's, which is named `policy`, and then the registered ones.
        admissions: Vec<AdmissionStatus>,
        /// The breakers, in the same order as limits.
        breakers: Vec<BreakerStatus>,
        /// The registered client-side throttles.
        throttles: Vec<ThrottleStatus>,
        /// The tiers, their switches, the cache and the journal.
        degrade: Option<DegradeStatus>,
        /// The store through which nodes share limits, if there is one.
        store: Option<StoreStatus>,
    }

    /// What has become of requests.
    ///
    /// With a guard these are the guard's. Without one, the registered layers are taken to stand
    /// in one stack, in a guard's order.
    #[derive(Copy, Default, Eq)]
    Traffic {
        /// Requests that the service answered, well or not. Exempt ones are not counted.
        admitted: u64,
        /// Requests that got a stored response or a fallback, or were deferred.
        degraded: u64,
        /// Requests that were refused and got no substitute.
        refused: u64,
    }

    /// The health of the shared store.
    StoreStatus {
        /// Whether all its servers are known to answer. Where one does not, `on_error` decides.
        healthy: bool,
        /// How many nodes share it, as far as this one knows.
        nodes: u32,
        /// Calls to it that have failed or timed out.
        errors: u64,
        /// The latest failure, which may be long over.
        last_error: Option<String>,
    }
}

/// How much of a status is wanted. Each has all that the one before has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Detail {
    /// Nothing that a caller has written.
    Counts,
    /// Keys and circuits too.
    Keys,
    /// The policy's settings too.
    Settings,
}

impl Admin {
    /// A snapshot of everything that is watched. It visits each rule and circuit.
    pub fn status(&self) -> Status {
        self.snapshot(Detail::Settings)
    }

    pub(crate) fn snapshot(&self, detail: Detail) -> Status {
        let rules = self.rules();
        let guard = self.0.guard.as_ref().map(|guard| (guard, guard.stats()));
        let stats = guard.as_ref().map(|(_, stats)| stats);
        let store = self.0.registry.lock().store.clone();
        let mut status = Status {
            version: 1,
            taken_at: SystemTime::now(),
            policy: (guard.as_ref()).map(|(guard, stats)| PolicyStatus::new(guard, stats, detail)),
            traffic: Traffic::default(),
            overrides: Vec::new(),
            limits: limit::all(self, &rules, stats, detail),
            admissions: admission::all(self, stats),
            breakers: breaker::all(self, &rules, detail),
            throttles: breaker::throttles(self),
            degrade: self
                .degrade()
                .map(|degrade| DegradeStatus::new(&degrade.stats())),
            store: store.map(|health| health()),
        };
        #[cfg(feature = "redis")]
        if let Some(store) = stats.and_then(|stats| stats.store.as_ref()) {
            status.store.get_or_insert_with(|| store.into());
        }
        status.traffic = stats.map_or_else(|| Traffic::of_layers(&status), Traffic::of_guard);
        status.overrides = overrides::all(&status);
        status
    }
}

impl StoreStatus {
    /// A store's health, for [`Admin::register_store`].
    pub fn new(healthy: bool, nodes: u32, errors: u64) -> Self {
        Self {
            healthy,
            nodes,
            errors,
            last_error: None,
        }
    }
}

#[cfg(feature = "redis")]
impl From<&floodwall_redis::RedisStats> for StoreStatus {
    fn from(stats: &floodwall_redis::RedisStats) -> Self {
        Self {
            healthy: stats.health == floodwall_redis::Health::Up,
            nodes: stats.nodes,
            errors: stats.errors + stats.timeouts,
            last_error: stats.last_error.clone(),
        }
    }
}

impl Traffic {
    fn of_guard(stats: &GuardStats) -> Self {
        let tiers = stats.degrade.tiers.iter().chain([&stats.degrade.no_tier]);
        Self {
            admitted: stats.admitted,
            degraded: tiers
                .map(|tier| tier.cached + tier.fallbacks + tier.deferred)
                .sum(),
            refused: stats.refused,
        }
    }

    fn of_layers(status: &Status) -> Self {
        let limits = status.limits.iter().map(|one| (one.admitted, one.refused));
        let breakers = status
            .breakers
            .iter()
            .map(|one| (one.admitted + one.would_have_refused, one.refused));
        let throttles = status
            .throttles
            .iter()
            .map(|one| (one.admitted + one.would_have_refused, one.refused));
        let admissions = status
            .admissions
            .iter()
            .map(|one| (one.admitted, one.refused));
        let add = |sum: (u64, u64), one: (u64, u64)| (sum.0 + one.0, sum.1 + one.1);
        let stages = [
            limits.reduce(add),
            throttles.reduce(add),
            breakers.reduce(add),
            admissions.reduce(add),
        ];

        let Some(degrade) = &status.degrade else {
            let stages = stages.iter().flatten();
            return Self {
                admitted: stages
                    .clone()
                    .next_back()
                    .map_or(0, |innermost| innermost.0),
                degraded: 0,
                refused: stages.map(|stage| stage.1).sum(),
            };
        };
        let sum = |count: fn(&TierStatus) -> u64| degrade.all_tiers().map(count).sum();
        let refused_further_in: u64 = sum(|tier| tier.refused);
        Self {
            admitted: sum(|tier| tier.live + tier.failed),
            degraded: sum(|tier| tier.cached + tier.fallbacks + tier.deferred),
            refused: stages[0].map_or(0, |limits| limits.1) + refused_further_in,
        }
    }
}
