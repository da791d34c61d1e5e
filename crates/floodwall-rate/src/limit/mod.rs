//! The handle of one limit.

mod acquire;
mod control;
mod hot_keys;
mod ledger;
mod peak;
mod reclaim;
mod stats;

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;
use floodwall_core::{
    Call, Clock, Condition, ConfigError, Decision, ForService, Gate, GateLayer, Key, KeyMemory,
    KeyPart, Mechanism, Name, Permit, Rejection, Selector, Side, Timestamp,
};
use parking_lot::Mutex;

pub use self::acquire::Receipt;
use self::hot_keys::HotKeys;
pub(crate) use self::ledger::Stub;
use self::peak::Peak;
use self::reclaim::ReclaimCursors;
pub use self::stats::{HotKey, KeyId, RateLimitStats};
use crate::__private::{Charge, Claim, Snapshot};
use crate::algorithm::Now;
use crate::settings::Settings;
use crate::store::{Account, Counts, Store};
use crate::{Limits, Rate, RateLimitConfig, Rule};

/// A rate limit, and what each key has spent of it. Clones share all state.
///
/// As a layer it gives all requests one budget. [`per`](Self::per) gives each key its own.
#[derive(Clone)]
pub struct RateLimit(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub(crate) settings: ArcSwap<Settings>,
    pub(crate) store: Store,
    pub(crate) clock: Clock,
    pub(crate) hot_keys: HotKeys,
    pub(crate) peak: Peak,
    /// When the fleet's rate last changed. A store's keys refill at the new one from then on.
    pub(crate) rate_since: AtomicU64,
    /// Whether the short path is worth trying. The shard has the last word.
    plain: AtomicBool,
    reclaim: ReclaimCursors,
    reconfiguring: Mutex<()>,
}

impl RateLimit {
    /// A token bucket that holds the rate's count, and refuses what is over.
    ///
    /// For a [monthly](Rate::per_month) rate it is a fixed window, as only that knows the calendar.
    pub fn new(rate: Rate) -> Self {
        let config = match rate.is_monthly() {
            true => RateLimitConfig::new(rate).algorithm(crate::Algorithm::FixedWindow),
            false => RateLimitConfig::new(rate),
        };
        Self::start(config, Clock::system())
    }

