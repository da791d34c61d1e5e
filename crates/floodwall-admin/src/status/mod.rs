//! What [`Admin::status`] returns, and `GET api/status` as JSON.
//!
//! Counts run from when a rule was built. In JSON a time is RFC 3339 text, and a duration is a
//! number in a field whose name ends in `_seconds`. Fields and words can be added within a version.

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
mod store;
mod traffic;

use std::time::SystemTime;

pub use self::admission::{
    AdmissionStatus, OverloadStatus, PressureStatus, RankStatus, RouteStatus,
};
pub use self::breaker::{BreakerStatus, CircuitStatus, ThrottleStatus};
pub use self::degrade::{
    CacheStatus, DegradeStatus, JournalStatus, LevelStatus, SetAside, TierStatus, WriteStatus,
};
pub use self::degrade::{WriteList, WriteState};
pub use self::limit::{KeyStatus, LimitStatus, QuotaStatus, RateStatus, SlotsStatus};
pub use self::overrides::{Manual, Override};
pub use self::policy::PolicyStatus;
pub use self::store::{ServerStatus, StoreStatus};
pub use self::traffic::Traffic;
use crate::{Admin, wire};

snapshot! {
    /// What every watched rule is set to, is doing and has done, on this node.
    Status {
        /// The version of this format, which is 1.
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
        /// Admission: the policy's, which is named `policy`, its pools, and then the registered ones.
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
        let mut status = Status {
            version: 1,
            taken_at: SystemTime::now(),
            policy: (guard.as_ref())
                .map(|(guard, stats)| PolicyStatus::new(guard, stats, &rules, detail)),
            traffic: Traffic::default(),
            overrides: Vec::new(),
            limits: limit::all(self, &rules, stats, detail),
            admissions: admission::all(self, detail),
            breakers: breaker::all(self, &rules, detail),
            throttles: breaker::throttles(self),
            degrade: self
                .degrade()
                .map(|degrade| DegradeStatus::new(&degrade.stats())),
            store: store::of(self),
        };
        status.traffic = stats.map_or_else(|| Traffic::of_layers(&status), Traffic::of_guard);
        overrides::list(self, &mut status);
        status
    }
}
