//! What an admin watches beside its guard.

use std::collections::HashMap;

use floodwall_breaker::{Breaker, Throttle};
use floodwall_concurrency::ConcurrencyLimit;
use floodwall_degrade::Degrade;
use floodwall_priority::Admission;
use floodwall_rate::RateLimit;
#[cfg(feature = "redis")]
use floodwall_redis::RedisStore;
use indexmap::IndexMap;

use crate::Admin;

/// A layer that [`Admin::register`] takes. It cannot be implemented elsewhere.
#[expect(private_bounds, reason = "the trait is sealed")]
#[diagnostic::on_unimplemented(
    note = "register the handle as it was before `per`, `when` or `for_server`; \
            a `Degrade` goes to `register_degrade`, and a `Guard` to `Admin::new`"
)]
pub trait Registrable: Shelved {}

trait Shelved: Clone {
    fn shelf(registry: &mut Registry) -> &mut IndexMap<String, Self>;
}

#[derive(Clone, Default)]
pub(crate) struct Registry {
    pub(crate) rate_limits: IndexMap<String, RateLimit>,
    pub(crate) concurrency_limits: IndexMap<String, ConcurrencyLimit>,
    pub(crate) breakers: IndexMap<String, Breaker>,
    pub(crate) throttles: IndexMap<String, Throttle>,
    pub(crate) admissions: IndexMap<String, Admission>,
    degrade: Option<Degrade>,
    #[cfg(feature = "redis")]
    store: Option<RedisStore>,
    /// The rules whose keys the app has said to mask, or not to.
    pub(crate) masked: HashMap<String, bool>,
}

impl Admin {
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
    pub fn register<L: Registrable>(&self, name: impl Into<String>, layer: &L) -> &Self {
        L::shelf(&mut self.0.registry.lock()).insert(name.into(), layer.clone());
        self
    }

    /// Watches the tiers, cache and journal of `degrade`, in place of the guard's if there is one.
    pub fn register_degrade(&self, degrade: &Degrade) -> &Self {
        self.0.registry.lock().degrade = Some(degrade.clone());
        self
    }

    /// Watches a store that single layers share, in place of the guard's if there is one.
    #[cfg(feature = "redis")]
    pub fn register_store(&self, store: &RedisStore) -> &Self {
        self.0.registry.lock().store = Some(store.clone());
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

    #[cfg(feature = "redis")]
    pub(crate) fn store(&self) -> Option<RedisStore> {
        let registered = self.0.registry.lock().store.clone();
        registered.or_else(|| self.0.guard.as_ref()?.store())
    }
}

macro_rules! registrable {
    ($($layer:ty: $shelf:ident,)*) => {$(
        impl Registrable for $layer {}

        impl Shelved for $layer {
            fn shelf(registry: &mut Registry) -> &mut IndexMap<String, Self> {
                &mut registry.$shelf
            }
        }
    )*};
}

registrable! {
    RateLimit: rate_limits,
    ConcurrencyLimit: concurrency_limits,
    Breaker: breakers,
    Throttle: throttles,
    Admission: admissions,
}
