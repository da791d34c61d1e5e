//! The overrides of limits that an admin has set.

use std::collections::HashMap;

use floodwall_concurrency::ConcurrencyLimitConfig;
use floodwall_core::__private::Expiring;
use floodwall_core::{Clock, Mode};
use floodwall_rate::{Allowance, RateLimitConfig};
use parking_lot::Mutex;
use tokio::task::JoinHandle;

/// The overrides, by the name of their limit.
#[derive(Default)]
pub(crate) struct LimitOverrides(pub(crate) Mutex<HashMap<String, ActiveOverride>>);

pub(crate) struct ActiveOverride {
    pub(crate) mode: Option<Mode>,
    pub(crate) rate: Option<Allowance>,
    /// A single layer's settings before, and with the override.
    pub(crate) settings: Option<(Settings, Settings)>,
    pub(crate) expiry: Option<Expiry>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Settings {
    pub(crate) rate: Option<RateLimitConfig>,
    pub(crate) slots: Option<ConcurrencyLimitConfig>,
}

pub(crate) struct Expiry {
    pub(crate) clock: Clock,
    /// The task that ends the override.
    pub(crate) task: Expiring<JoinHandle<()>>,
}

impl Drop for Expiry {
    fn drop(&mut self) {
        self.task.value.abort();
    }
}
