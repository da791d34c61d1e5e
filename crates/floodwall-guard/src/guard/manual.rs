//! Overrides that an operator lays over the policy.

use std::mem;
use std::sync::Arc;

use floodwall_core::Mode;
use floodwall_rate::{Allowance, Rate};
use indexmap::IndexMap;

use super::Guard;
use crate::PolicyError;
use crate::policy::file;
use crate::policy::input::Input;
use crate::policy::{self, List, Text};
use crate::state::LivePolicy;

/// What is set by hand in place of a limit's own settings.
///
/// A [`Mode`], a [`Rate`] and an [`Allowance`] each convert into one.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
#[must_use]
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
            LivePolicy::plan(&wanted.input, &self.0.resources)?;
        }
        // A child's percentage fits only once its parent has a rate, so this takes rounds.
        loop {
            let before = left.len();
            left.retain(|name, manual| {
                wanted.overrides.insert(name.clone(), manual.clone());
                let fits = wanted.input.draft.policy.limit.contains_key(name)
                    && LivePolicy::plan(&wanted.overlaid(), &self.0.resources).is_ok();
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
        let mut rules = LivePolicy::install(&wanted.overlaid(), &self.0.resources, Some(&old))?;
        rules.policy = wanted.input.draft.policy.clone();
        self.0.rules.store(Arc::new(rules));
        self.0.resources.expire_removed();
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

impl From<Mode> for LimitOverride {
    fn from(mode: Mode) -> Self {
        Self::new().mode(mode)
    }
}

impl From<Rate> for LimitOverride {
    fn from(rate: Rate) -> Self {
        Self::new().rate(rate)
    }
}

impl From<Allowance> for LimitOverride {
    fn from(allowance: Allowance) -> Self {
        Self::new().allowance(allowance)
    }
}

impl LimitOverride {
    /// An override that sets nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the limit's mode.
    pub fn mode(mut self, mode: impl Into<Option<Mode>>) -> Self {
        self.mode = mode.into();
        self
    }

    /// Sets the limit's rate.
    pub fn rate(self, rate: Rate) -> Self {
        self.allowance(Allowance::from(rate))
    }

    /// As [`rate`](Self::rate), for several rates, a percentage or no limit.
    pub fn allowance(mut self, allowance: impl Into<Option<Allowance>>) -> Self {
        self.rate = allowance.into();
        self
    }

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
