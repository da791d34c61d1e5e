//! Overrides that an operator lays over the policy.

use std::mem;
use std::sync::Arc;

use super::Guard;
use crate::PolicyError;
use crate::policy::file;
use crate::policy::input::Input;
use crate::state::{Installed, LimitOverride, LivePolicy};

impl Guard {
    /// Sets a limit's mode or rate by hand, in place of any earlier override. One that sets
    /// nothing is the same as [`clear_limit`](Self::clear_limit).
    ///
    /// A new rate also sets aside the limit's `burst` and `rate_from`. The override outlives
    /// reloads, unless the new policy has no such limit or is an error with it.
    /// [`policy`](Self::policy) does not show it; [`stats`](Self::stats) does.
    ///
    /// # Errors
    ///
    /// If there is no such limit, or the policy would have errors. Nothing has changed then.
    pub fn override_limit(
        &self,
        name: &str,
        manual: impl Into<LimitOverride>,
    ) -> Result<(), PolicyError> {
        let manual = manual.into();
        let mut installed = self.0.installed.lock();
        if self.limit(name).is_none() {
            return Err(file::about(None, format!("there is no limit {name:?}")));
        }
        let mut changed = installed.clone();
        if manual == LimitOverride::new() {
            changed.overrides.shift_remove(name);
            *installed = self.put_what_fits(changed)?;
        } else {
            changed.overrides.insert(name.into(), manual);
            self.put_in_force(&changed)?;
            *installed = changed;
        }
        Ok(())
    }

    /// Has the policy's own settings apply to a limit again. Overrides that rest on its own end too.
    ///
    /// # Errors
    ///
    /// If there is no such limit.
    pub fn clear_limit(&self, name: &str) -> Result<(), PolicyError> {
        self.override_limit(name, LimitOverride::new())
    }

    /// Puts `input` in force, with the overrides that still fit it.
    pub(super) fn install_with_overrides(&self, input: &Input) -> Result<(), PolicyError> {
        let mut installed = self.0.installed.lock();
        *installed = self.put_what_fits(Installed {
            input: input.clone(),
            overrides: installed.overrides.clone(),
        })?;
        Ok(())
    }

    /// The policy must work alone, or its overrides could never be cleared.
    fn put_what_fits(&self, mut wanted: Installed) -> Result<Installed, PolicyError> {
        let mut left = mem::take(&mut wanted.overrides);
        if !left.is_empty() {
            LivePolicy::compile(&wanted.input, &self.0.resources)?;
        }
        // A child's percentage fits only once its parent has a rate, so this takes rounds.
        loop {
            let before = left.len();
            left.retain(|name, manual| {
                wanted.overrides.insert(name.clone(), manual.clone());
                let fits = wanted.input.draft.policy.limit.contains_key(name)
                    && LivePolicy::compile(&wanted.overlaid(), &self.0.resources).is_ok();
                !fits && wanted.overrides.pop().is_some()
            });
            if left.len() == before {
                break;
            }
        }
        self.put_in_force(&wanted)?;
        for limit in left.keys() {
            tracing::warn!(limit, "an override no longer fits, and has ended");
        }
        Ok(wanted)
    }

    fn put_in_force(&self, wanted: &Installed) -> Result<(), PolicyError> {
        let old = self.0.live.load_full();
        let mut rules = LivePolicy::install(&wanted.overlaid(), &self.0.resources, Some(&old))?;
        rules.policy = wanted.input.draft.policy.clone();
        self.0.live.store(Arc::new(rules));
        self.0.resources.expire_removed();
        Ok(())
    }
}
