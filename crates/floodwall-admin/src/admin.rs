use std::fmt;
use std::sync::Arc;

use floodwall_core::__private::Fingerprinter;
use floodwall_degrade::Degrade;
use floodwall_guard::__private::OverrideKeeper;
use floodwall_guard::Guard;
#[cfg(feature = "redis")]
use floodwall_redis::RedisStore;
use parking_lot::Mutex;

use crate::overrides::LimitOverrides;
use crate::registry::{Registrable, Registry};

/// Shows and steers a [`Guard`], layers that are used without one, or both.
///
/// Clones share everything. The default watches nothing until layers are
/// [registered](Self::register).
#[derive(Clone)]
pub struct Admin(pub(crate) Arc<Shared>);

#[derive(Default)]
pub(crate) struct Shared {
    pub(crate) guard: Option<Guard>,
    pub(crate) registry: Mutex<Registry>,
    pub(crate) overrides: LimitOverrides,
    pub(crate) keeper: OverrideKeeper,
    /// Makes the ids of circuits, which must reveal nothing of their keys.
    pub(crate) ids: Fingerprinter,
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
        L::table(&mut self.0.registry.lock()).insert(name.into(), layer.clone());
        self.0.keeper.rules_have_changed();
        self
    }

    /// Watches the tiers, cache and journal of `degrade`, in place of the guard's if there is one.
    pub fn register_degrade(&self, degrade: &Degrade) -> &Self {
        self.0.registry.lock().degrade = Some(degrade.clone());
        self.0.keeper.rules_have_changed();
        self
    }

    /// Watches a store that single layers share, in place of the guard's if there is one.
    ///
    /// The layers then follow its fleet's overrides, for which this waits up to two seconds.
    #[cfg(feature = "redis")]
    pub fn register_store(&self, store: &RedisStore) -> &Self {
        self.0.registry.lock().store = Some(store.clone());
        self.0.keeper.follow(Some(store), true);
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

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admin")
            .field("guard", &self.0.guard)
            .finish_non_exhaustive()
    }
}
