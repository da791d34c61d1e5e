use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use floodwall_core::Clock;

use crate::cache::Cache;
#[cfg(feature = "deferred")]
use crate::deferred::deferrals::Deferrals;
use crate::switches::{Off, Switches};

/// How long the service counts as strained after a request met overload or timed out.
const STRAIN_LASTS: Duration = Duration::from_secs(1);

/// What all tiers share, and what outlives a change of the settings.
pub(crate) struct Shared {
    pub(crate) clock: Clock,
    pub(crate) cache: Arc<Cache>,
    #[cfg(feature = "deferred")]
    pub(crate) deferrals: Deferrals,
    pub(crate) switches: Switches,
    pub(crate) strained_until: AtomicU64,
}

impl Shared {
    #[inline]
    pub(crate) fn off(&self) -> Off {
        self.switches.off(&self.clock)
    }

    pub(crate) fn note_strain(&self) {
        let until = self.clock.now() + STRAIN_LASTS;
        (self.strained_until).store(until.as_nanos(), Ordering::Relaxed);
    }

    /// Writes that a switch held back may be able to run now.
    pub(crate) fn switched(&self) {
        #[cfg(feature = "deferred")]
        self.deferrals.resume();
    }
}
