use std::time::Duration;

use floodwall_core::{
    Call, Clock, ConfigError, Decision, Key, Permit, Rank, Selector, Timestamp, Unready,
};
use floodwall_http::{Fields, Head, RankTrust};
use floodwall_priority::{Admission, AdmissionConfig};

use super::VALID;
use crate::compile::AdmissionPlan;
use crate::compile::routes::Scope;

pub(crate) struct AdmissionRule {
    pub(crate) admission: Admission,
    pub(super) trust: RankTrust,
    scope: Scope,
    fair_by: Fields,
}

impl AdmissionRule {
    pub(super) fn install(plan: AdmissionPlan, clock: &Clock, old: Option<&Self>) -> Self {
        let admission = match old {
            Some(Self { admission, .. }) => admission
                .reconfigure(plan.config)
                .map(|()| admission.clone()),
            None => plan.config.build_with_clock(clock.clone()),
        };
        Self {
            admission: admission.expect(VALID),
            trust: plan.trust,
            scope: plan.scope,
            fair_by: plan.fair_by,
        }
    }

    /// Lets go of the requests that wait.
    pub(super) fn retire(&self) {
        let open = AdmissionConfig::new().limit(usize::MAX);
        self.admission
            .reconfigure(open.max_wait(Duration::MAX))
            .expect(VALID);
    }

    #[inline]
    pub(super) fn admit(
        &self,
        head: &mut Head,
        rank: Rank,
        call: Call,
        now: Timestamp,
    ) -> Result<Decision, Unready> {
        if !self.scope.covers(head)? {
            return Ok(Decision::Admit(Permit::empty()));
        }
        self.fair_by.prepare(head)?;
        let mut key = Key::new();
        if self.fair_by.select(head, &mut key).is_err() {
            key.truncate(0);
        }
        Ok(self.admission.admit_ranked(rank, key.parts(), call, now))
    }
}

/// Starts sampling the machine, if the plan asks for that.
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
        plan.config = plan.config.pressure(pressure?);
    }
    Ok(plan)
}

#[cfg(not(feature = "pressure"))]
pub(super) fn with_pressure(plan: AdmissionPlan) -> Result<AdmissionPlan, ConfigError> {
    debug_assert_eq!(plan.pressure, crate::policy::Pressure::default());
    Ok(plan)
}
