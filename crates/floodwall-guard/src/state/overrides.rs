//! What an operator lays over the policy's limits.

use std::sync::Arc;

use floodwall_core::Mode;
use floodwall_rate::{Allowance, Rate};
use indexmap::IndexMap;

use crate::policy::input::Input;
use crate::policy::{self, List, Text};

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
pub(crate) struct Installed {
    pub(crate) input: Input,
    pub(crate) overrides: IndexMap<String, LimitOverride>,
}

impl Installed {
    pub(crate) fn overlaid(&self) -> Input {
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
