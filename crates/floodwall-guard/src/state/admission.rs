use std::time::Duration;

use floodwall_core::{Clock, ConfigError};
use floodwall_http::Fields;
use floodwall_priority::{Admission, AdmissionConfig};

use crate::compile::{AdmissionPlan, VALID};

pub(crate) struct LiveAdmission {
    pub(crate) admission: Admission,
    pub(crate) fair_by: Fields,
}

impl LiveAdmission {
    pub(super) fn install(plan: AdmissionPlan, clock: &Clock, old: Option<&Self>) -> Self {
        let admission = match old {
            Some(Self { admission, .. }) => admission
                .reconfigure(plan.config)
                .map(|()| admission.clone()),
            None => plan.config.build_with_clock(clock.clone()),
        };
        Self {
            admission: admission.expect(VALID),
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
