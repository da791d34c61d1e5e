//! Has the layers that an admin watches beside its guard follow the kept overrides.

use std::sync::{Arc, Weak};

use floodwall_breaker::Breaker;
use floodwall_degrade::Degrade;
use floodwall_guard::__private::Rules;
use floodwall_guard::{Guard, LimitOverride};
use floodwall_priority::Admission;
use tokio::runtime::Handle;

use super::Control;
use crate::Admin;
use crate::admin::Shared;
use crate::rules::LimitRule;

struct SingleLayers(Weak<Shared>);

impl Admin {
    /// Watches every rule of `guard`, across reloads.
    pub fn new(guard: &Guard) -> Self {
        Self::steering(Shared {
            guard: Some(guard.clone()),
            keeper: guard.override_keeper().clone(),
            ..Shared::default()
        })
    }

    fn steering(shared: Shared) -> Self {
        let shared = Arc::new(shared);
        shared
            .keeper
            .add_rules(SingleLayers(Arc::downgrade(&shared)));
        Self(shared)
    }
}

impl Default for Admin {
    fn default() -> Self {
        Self::steering(Shared::default())
    }
}

impl SingleLayers {
    fn admin(&self) -> Option<Admin> {
        self.0.upgrade().map(Admin)
    }

    fn single_limit(&self, name: &str) -> Option<(Admin, LimitRule)> {
        let admin = self.admin()?;
        if (admin.0.guard.as_ref()).is_some_and(|guard| guard.limit(name).is_some()) {
            return None;
        }
        let rule = admin.limit(name).ok()?;
        Some((admin, rule))
    }
}

impl Rules for SingleLayers {
    fn exist(&self) -> bool {
        self.0.strong_count() > 0
    }

    fn degrade(&self) -> Option<Degrade> {
        self.admin()?.0.registry.lock().degrade.clone()
    }

    fn breaker(&self, name: &str) -> Option<Breaker> {
        let admin = self.admin()?;
        let in_policy = admin.0.guard.as_ref().and_then(|guard| guard.breaker(name));
        in_policy.or_else(|| Some(admin.rules().breakers.get(name)?.breaker.clone()))
    }

    fn admission(&self, name: &str) -> Option<Admission> {
        self.admin()?.admission(name).ok()
    }

    fn limit(&self, name: &str) -> Option<LimitOverride> {
        let (admin, rule) = self.single_limit(name)?;
        Some(admin.0.overrides.of_single_layer(name, &rule))
    }

    fn set_limit(&self, name: &str, terms: &LimitOverride) -> Option<Result<(), String>> {
        let Some((admin, rule)) = self.single_limit(name) else {
            // The timer of an earlier override must not end this one.
            self.admin()?.0.overrides.0.lock().remove(name);
            return None;
        };
        let result = match *terms == LimitOverride::new() {
            true => admin.end_override(name, &rule),
            false => {
                (admin.override_limit(name, rule, terms.mode, terms.rate.clone(), None)).map(drop)
            }
        };
        Some(result.map_err(|error| error.to_string()))
    }

    fn clear_all(&self) {
        if let Some(Err(error)) = self.admin().map(|admin| admin.clear_all()) {
            tracing::error!(%error, "an override cannot be ended");
        }
    }

    fn run(&self, control: &serde_json::Value) -> bool {
        let control = serde_json::from_value::<Control>(control.clone());
        let (Some(admin), Ok(control), Ok(runtime)) =
            (self.admin(), control, Handle::try_current())
        else {
            return false;
        };
        runtime.spawn(async move {
            match admin.carry_out(&control).await {
                Ok(done) => tracing::warn!(?done, "an operator has used a control for the fleet"),
                Err(error) => tracing::info!(error = ?error.to_string(), "a control for the fleet does nothing here"),
            }
        });
        true
    }
}
