use std::time::Duration;

use floodwall_core::{Clock, ConfigError, Name};
use floodwall_http::Fields;
use floodwall_priority::{Admission, AdmissionConfig};

use crate::compile::{AdmissionPlan, PoolPlan, SessionPlan, VALID};

pub(crate) struct LiveAdmission {
    /// The named pools in the order of the file, and then `[admission]`.
    pub(crate) pools: Vec<LivePool>,
}

pub(crate) struct LivePool {
    /// `[admission]` has none.
    pub(crate) name: Option<Name>,
    pub(crate) admission: Admission,
    pub(crate) fair_by: Fields,
    pub(crate) session: Option<SessionPlan>,
}

impl LiveAdmission {
    /// A pool that was in `old` keeps its slots, its queue and what it has learnt.
    pub(super) fn install(
        plan: Option<AdmissionPlan>,
        clock: &Clock,
        old: Option<&Self>,
    ) -> Option<Self> {
        let install = |pool: PoolPlan| {
            let kept = old.and_then(|old| old.get(pool.name.as_deref()));
            LivePool::install(pool, clock, kept)
        };
        let live = plan.map(|plan| Self {
            pools: plan.pools.into_iter().map(install).collect(),
        });
        for pool in old.iter().flat_map(|old| &old.pools) {
            if live
                .as_ref()
                .and_then(|live| live.get(pool.name.as_deref()))
                .is_none()
            {
                pool.retire();
            }
        }
        live
    }

    /// The pool of this name, or with `None` `[admission]`.
    pub(crate) fn get(&self, name: Option<&str>) -> Option<&Admission> {
        let pool = self
            .pools
            .iter()
            .find(|pool| pool.name.as_deref() == name)?;
        Some(&pool.admission)
    }

    /// Tells whether any pool of `live` is strained.
    pub(super) fn strain(live: Option<&Self>) -> impl Fn() -> bool + Send + Sync + use<> {
        let pools = live.iter().flat_map(|live| &live.pools);
        let all: Vec<_> = pools.map(|pool| pool.admission.clone()).collect();
        move || all.iter().any(Admission::is_strained)
    }
}

impl LivePool {
    fn install(plan: PoolPlan, clock: &Clock, kept: Option<&Admission>) -> Self {
        let admission = match kept {
            Some(admission) => admission
                .reconfigure(plan.config)
                .map(|()| admission.clone()),
            None => plan.config.build_with_clock(clock.clone()),
        };
        Self {
            name: plan.name,
            admission: admission.expect(VALID),
            fair_by: plan.fair_by,
            session: plan.session,
        }
    }

    /// Lets go of the requests that wait.
    fn retire(&self) {
        let open = AdmissionConfig::new().limit(usize::MAX);
        self.admission
            .reconfigure(open.max_wait(Duration::MAX))
            .expect(VALID);
    }
}

/// Starts sampling the machine, if the plan asks for that. Every pool runs on it.
#[cfg(feature = "pressure")]
pub(super) fn with_pressure(mut plan: AdmissionPlan) -> Result<AdmissionPlan, ConfigError> {
    use floodwall_concurrency::Pressure;

    let cpu = plan
        .pressure
        .cpu
        .map(|threshold| Pressure::spawn_cpu(threshold.0));
    let memory = plan
        .pressure
        .memory
        .map(|threshold| Pressure::spawn_memory(threshold.0));
    for pressure in cpu.into_iter().chain(memory) {
        let pressure = pressure?;
        for pool in &mut plan.pools {
            pool.config = std::mem::take(&mut pool.config).pressure(pressure.clone());
        }
    }
    Ok(plan)
}

#[cfg(not(feature = "pressure"))]
pub(super) fn with_pressure(plan: AdmissionPlan) -> Result<AdmissionPlan, ConfigError> {
    debug_assert_eq!(plan.pressure, crate::policy::Pressure::default());
    Ok(plan)
}
