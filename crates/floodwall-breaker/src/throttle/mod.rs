//! The client-side throttle.

mod config;
mod history;
mod upstream;

use std::fmt;
use std::sync::Arc;

use arc_swap::ArcSwap;
use floodwall_core::__private::{Counters, Scope};
use floodwall_core::{
    Always, Call, Clock, Condition, ConfigError, Decision, Except, ForService, Gate, GateLayer,
    Inherited, Key, Mechanism, Missing, Mode, Name, Only, PerKey, Permit, Rank, RankFrom, Ranker,
    Rejection, Selector, Shared, Timestamp,
};

pub use self::config::ThrottleConfig;
use self::upstream::{Common, Count, Upstream};
use crate::table::Table;

/// Refuses calls locally in proportion to what the upstream refuses, lowest [`Rank`] first.
///
/// This is the adaptive throttling of Google's SRE book. Refusing costs an overloaded upstream work
/// too, so the throttle sends only about twice as many calls as were lately accepted, and refuses
/// the rest with [`Reason::Throttled`](floodwall_core::Reason::Throttled). Unlike a breaker it never
/// stops all calls, and it does nothing while the upstream accepts at least half.
///
/// Calls that get no answer, or are dropped before one, do not count: they are a breaker's concern.
/// Clones share all state.
///
/// ```
/// use floodwall_breaker::Throttle;
/// use floodwall_core::Outcome;
///
/// let throttle = Throttle::default();
/// for _ in 0..1000 {
///     if let Ok(permit) = throttle.try_acquire() {
///         permit.finish(Outcome::Overloaded);
///     }
/// }
/// assert!(throttle.stats().refused > 800);
/// ```
#[derive(Clone)]
pub struct Throttle<K = Shared, C = Always, R = Inherited> {
    engine: Arc<Upstreams>,
    scope: Scope<K, C>,
    ranker: R,
}

/// A snapshot of a [`Throttle`]. Totals run from when it was built.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ThrottleStats {
    /// Its name.
    pub name: Option<Name>,
    /// Its mode.
    pub mode: Mode,
    /// Calls sent.
    pub admitted: u64,
    /// Calls refused here.
    pub refused: u64,
    /// Calls sent only because the throttle observes. They are not among the admitted.
    pub would_have_refused: u64,
    /// Calls that were sent, and refused by the upstream.
    pub refused_upstream: u64,
    /// The share of calls being refused now, for the key at which that is greatest.
    pub refusing: f64,
    /// Keys remembered.
    pub keys: usize,
    /// Keys forgotten to make room.
    pub evicted: u64,
}

struct Upstreams {
    common: Arc<Common>,
    unkeyed: Arc<Upstream>,
    keyed: Table<Upstream>,
}

impl ThrottleConfig {
    /// A throttle with these settings.
    ///
    /// # Errors
    ///
    /// As [`validate`](Self::validate).
    pub fn build(self) -> Result<Throttle, ConfigError> {
        self.build_with_clock(Clock::system())
    }

    /// A throttle with these settings that reads `clock`.
    ///
    /// # Errors
    ///
    /// As [`validate`](Self::validate).
    pub fn build_with_clock(self, clock: impl Into<Clock>) -> Result<Throttle, ConfigError> {
        self.validate()?;
        Ok(Throttle::from_valid(self, clock.into()))
    }
}

impl Throttle {
    fn from_valid(config: ThrottleConfig, clock: Clock) -> Self {
        let common = Arc::new(Common {
            config: ArcSwap::from_pointee(config),
            clock,
            counters: Counters::default(),
        });
        let engine = Upstreams {
            unkeyed: Upstream::new(common.clone(), common.clock.now()),
            keyed: Table::new(),
            common,
        };
        Self {
            engine: Arc::new(engine),
            scope: Scope::ALL,
            ranker: Inherited,
        }
    }
}

impl<K: Clone, C: Clone, R: Clone> Throttle<K, C, R> {
    /// Throttles each value of `selector`, such as each host, by itself.
    /// Call it again to add parts to the key.
    #[must_use]
    pub fn per<S>(&self, selector: S) -> Throttle<PerKey<S, K>, C, R> {
        self.scoped(|scope| scope.per(selector))
    }

    /// Covers only the requests for which `condition` holds. Others pass and are not counted.
    #[must_use]
    pub fn when<T>(&self, condition: T) -> Throttle<K, Only<T, C>, R> {
        self.scoped(|scope| scope.when(condition))
    }

    /// Lets the requests for which `condition` holds pass, and does not count them.
    #[must_use]
    pub fn unless<T>(&self, condition: T) -> Throttle<K, Except<T, C>, R> {
        self.scoped(|scope| scope.unless(condition))
    }

    /// Sets what becomes of a request that lacks any part of the key. By default
    /// all such count as one upstream.
    #[must_use]
    pub fn missing(&self, missing: Missing) -> Self {
        self.scoped(|scope| scope.missing(missing))
    }

    /// Takes a request's rank from `rank`, a `Fn(&mut Req) -> Option<Rank>`. Where that gives none,
    /// the rank is the [current](Rank::current) one.
    #[must_use]
    pub fn rank_from<F>(&self, rank: F) -> Throttle<K, C, RankFrom<F, R>> {
        Throttle {
            engine: Arc::clone(&self.engine),
            scope: self.scope.clone(),
            ranker: RankFrom::new(self.ranker.clone(), rank),
        }
    }

