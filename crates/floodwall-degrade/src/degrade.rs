use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use arc_swap::{ArcSwap, ArcSwapOption};
use floodwall_core::__private::Expiring;
use floodwall_core::{BoxError, Clock, ConfigError, Name, Rank, Unready};
use floodwall_http::Head;
use parking_lot::Mutex;

use crate::cache::Cache;
#[cfg(feature = "deferred")]
use crate::deferred::deferrals::Deferrals;
use crate::handle::{FallbackFn, TierState};
use crate::request::deferring_tier;
use crate::shared::Shared;
use crate::switches::{Switches, WRITES};
use crate::{DegradeConfig, DegradeStats, Degraded, Fallback, Tier, TierHandle};

/// Gives a stale answer, a fallback or a receipt in place of a refusal or a failure, by [`Tier`].
///
/// Clones share the switches, the cache and the journal.
#[derive(Clone)]
pub struct Degrade(Arc<Inner>);

struct Inner {
    shared: Arc<Shared>,
    plan: ArcSwap<Plan>,
    /// What follows a tier's name. Holding the lock makes changes of the settings take turns.
    states: Mutex<HashMap<Name, Arc<TierState>>>,
    strain_signal: StrainSignal,
    /// A guard's own, which each reload replaces.
    admission_strain: StrainSignal,
}

type StrainSignal = ArcSwapOption<Box<dyn Fn() -> bool + Send + Sync>>;

/// The settings in force.
struct Plan {
    config: DegradeConfig,
    /// The most important first.
    tiers: Vec<TierHandle>,
    by_name: HashMap<Name, TierHandle>,
    no_tier: TierHandle,
}

impl Degrade {
    /// The settings in force.
    pub fn config(&self) -> DegradeConfig {
        self.0.plan.load().config.clone()
    }

    /// Changes the settings. Stored responses, deferred writes, counts, fallback functions and
    /// switches that were set by hand carry over.
    ///
    /// # Errors
    ///
    /// If a setting cannot work, a new journal cannot be opened, or the old one would be left with
    /// writes waiting. Nothing has changed then.
    pub fn reconfigure(&self, config: DegradeConfig) -> Result<(), ConfigError> {
        config.validate()?;
        config.tiers.iter().for_each(Tier::warn_of_unused_settings);
        let shared = &self.0.shared;
        let mut states = self.0.states.lock();
        #[cfg(feature = "deferred")]
        shared.deferrals.configure(&config, &shared.clock)?;
        shared.cache.resize(config.cache_size, config.max_entry);
        let (keep, read_only) = (config.keep, config.read_only);
        let plan = Plan::new(config, shared, &mut states, &self.0.plan.load().by_name);
        let old = self.0.plan.swap(Arc::new(plan));
        (shared.switches).configure(keep, read_only, shared.clock.now());
        drop((states, old));
        shared.switched();
        Ok(())
    }

    /// Has `function` make the fallbacks of the tier with this name, now or once there is one.
    ///
    /// If it fails, the tier's fixed [`Fallback`] is given, or else the original answer.
    ///
    /// ```
    /// use floodwall_degrade::{Degrade, Fallback};
    ///
    /// let degrade = Degrade::default();
    /// degrade.set_fallback("reviews", async |degraded| {
    ///     Ok(Fallback::json(format!(r#"{{"reviews":[],"why":"{}"}}"#, degraded.cause())))
    /// });
    /// ```
    pub fn set_fallback<F, Fut>(&self, tier: impl Into<Name>, function: F)
    where
        F: Fn(Degraded) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Fallback, BoxError>> + Send + 'static,
    {
        let function: FallbackFn = Box::new(move |degraded| Box::pin(function(degraded)));
        let mut all = self.0.states.lock();
        let state = all.entry(tier.into()).or_default();
        let old = state.function.swap(Some(Arc::new(function)));
        drop((all, old));
    }

    /// The tier with this name, with the settings now in force.
    pub fn tier(&self, name: &str) -> Option<TierHandle> {
        self.0.plan.load().by_name.get(name).cloned()
    }

    /// What serves the requests that are in no tier, with the settings now in force.
    pub fn no_tier(&self) -> TierHandle {
        self.0.plan.load().no_tier.clone()
    }

    /// Switches a level on or off by hand, whatever the settings say, for `ttl` or until cleared.
    ///
    /// # Errors
    ///
    /// If `level` is not from 1 to 9.
    pub fn set_level(&self, level: u8, on: bool, ttl: Option<Duration>) -> Result<(), ConfigError> {
        Rank::new(level, Rank::DEFAULT.priority())?;
        tracing::info!(level, on, ?ttl, "a level is switched by hand");
        self.set_switches(ttl, |switch| (switch == level).then_some(on));
        Ok(())
    }

