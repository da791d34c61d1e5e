use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use floodwall_breaker::{Breaker, Throttle};
use floodwall_concurrency::ConcurrencyLimit;
use floodwall_core::Fingerprinter;
use floodwall_degrade::Degrade;
use floodwall_guard::Guard;
use floodwall_priority::Admission;
use floodwall_rate::RateLimit;
use indexmap::IndexMap;
use parking_lot::Mutex;

use crate::control::Holds;
use crate::status::StoreStatus;

/// Shows and steers a [`Guard`], layers that are used without one, or both.
///
/// Clones share everything. The default watches nothing until layers are
/// [registered](Self::register).
#[derive(Clone, Default)]
pub struct Admin(pub(crate) Arc<Shared>);

#[derive(Default)]
pub(crate) struct Shared {
    pub(crate) guard: Option<Guard>,
    pub(crate) registry: Mutex<Registry>,
    pub(crate) holds: Holds,
    /// Makes the ids of circuits, which must reveal nothing of their keys.
    pub(crate) ids: Fingerprinter,
}

#[derive(Clone, Default)]
pub(crate) struct Registry {
    pub(crate) rate_limits: IndexMap<String, RateLimit>,
    pub(crate) concurrency_limits: IndexMap<String, ConcurrencyLimit>,
    pub(crate) breakers: IndexMap<String, Breaker>,
    pub(crate) throttles: IndexMap<String, Throttle>,
    pub(crate) admissions: IndexMap<String, Admission>,
    pub(crate) degrade: Option<Degrade>,
    pub(crate) store: Option<Arc<dyn Fn() -> StoreStatus + Send + Sync>>,
    /// The rules whose keys the app has said to mask, or not to.
    pub(crate) masked: HashMap<String, bool>,
}

/// A layer that [`Admin::register`] takes. A reference to a [`RateLimit`], a [`ConcurrencyLimit`],
/// a [`Breaker`], a [`Throttle`] or an [`Admission`] converts into one.
#[derive(Debug)]
pub struct Registered(Layer);

#[derive(Debug)]
enum Layer {
    Rate(RateLimit),
    Concurrency(ConcurrencyLimit),
    Breaker(Breaker),
    Throttle(Throttle),
    Admission(Admission),
}

impl Admin {
    /// Watches every rule of `guard`, across reloads.
    pub fn new(guard: &Guard) -> Self {
        Self(Arc::new(Shared {
            guard: Some(guard.clone()),
            ..Shared::default()
        }))
    }

    /// Watches a single layer under `name`, in place of one of its type that had that name.
    ///
    /// Pass the handle as it was before `per`, `when` and the like, which share its state. If
    /// another rule of its kind has the name too, this one is shown as `name#2`.
    ///
    /// ```
    /// use floodwall_admin::Admin;
    /// use floodwall_breaker::Breaker;
    /// use floodwall_rate::RateLimit;
    ///
    /// let (logins, search) = (RateLimit::new("5/min".parse()?), Breaker::default());
    /// let admin = Admin::default();
    /// admin.register("logins", &logins).register("search", &search);
    ///
    /// logins.try_acquire_for("ann")?;
    /// assert_eq!(admin.status().limits[0].admitted, 1);
    /// # Ok::<_, floodwall_core::BoxError>(())
    /// ```
    pub fn register(&self, name: impl Into<String>, layer: impl Into<Registered>) -> &Self {
        let (name, Registered(layer)) = (name.into(), layer.into());
        let mut registry = self.0.registry.lock();
        match layer {
            Layer::Rate(limit) => drop(registry.rate_limits.insert(name, limit)),
            Layer::Concurrency(limit) => drop(registry.concurrency_limits.insert(name, limit)),
            Layer::Breaker(breaker) => drop(registry.breakers.insert(name, breaker)),
            Layer::Throttle(throttle) => drop(registry.throttles.insert(name, throttle)),
            Layer::Admission(admission) => drop(registry.admissions.insert(name, admission)),
        }
        self
    }

    /// Watches the tiers, cache and journal of `degrade`, in place of the guard's if there is one.
    pub fn register_degrade(&self, degrade: &Degrade) -> &Self {
        self.0.registry.lock().degrade = Some(degrade.clone());
        self
    }

    /// Shows what `health` says of a store that single layers share, in place of the guard's.
    /// It is asked for each status,
    /// so it should not wait for the store.
    pub fn register_store(
        &self,
        health: impl Fn() -> StoreStatus + Send + Sync + 'static,
    ) -> &Self {
        self.0.registry.lock().store = Some(Arc::new(health));
        self
    }

    /// Says whether to mask the keys of the limit or breaker named `rule`.
    ///
    /// Otherwise a policy's rule is masked if its `key` looks like a credential, and a single
    /// layer, whose selector is not known, is masked unless the key is an IP address.
    pub fn mask_keys(&self, rule: impl Into<String>, mask: bool) -> &Self {
        self.0.registry.lock().masked.insert(rule.into(), mask);
        self
    }

    pub(crate) fn degrade(&self) -> Option<Degrade> {
        let registered = self.0.registry.lock().degrade.clone();
        registered.or_else(|| Some(self.0.guard.as_ref()?.degrade().clone()))
    }
}

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admin")
            .field("guard", &self.0.guard)
            .finish_non_exhaustive()
    }
}

macro_rules! registrable {
    ($($variant:ident($type:ty)),*) => {$(
        impl From<&$type> for Registered {
            fn from(layer: &$type) -> Self {
                Self(Layer::$variant(layer.clone()))
            }
        }
    )*};
}

registrable!(
    Rate(RateLimit),
    Concurrency(ConcurrencyLimit),
    Breaker(Breaker),
    Throttle(Throttle),
    Admission(Admission)
);
