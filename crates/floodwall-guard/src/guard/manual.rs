//! Overrides that an operator lays over the policy.

use std::mem;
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
    /// policy's own settings apply again, and overrides that rest on this one end with it.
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
        if mode.is_none() && rate.is_none() {
            changed.overrides.shift_remove(name);
            *installed = self.put_what_fits(changed)?;
        } else {
            let manual = LimitOverride { mode, rate };
            changed.overrides.insert(name.into(), manual);
            self.put_in_force(&changed)?;
            *installed = changed;
        }
        Ok(())
    }

    /// Puts `input` in force, with the overrides that still fit it.
    pub(super) fn replace_input(&self, input: &Input) -> Result<(), PolicyError> {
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
            Rules::plan(&wanted.input, &self.0.parts)?;
        }
        // A child's percentage fits only once its parent has a rate, so this takes rounds.
        loop {
            let before = left.len();
            left.retain(|name, manual| {
                wanted.overrides.insert(name.clone(), manual.clone());
                let fits = wanted.input.draft.policy.limit.contains_key(name)
                    && Rules::plan(&wanted.overlaid(), &self.0.parts).is_ok();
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
        let old = self.0.rules.load_full();
        let mut rules = Rules::install(&wanted.overlaid(), &self.0.parts, Some(&old))?;
        rules.policy = wanted.input.draft.policy.clone();
        self.0.rules.store(Arc::new(rules));
        Ok(())
    }
}

impl Installed {
    fn overlaid(&self) -> Input {
        let mut input = self.input.clone();
        for (name, manual) in &self.overrides {
            manual.lay_over(&mut Arc::make_mut(&mut input.draft.policy).limit[name]);
        }
        input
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
