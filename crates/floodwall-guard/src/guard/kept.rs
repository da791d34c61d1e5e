//! The guard's side of the overrides that its fleet or its file holds.

use std::path::PathBuf;
use std::sync::{Arc, Weak};

use floodwall_breaker::Breaker;
use floodwall_degrade::Degrade;
use floodwall_priority::Admission;

use super::{Guard, Shared};
use crate::PolicyError;
use crate::overrides::{OverrideKeeper, Rules};
use crate::policy::diagnostic::{Diagnostic, Setting};
use crate::policy::input::Input;
use crate::state::LimitOverride;

struct PolicyRules(Weak<Shared>);

impl Guard {
    /// What keeps the overrides of its fleet and its file.
    #[doc(hidden)]
    pub fn override_keeper(&self) -> &OverrideKeeper {
        &self.0.keeper
    }

    /// Puts the kept overrides in force, before the first request.
    pub(super) fn restore_overrides(&self, input: &Input) -> Result<(), PolicyError> {
        let keeper = &self.0.keeper;
        keeper.add_rules(PolicyRules(Arc::downgrade(&self.0)));
        if let Some(path) = self.overrides_file(input) {
            keeper
                .restore(path)
                .map_err(|error| file_error(input, error))?;
        }
        #[cfg(feature = "redis")]
        keeper.follow(self.store().as_ref(), true);
        Ok(())
    }

    /// Puts `input` in force, with the overrides that still fit it or have come to.
    pub(super) fn replace_input(&self, input: &Input) -> Result<(), PolicyError> {
        let keeper = &self.0.keeper;
        let old_file = self.overrides_file(&self.0.installed.lock().input);
        #[cfg(feature = "redis")]
        let had_store = self.store().is_some();
        (keeper.move_to(self.overrides_file(input))).map_err(|error| file_error(input, error))?;
        self.install_with_overrides(input)
            .inspect_err(|_| drop(keeper.move_to(old_file)))?;
        #[cfg(feature = "redis")]
        if had_store != self.store().is_some() {
            keeper.follow(self.store().as_ref(), false);
        }
        keeper.rules_have_changed();
        Ok(())
    }

    fn overrides_file(&self, input: &Input) -> Option<PathBuf> {
        let in_policy = input.draft.policy.overrides_file.as_ref();
        (in_policy.map(|path| input.resolve(path)))
            .or_else(|| self.0.options.overrides_file.clone())
    }
}

fn file_error(input: &Input, problem: String) -> PolicyError {
    let at = Setting::top("overrides_file");
    PolicyError::new(input.locate(vec![Diagnostic::error(at, problem)]))
}

impl PolicyRules {
    fn guard(&self) -> Option<Guard> {
        self.0.upgrade().map(Guard)
    }
}

impl Rules for PolicyRules {
    fn exist(&self) -> bool {
        self.0.strong_count() > 0
    }

    fn degrade(&self) -> Option<Degrade> {
        Some(self.guard()?.degrade().clone())
    }

    fn breaker(&self, name: &str) -> Option<Breaker> {
        self.guard()?.breaker(name)
    }

    fn admission(&self, name: &str) -> Option<Admission> {
        let guard = self.guard()?;
        (guard.pool(name)).or_else(|| guard.admission().filter(|_| name == "policy"))
    }

    fn limit(&self, name: &str) -> Option<LimitOverride> {
        let guard = self.guard()?;
        guard.limit(name)?;
        let manual = guard.0.installed.lock().overrides.get(name).cloned();
        Some(manual.unwrap_or_default())
    }

    fn set_limit(&self, name: &str, terms: &LimitOverride) -> Option<Result<(), String>> {
        let guard = self.guard().filter(|guard| guard.limit(name).is_some())?;
        let result = guard.override_limit(name, terms.clone());
        Some(result.map_err(|error| error.to_string()))
    }

    fn clear_all(&self) {
        let Some(guard) = self.guard() else { return };
        guard.degrade().clear_overrides();
        let live = guard.0.live.load_full();
        live.breakers.all().for_each(Breaker::clear_force);
        let pools = live.admission.iter().flat_map(|all| &all.pools);
        pools.for_each(|pool| pool.admission.clear_mode());
        let overridden: Vec<_> = guard.0.installed.lock().overrides.keys().cloned().collect();
        for name in overridden {
            // It fails only if a reload has just removed the limit.
            guard.clear_limit(&name).ok();
        }
    }
}