    /// Switches the levels up to `level` on and the rest off, as [`set_level`](Self::set_level) does.
    ///
    /// # Errors
    ///
    /// If `level` is not from 0 to 9.
    pub fn set_keep(&self, level: u8, ttl: Option<Duration>) -> Result<(), ConfigError> {
        DegradeConfig::new().keep(level).validate()?;
        tracing::info!(keep = level, ?ttl, "levels are switched by hand");
        self.set_switches(ttl, |switch| (switch != WRITES).then_some(switch <= level));
        Ok(())
    }

    /// Enters or leaves read-only mode by hand, for `ttl` or until cleared.
    pub fn set_read_only(&self, read_only: bool, ttl: Option<Duration>) {
        tracing::info!(read_only, ?ttl, "read-only mode is switched by hand");
        self.set_switches(ttl, |switch| (switch == WRITES).then_some(!read_only));
    }

    /// Has this level follow the settings again.
    pub fn clear_level(&self, level: u8) {
        tracing::info!(level, "a level follows the settings again");
        self.clear_switches(|switch| switch == level && switch != WRITES);
    }

    /// Has read-only mode follow the settings again.
    pub fn clear_read_only(&self) {
        tracing::info!("read-only mode follows the settings again");
        self.clear_switches(|switch| switch == WRITES);
    }

    /// Has every level and read-only mode follow the settings again.
    pub fn clear_overrides(&self) {
        tracing::info!("all degradation switches follow the settings again");
        self.clear_switches(|_| true);
    }

    /// Keeps deferred writes from running, or lets them again.
    #[doc(hidden)]
    pub fn hold_draining(&self, is_held: bool) {
        let shared = &self.0.shared;
        if (shared.switches.holds_draining).swap(is_held, Ordering::AcqRel) != is_held {
            shared.switched();
        }
    }

    /// Forgets every stored response.
    pub fn clear_cache(&self) {
        self.0.shared.cache.clear();
    }

    /// Whether handlers should skip optional work: a level is off, the service is read-only, a
    /// request met overload or timed out in the last second, or the
    /// [added signal](Self::set_strain_signal) says so. It takes no lock.
    pub fn is_strained(&self) -> bool {
        let shared = &self.0.shared;
        shared.off().any()
            || shared.clock.now().as_nanos() < shared.strained_until.load(Ordering::Relaxed)
            || [&self.0.strain_signal, &self.0.admission_strain]
                .iter()
                .any(|signal| signal.load().as_ref().is_some_and(|signal| signal()))
    }

    /// Adds a sign of strain, such as a queue at admission, in place of any added earlier.
    pub fn set_strain_signal(&self, signal: impl Fn() -> bool + Send + Sync + 'static) {
        self.0.strain_signal.store(Some(Arc::new(Box::new(signal))));
    }

    /// As [`set_strain_signal`](Self::set_strain_signal), in a slot that is the guard's.
    #[doc(hidden)]
    pub fn set_admission_strain(&self, signal: impl Fn() -> bool + Send + Sync + 'static) {
        self.0
            .admission_strain
            .store(Some(Arc::new(Box::new(signal))));
    }

    /// A snapshot of the switches, the tiers, the cache and the journal.
    pub fn stats(&self) -> DegradeStats {
        let (shared, plan) = (&self.0.shared, self.0.plan.load());
        let switch = |switch| shared.switches.stats(switch, shared.clock.now());
        let mut read_only = switch(WRITES);
        read_only.on = !read_only.on;
        DegradeStats {
            levels: [1, 2, 3, 4, 5, 6, 7, 8, 9].map(switch),
            read_only,
            strained: self.is_strained(),
            tiers: plan.tiers.iter().map(TierHandle::stats).collect(),
            no_tier: plan.no_tier.stats(),
            cache: shared.cache.stats(),
            #[cfg(feature = "deferred")]
            journal: shared.deferrals.stats(),
            #[cfg(not(feature = "deferred"))]
            journal: None,
        }
    }