    /// Gives each value of `selector` a budget of its own.
    pub fn per<Req: ?Sized + 'static>(&self, selector: impl Selector<Req>) -> Rule<Req> {
        Rule::from(self).per(selector)
    }

    /// Covers only the requests for which `condition` holds.
    pub fn when<Req: ?Sized + 'static>(&self, condition: impl Condition<Req>) -> Rule<Req> {
        Rule::from(self).when(condition)
    }

    /// Leaves out the requests for which `condition` holds.
    pub fn unless<Req: ?Sized + 'static>(&self, condition: impl Condition<Req>) -> Rule<Req> {
        Rule::from(self).unless(condition)
    }

    /// Makes this limit a part of `parent`. See [`Rule::within`].
    pub fn within<Req: ?Sized + 'static>(&self, parent: impl Into<Rule<Req>>) -> Rule<Req> {
        Rule::from(self).within(parent)
    }

    /// Charges each request to this limit and to `other`, or to neither.
    pub fn and<Req: ?Sized + 'static>(&self, other: impl Into<Rule<Req>>) -> Limits<Req> {
        Rule::from(self).and(other)
    }

    /// Decides about one request whose key is known.
    #[inline]
    #[doc(hidden)]
    pub fn admit_key(&self, key: &Key<'_>, call: Call, now: Timestamp) -> Decision {
        self.admit_key_under(key, None, call, now)
    }

    /// The same, with the settings that the request was [read for](Claim::made_for).
    #[inline]
    #[doc(hidden)]
    pub fn admit_key_under(
        &self,
        key: &Key<'_>,
        made_for: Option<&Snapshot>,
        call: Call,
        now: Timestamp,
    ) -> Decision {
        match self.try_pay(key.parts(), now) {
            Some((fingerprint, cost)) => Decision::Admit(self.paid(fingerprint, cost, call, now)),
            None => self.admit_in_full(key, made_for, call, now),
        }
    }

    /// Its name, if it has one.
    pub fn name(&self) -> Option<Name> {
        self.0.settings.load().config.name.clone()
    }

    /// The clock that it runs on.
    #[inline]
    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }

    /// The settings in force.
    pub fn config(&self) -> RateLimitConfig {
        self.0.settings.load().config.clone()
    }

    /// The settings in force, for claims that may be decided after they have changed.
    #[doc(hidden)]
    pub fn snapshot(&self) -> Snapshot {
        Snapshot(self.0.settings.load_full())
    }

    /// Changes any setting. What a key has spent stays spent, up to the new burst, and comes back
    /// at the new rate. Bans and statistics carry over, and waiters keep their times.
    ///
    /// # Errors
    ///
    /// As [`RateLimitConfig::validate`]. Nothing has changed then.
    pub fn reconfigure(&self, config: RateLimitConfig) -> Result<(), ConfigError> {
        config.validate()?;
        let inner = &*self.0;
        let reconfiguring = inner.reconfiguring.lock();
        let old = inner.settings.load_full();
        if old.config == config {
            return Ok(());
        }
        let key_memory = match config.key_memory == old.key_memory {
            true => old.key_memory.clone(),
            false => own_key_memory(&config, &Arc::downgrade(&self.0)),
        };
        let settings = Arc::new(Settings::new(config, old.generation + 1, key_memory));
        if settings.fleet_plans != old.fleet_plans {
            inner.rate_since.store(inner.now().steady, Relaxed);
        }
        inner.settings.store(Arc::clone(&settings));
        inner.plain.store(settings.is_plain(), Relaxed);
        inner.store.reconfigure(&settings, || inner.now());
        drop(reconfiguring);
        let RateLimitConfig {
            name, rate, mode, ..
        } = &settings.config;
        if (rate, mode) != (&old.config.rate, &old.config.mode) {
            tracing::info!(limit = name.as_deref(), %rate, mode = mode.as_str(), "rate limit changed");
        }
        Ok(())
    }

    /// `config` must be valid.
    pub(crate) fn start(config: RateLimitConfig, clock: Clock) -> Self {
        Self(Arc::new_cyclic(|limit| {
            let key_memory = own_key_memory(&config, limit);
            let settings = Settings::new(config, 0, key_memory);
            Inner {
                store: Store::new(settings.config.max_keys),
                plain: AtomicBool::new(settings.is_plain()),
                settings: ArcSwap::from_pointee(settings),
                rate_since: AtomicU64::new(clock.now().as_nanos()),
                clock,
                hot_keys: HotKeys::default(),
                peak: Peak::default(),
                reclaim: ReclaimCursors::default(),
                reconfiguring: Mutex::new(()),
            }
        }))
    }

    /// Whether it enforces the same terms for every key.
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        self.0.plain.load(Relaxed)
    }

    /// The short path: admits a request to a plain bucket that has room, and gives its key's
    /// fingerprint and its cost. It decides as a [`Charge`] would, and leaves all else to one.
    // Always, since what the caller knows of the key then removes about a quarter of the instructions.
    #[inline(always)]
    fn try_pay(&self, key: &[KeyPart<'_>], now: Timestamp) -> Option<(u64, u64)> {
        let inner = &*self.0;
        if !self.is_plain() {
            return None;
        }
        inner.peak.observe(&inner.store, now);
        let fingerprint = inner.store.fingerprint(key);
        let mut shard = inner.store.shard(fingerprint).lock();
        Some((fingerprint, shard.try_pay(fingerprint, now.as_nanos())?))
    }

    /// The short path's other half: refuses a request to a plain bucket that lacks room, so that a
    /// flood costs little.
    fn try_refuse(&self, key: &Key<'_>, now: Timestamp) -> Option<Rejection> {
        let Inner {
            store, hot_keys, ..
        } = &*self.0;
        let fingerprint = self.is_plain().then(|| store.fingerprint(key.parts()))?;
        let rejection =
            (store.shard(fingerprint).lock()).try_refuse(fingerprint, now.as_nanos())?;
        hot_keys.record(fingerprint, key);
        Some(rejection)
    }

    /// The permit of a request that took the short path. Only a client needs to hear the answer.
    #[inline]
    fn paid(&self, fingerprint: u64, cost: u64, call: Call, now: Timestamp) -> Permit {
        let mut permit = Permit::empty();
        Stub::new(fingerprint, cost, self.0.clock.utc(now).as_nanos())
            .with(Stub::LISTENING, call.side() == Side::Client)
            .add_to(&mut permit, self);
        permit
    }

    #[inline(never)]
    fn admit_in_full(
        &self,
        key: &Key<'_>,
        made_for: Option<&Snapshot>,
        call: Call,
        now: Timestamp,
    ) -> Decision {
        if let Some(rejection) = self.try_refuse(key, now) {
            return Decision::Reject(rejection);
        }
        let mut charge = Charge::new();
        let claim = Claim::new(self, key.clone());
        charge.add(made_for.into_iter().fold(claim, Claim::made_for));
        charge.decide(call, now)
    }
}

impl Inner {
    pub(crate) fn now(&self) -> Now {
        Now::at(self.clock.now(), &self.clock)
    }

    /// Changes the statistics that a key's requests go into.
    pub(crate) fn tally(&self, fingerprint: u64, change: impl FnOnce(&mut Counts)) {
        change(&mut self.store.shard(fingerprint).lock().counts);
    }

    /// Works on one key's account. A key that is not known gets the usual plans.
    pub(crate) fn with_account<T>(
        &self,
        fingerprint: u64,
        work: impl FnOnce(&mut Account, Now) -> T,
    ) -> T {
        let mut shard = self.store.shard(fingerprint).lock();
        let (settings, now) = (self.settings.load(), self.now());
        shard.catch_up(&settings, now);
        let mut account = shard.take(fingerprint);
        if account.meters.is_empty() {
            account.follow(&settings.plans, now);
        }
        let result = work(&mut account, now);
        shard.put(fingerprint, account, now);
        result
    }
}

fn own_key_memory(config: &RateLimitConfig, limit: &Weak<Inner>) -> Option<KeyMemory> {
    Some(config.key_memory.as_ref()?.owned_by(limit.clone()))
}

impl<Req: ?Sized> Gate<Req> for RateLimit {
    #[inline]
    fn admit(&self, _: &mut Req, call: Call) -> Decision {
        self.admit_key(&Key::new(), call, self.0.clock.now())
    }
}

floodwall_core::needs_protocol!(RateLimit);

impl Mechanism for RateLimit {
    type Layer<P> = GateLayer<Self, P>;

    fn layer_for<P>(&self, protocol: P) -> Self::Layer<P> {
        GateLayer::new(self.clone(), protocol)
    }
}

impl ForService for RateLimit {}

impl fmt::Debug for RateLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let config = &self.0.settings.load().config;
        f.debug_struct("RateLimit")
            .field("name", &config.name)
            .field("rate", &config.rate)
            .finish_non_exhaustive()
    }
}
