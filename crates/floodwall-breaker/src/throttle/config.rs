use std::time::Duration;

use floodwall_core::{ConfigError, Mode, Name};

use crate::{Failure, table};

/// The settings of a [`Throttle`](crate::Throttle).
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct ThrottleConfig {
    pub(super) name: Option<Name>,
    pub(super) mode: Mode,
    pub(super) multiplier: f64,
    pub(super) half_life: Duration,
    pub(super) min_calls: u32,
    pub(super) probe_every: Duration,
    pub(super) refusals: Option<Vec<Failure>>,
    pub(super) max_keys: usize,
}

impl ThrottleConfig {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the throttle in refusals, statistics and logs.
    pub fn name(mut self, name: impl Into<Name>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Under [`Mode::Observe`] it counts what it would have refused, and sends every call.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.mode = mode;
        self
    }

    /// How many calls are sent for each that the upstream accepts: the SRE book's K, above 1. A
    /// lower one spares the upstream more, and is slower to see it recover. The default is 2.
    pub fn multiplier(mut self, multiplier: f64) -> Self {
        self.multiplier = multiplier;
        self
    }

    /// The age at which a call counts half. The default is 10 s.
    pub fn half_life(mut self, time: Duration) -> Self {
        self.half_life = time;
        self
    }

    /// How many recent calls go unthrottled whatever their answers. The default is 10.
    pub fn min_calls(mut self, calls: u32) -> Self {
        self.min_calls = calls;
        self
    }

    /// A call is always sent if none has been for this long, so that a recovery is seen. The
    /// default is 1 s.
    pub fn probe_every(mut self, time: Duration) -> Self {
        self.probe_every = time;
        self
    }

    /// The answers that mean the upstream refused, in place of 429, 503, `RESOURCE_EXHAUSTED`,
    /// `UNAVAILABLE` and whatever a classifier calls overloaded.
    pub fn refusals(mut self, refusals: impl IntoIterator<Item = Failure>) -> Self {
        self.refusals = Some(refusals.into_iter().collect());
        self
    }

    /// The most keys that are remembered, up to 100,000. Past it, those that refuse least are
    /// forgotten. The default is 10,000.
    pub fn max_keys(mut self, keys: usize) -> Self {
        self.max_keys = keys;
        self
    }

    /// Checks the settings.
    ///
    /// # Errors
    ///
    /// With the first setting that cannot work.
    pub fn validate(&self) -> Result<(), ConfigError> {
        if !(self.multiplier > 1.0 && self.multiplier.is_finite()) {
            let problem = "write a number above 1, such as 2, or traffic could never grow back";
            return Err(ConfigError::new("multiplier", problem));
        }
        for (setting, time) in [
            ("half_life", self.half_life),
            ("probe_every", self.probe_every),
        ] {
            if time.is_zero() {
                return Err(ConfigError::new(setting, "it must be above 0"));
            }
        }
        table::check_max_keys(self.max_keys)
    }
}

impl Default for ThrottleConfig {
    fn default() -> Self {
        Self {
            name: None,
            mode: Mode::Enforce,
            multiplier: 2.0,
            half_life: Duration::from_secs(10),
            min_calls: 10,
            probe_every: Duration::from_secs(1),
            refusals: None,
            max_keys: table::DEFAULT_MAX_KEYS,
        }
    }
}