    pub(crate) fn with_clock(clock: Clock) -> Self {
        let config = DegradeConfig::new();
        let shared = Arc::new(Shared {
            cache: Arc::new(Cache::new(
                clock.clone(),
                config.cache_size,
                config.max_entry,
            )),
            clock,
            #[cfg(feature = "deferred")]
            deferrals: Deferrals::default(),
            switches: Switches::new(),
            strained_until: AtomicU64::new(0),
        });
        let mut states = HashMap::new();
        Self(Arc::new(Inner {
            plan: ArcSwap::from_pointee(Plan::new(config, &shared, &mut states, &HashMap::new())),
            shared,
            states: Mutex::new(states),
            strain_signal: ArcSwapOption::empty(),
            admission_strain: ArcSwapOption::empty(),
        }))
    }

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.0.shared
    }

    /// The most important tier that matches the request.
    pub(crate) fn tier_of(&self, request: &mut Head) -> Result<TierHandle, Unready> {
        let plan = self.0.plan.load();
        // A deferred write may have matched by its credentials, which it no longer has.
        if let Some(tier) = deferring_tier(request).and_then(|name| plan.by_name.get(name)) {
            return Ok(tier.clone());
        }
        for tier in &plan.tiers {
            if tier.settings().matches(request)? {
                return Ok(tier.clone());
            }
        }
        Ok(plan.no_tier.clone())
    }

    /// The most important tier that matches without reading the request.
    pub(crate) fn tier_of_anything(&self) -> TierHandle {
        let plan = self.0.plan.load();
        let found = (plan.tiers.iter()).find(|tier| tier.settings().matches_everything());
        found.unwrap_or(&plan.no_tier).clone()
    }

    fn set_switches(&self, ttl: Option<Duration>, position: impl Fn(u8) -> Option<bool>) {
        let shared = &self.0.shared;
        let now = shared.clock.now();
        shared.switches.set(now, |switch, manual| {
            *manual = position(switch)
                .map(|on| Expiring::new(on, ttl, now))
                .or(*manual);
        });
        shared.switched();
    }

    fn clear_switches(&self, clears: impl Fn(u8) -> bool) {
        let shared = &self.0.shared;
        shared.switches.set(shared.clock.now(), |switch, manual| {
            manual.take_if(|_| clears(switch));
        });
        shared.switched();
    }
}

impl DegradeConfig {
    /// Builds it. If there is a journal, this opens or creates the file and starts its thread.
    /// While another process has the file, nothing is deferred, and the thread waits to take it over.
    ///
    /// # Errors
    ///
    /// If a setting cannot work, or the journal is damaged or newer than this version.
    pub fn build(self) -> Result<Degrade, ConfigError> {
        self.build_with_clock(Clock::system())
    }

    /// Builds it with another clock than the system's.
    ///
    /// # Errors
    ///
    /// As for [`build`](Self::build).
    pub fn build_with_clock(self, clock: impl Into<Clock>) -> Result<Degrade, ConfigError> {
        let degrade = Degrade::with_clock(clock.into());
        degrade.reconfigure(self)?;
        Ok(degrade)
    }
}

impl Default for Degrade {
    fn default() -> Self {
        Self::with_clock(Clock::system())
    }
}

impl fmt::Debug for Degrade {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let config = &self.0.plan.load().config;
        f.debug_tuple("Degrade").field(config).finish()
    }
}

impl Plan {
    fn new(
        config: DegradeConfig,
        shared: &Arc<Shared>,
        states: &mut HashMap<Name, Arc<TierState>>,
        earlier: &HashMap<Name, TierHandle>,
    ) -> Self {
        let any_caches = config.tiers.iter().any(Tier::shares_answers);
        if !config.tiers.iter().any(Tier::caches) {
            // Nothing will be stored from now on, so nothing would evict what is there.
            shared.cache.clear();
        }
        let mut handle = |tier: Tier| {
            let state = Arc::clone(states.entry(tier.name.clone()).or_default());
            let earlier = earlier.get(&tier.name);
            TierHandle::new(
                tier,
                Arc::clone(shared),
                state,
                config.reading.clone(),
                any_caches,
                earlier,
            )
        };
        let no_tier = handle(Tier::new("", Rank::DEFAULT.level()));
        let mut tiers: Vec<_> = config.tiers.iter().cloned().map(handle).collect();
        tiers.sort_by_key(TierHandle::level);
        let named = |tier: &TierHandle| (tier.settings().name.clone(), tier.clone());
        let by_name: HashMap<_, _> = tiers.iter().map(named).collect();
        states.retain(|name, state| {
            name.is_empty() || by_name.contains_key(name) || state.function.load().is_some()
        });
        Self {
            config,
            tiers,
            by_name,
            no_tier,
        }
    }
}
