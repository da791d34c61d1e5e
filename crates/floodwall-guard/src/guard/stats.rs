use std::time::SystemTime;

use floodwall_breaker::{Breaker, BreakerStats};
use floodwall_degrade::DegradeStats;
use floodwall_priority::AdmissionStats;

use super::Guard;
use crate::{LimitStats, PolicyError};

/// A snapshot of a [`Guard`]. A rule's counts go back to when its name first appeared.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GuardStats {
    /// When the policy in force was applied.
    pub loaded_at: SystemTime,
    /// Why the latest reload failed, if it did.
    pub last_error: Option<PolicyError>,
    /// How often the policy has been replaced.
    pub reloads: u64,
    /// How often a new policy has been refused.
    pub failed_reloads: u64,
    /// Requests that the app answered, well or not. Exempt and degraded ones are not among them.
    pub admitted: u64,
    /// Requests that got a stored response or a fallback, or were deferred.
    pub degraded: u64,
    /// Requests that any rule refused, and that got no substitute.
    pub refused: u64,
    /// The limits, in the order of the file.
    pub limits: Vec<LimitStats>,
    /// The breakers, in the order of the file.
    pub breakers: Vec<BreakerStats>,
    /// Admission, if the policy has it.
    pub admission: Option<AdmissionStats>,
    /// The pools, in the order of the file.
    pub pools: Vec<AdmissionStats>,
    /// The tiers, their switches, the cache and the journal.
    pub degrade: DegradeStats,
    /// The store, if the policy has one.
    #[cfg(feature = "redis")]
    pub store: Option<floodwall_redis::RedisStats>,
    /// The bytes that count towards `key_memory`.
    pub key_memory_used: u64,
    /// The bytes that count towards `body_memory`.
    pub body_memory_used: u64,
}

impl Guard {
    /// What every rule is doing, and has done. It visits each of them.
    pub fn stats(&self) -> GuardStats {
        let (rules, resources) = (self.0.live.load_full(), &self.0.resources);
        let history = self.0.history.lock().clone();
        let mut limits = rules.limits.stats();
        let installed = self.0.installed.lock();
        for limit in &mut limits {
            limit.manual = installed.overrides.get(limit.name.as_str()).cloned();
        }
        drop(installed);
        let pools = rules.admission.iter().flat_map(|live| &live.pools);
        let mut pools: Vec<_> = pools.map(|pool| pool.admission.stats()).collect();
        let degrade = resources.degrade.stats();
        let [admitted, degraded, refused] = resources.traffic.totals(&degrade);
        GuardStats {
            admitted,
            degraded,
            refused,
            loaded_at: history.loaded_at,
            last_error: history.last_error,
            reloads: history.reloads,
            failed_reloads: history.failed_reloads,
            limits,
            breakers: rules.breakers.all().map(Breaker::stats).collect(),
            admission: pools.pop_if(|last| last.name.is_none()),
            pools,
            degrade,
            #[cfg(feature = "redis")]
            store: rules.store.as_ref().map(floodwall_redis::RedisStore::stats),
            key_memory_used: resources.key_memory.used() as u64,
            body_memory_used: resources.body.memory_used(),
        }
    }
}