    fn scoped<L, D>(&self, change: impl FnOnce(Scope<K, C>) -> Scope<L, D>) -> Throttle<L, D, R> {
        Throttle {
            engine: Arc::clone(&self.engine),
            ranker: self.ranker.clone(),
            scope: change(self.scope.clone()),
        }
    }
}

impl<K, C, R> Throttle<K, C, R> {
    /// Asks to make a call with no key, at the current rank. [`finish`](Permit::finish) the permit
    /// with how it went. A throttle sheds calls and never delays them, so there is no `acquire`.
    ///
    /// # Errors
    ///
    /// If the call should not be sent.
    pub fn try_acquire(&self) -> Result<Permit, Rejection> {
        self.try_acquire_for(Key::new())
    }

    /// Asks to make a call to the upstream `key`, at the current rank.
    ///
    /// # Errors
    ///
    /// If the call should not be sent.
    pub fn try_acquire_for<'k>(&self, key: impl Into<Key<'k>>) -> Result<Permit, Rejection> {
        let now = self.engine.common.clock.now();
        self.engine
            .admit(&key.into(), Rank::current().unwrap_or_default(), now)
    }

    /// A snapshot. It visits every key.
    pub fn stats(&self) -> ThrottleStats {
        let Upstreams {
            common,
            unkeyed,
            keyed,
        } = &*self.engine;
        let (config, totals) = (common.config.load(), common.counters.totals());
        let (now, upstreams) = (common.clock.now(), keyed.entries());
        let shares = upstreams.iter().map(|upstream| upstream.refusing(now));
        ThrottleStats {
            name: config.name.clone(),
            mode: config.mode,
            admitted: totals[Count::Admitted as usize],
            refused: totals[Count::Refused as usize],
            would_have_refused: totals[Count::WouldRefuse as usize],
            refused_upstream: totals[Count::RefusedUpstream as usize],
            refusing: shares.fold(unkeyed.refusing(now), f64::max),
            keys: upstreams.len(),
            evicted: keyed.evicted(),
        }
    }

    /// The settings in force.
    pub fn config(&self) -> ThrottleConfig {
        ThrottleConfig::clone(&self.engine.common.config.load())
    }

    /// Changes the settings. What has been counted stays.
    ///
    /// # Errors
    ///
    /// As [`ThrottleConfig::validate`], and then nothing changes.
    pub fn reconfigure(&self, config: ThrottleConfig) -> Result<(), ConfigError> {
        config.validate()?;
        let (common, max_keys) = (&self.engine.common, config.max_keys);
        common.config.store(Arc::new(config));
        self.engine.keyed.shrink_to(max_keys, common.clock.now());
        Ok(())
    }
}

impl Default for Throttle {
    fn default() -> Self {
        Self::from_valid(ThrottleConfig::default(), Clock::system())
    }
}

impl<Req, K, C, R> Gate<Req> for Throttle<K, C, R>
where
    Req: ?Sized,
    K: Selector<Req>,
    C: Condition<Req>,
    R: Ranker<Req>,
{
    fn admit(&self, request: &mut Req, _: Call) -> Decision {
        let engine = &*self.engine;
        if engine.common.config.load().mode == Mode::Off {
            return Decision::Admit(Permit::empty());
        }
        let rank = self.ranker.rank(request).rank();
        self.scope.admit(
            request,
            |key| engine.admit(key, rank, engine.common.clock.now()).into(),
            |rejection| engine.turn_away(rejection),
        )
    }
}

floodwall_core::needs_protocol!(Throttle<K, C, R>);

impl<K: Clone, C: Clone, R: Clone> Mechanism for Throttle<K, C, R> {
    type Layer<P> = GateLayer<Self, P>;

    fn layer_for<P>(&self, protocol: P) -> Self::Layer<P> {
        GateLayer::new(self.clone(), protocol)
    }
}

impl<K: Clone, C: Clone, R: Clone> ForService for Throttle<K, C, R> {}

impl<K, C, R> fmt::Debug for Throttle<K, C, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Throttle")
            .field("config", &self.config())
            .finish_non_exhaustive()
    }
}

impl Upstreams {
    fn admit(&self, key: &Key<'_>, rank: Rank, now: Timestamp) -> Result<Permit, Rejection> {
        let config = self.common.config.load();
        let new = || Upstream::new(self.common.clone(), now);
        let upstream = match key.parts() {
            _ if config.mode == Mode::Off => None,
            [] => Some(self.unkeyed.clone()),
            _ => (self.keyed.get(key))
                .or_else(|| self.keyed.get_or_insert(key, config.max_keys, now, new)),
        };
        upstream.map_or(Ok(Permit::empty()), |upstream| {
            upstream.admit(rank, &config, now)
        })
    }

    /// Refuses a request that has no upstream to ask, as far as the mode allows.
    #[cold]
    fn turn_away(&self, rejection: Rejection) -> Decision {
        let (config, counters) = (self.common.config.load(), &self.common.counters);
        if config.mode == Mode::Enforce {
            counters.increment(Count::Refused as usize);
            return Decision::Reject(rejection.with_rule(config.name.clone()));
        }
        counters.increment(Count::WouldRefuse as usize);
        Decision::Admit(Permit::empty())
    }
}
