use floodwall_core::Mode;

use crate::{Allowance, Rate};

/// Other settings for one key. What it does not set is as for any key.
///
/// A [`Rate`], an [`Allowance`] and a [`Mode`] each convert into one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Override {
    pub(crate) rate: Option<Allowance>,
    pub(crate) burst: Option<u64>,
    pub(crate) mode: Option<Mode>,
}

impl Override {
    /// An override that changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the key's rate. It stands even if the app supplies one.
    #[must_use]
    pub fn rate(self, rate: Rate) -> Self {
        self.allowance(rate.into())
    }

    /// As [`rate`](Self::rate), for several rates, a percentage or no limit.
    #[must_use]
    pub fn allowance(mut self, allowance: Allowance) -> Self {
        self.rate = Some(allowance);
        self
    }

    /// Sets the size of the key's token bucket. The default is the limit's `burst`, if it has one.
    #[must_use]
    pub fn burst(mut self, burst: u64) -> Self {
        self.burst = Some(burst);
        self
    }

    /// Sets the key's mode.
    #[must_use]
    pub fn mode(mut self, mode: Mode) -> Self {
        self.mode = Some(mode);
        self
    }
}

impl From<Rate> for Override {
    fn from(rate: Rate) -> Self {
        Self::new().rate(rate)
    }
}

impl From<Allowance> for Override {
    fn from(allowance: Allowance) -> Self {
        Self::new().allowance(allowance)
    }
}

impl From<Mode> for Override {
    fn from(mode: Mode) -> Self {
        Self::new().mode(mode)
    }
}
