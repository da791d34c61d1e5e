//! Overrides that an operator lays over the policy.

use std::sync::Arc;

use floodwall_core::Mode;
use floodwall_rate::Allowance;
use indexmap::IndexMap;

use super::Guard;
use crate::input::Input;
use crate::policy::{self, List, Text};
use crate::rules::Rules;
use crate::{PolicyError, file};

/// What is set by hand in place of a limit's own settings.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LimitOverride {
    /// The mode, if it is overridden.
    pub mode: Option<Mode>,
    /// The rate, if it is overridden.
    pub rate: Option<Allowance>,
}

/// What the rules in force were made from.
#[derive(Clone)]
pub(super) struct Installed {
    pub(super) input: Input,
    pub(super) overrides: IndexMap<String, LimitOverride>,
}

impl Guard {
    /// Sets a limit's mode or rate by hand, in place of any earlier override. With neither, the
    /// policy's own settings apply again.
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
        mode: Option<Mode>,
        rate: Option<Allowance>,
    ) -> Result<(), PolicyError> {
        let mut installed = self.0.installed.lock();
        if self.limit(name).is_none() {
            return Err(file::about(None, format!("there is no limit {name:?}")));
        }
        let mut changed = installed.clone();
        match (mode, rate) {
            (None, None) => changed.overrides.shift_remove(name),
            (mode, rate) => changed
                .overrides
                .insert(name.into(), LimitOverride { mode, rate }),
        };
        self.put_in_force(&changed)?;
        *installed = changed;
        Ok(())
    }

    /// Puts `input` in force, with the overrides that still fit it.
    pub(super) fn replace_input(&self, input: &Input) -> Result<(), PolicyError> {
        let mut installed = self.0.installed.lock();
        let mut changed = Installed {
            input: input.clone(),
            overrides: installed.overrides.clone(),
        };
        changed
            .overrides
            .retain(|name, _| input.draft.policy.limit.contains_key(name));
        // The newest go first, since they may rest on older ones.
        while let Err(error) = self.put_in_force(&changed) {
            changed.overrides.pop().ok_or(error)?;
        }
        for limit in installed
            .overrides
            .keys()
            .filter(|name| !changed.overrides.contains_key(*name))
        {
            tracing::warn!(
                limit,
                "an override does not fit the new policy, and has ended"
            );
        }
        *installed = changed;
        Ok(())
    }

    fn put_in_force(&self, Installed { input, overrides }: &Installed) -> Result<(), PolicyError> {
        let mut overlaid = input.clone();
        for (name, manual) in overrides {
            manual.lay_over(&mut Arc::make_mut(&mut overlaid.draft.policy).limit[name]);
        }
        let mut rules = Rules::install(&overlaid, &self.0.parts, Some(&self.0.rules.load_full()))?;
        rules.policy = input.draft.policy.clone();
        self.0.rules.store(Arc::new(rules));
        Ok(())
    }
}

impl LimitOverride {
    fn lay_over(&self, limit: &mut policy::Limit) {
        if let Some(mode) = self.mode {
            limit.mode = Some(match mode {
                Mode::Off => policy::Mode::Off,
                Mode::Observe => policy::Mode::Observe,
                _ => policy::Mode::Enforce,
            });
        }
        if let Some(rate) = &self.rate {
            limit.rate = Some(match rate {
                Allowance::Rates(rates) => {
                    List(rates.iter().map(|rate| Text(rate.to_string())).collect())
                }
                other => Text(other.to_string()).into(),
            });
            (limit.burst, limit.rate_from) = (None, None);
        }
    }
}
