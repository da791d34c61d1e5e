//! The client-side throttle.

mod config;
mod history;
mod upstream;

use std::fmt;
use std::sync::Arc;

use arc_swap::ArcSwap;
use floodwall_core::{
    Call, Clock, Condition, ConfigError, Counters, Decision, ForService, Gate, GateLayer, Key,
    Mechanism, Mode, Name, Permit, Rank, Rejection, Selector, Shared, Timestamp,
};

pub use self::config::ThrottleConfig;
use self::upstream::{Common, Count, Upstream};
use crate::scope::{self, Always, Fallback, Unless, When};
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
pub struct Throttle<S = Shared, C = Always, R = CurrentRank> {
    engine: Arc<Engine>,
    selector: S,
    condition: C,
    ranker: R,
}

/// Gives a request its [`Rank`]. Any `Fn(&Req) -> Rank` does.
pub trait Ranker<Req: ?Sized> {
    /// The rank of `request`.
    fn rank(&self, request: &Req) -> Rank;
}

/// The [`Ranker`] that gives every request the [current](Rank::current) rank, or else the default.
#[derive(Clone, Copy, Debug, Default)]
pub struct CurrentRank;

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
    pub would_refuse: u64,
    /// Calls that were sent, and refused by the upstream.
    pub refused_upstream: u64,
    /// The share of calls being refused now, for the key at which that is greatest.
    pub refusing: f64,
    /// Keys remembered.
    pub keys: usize,
    /// Keys forgotten to make room.
    pub evicted: u64,
}

struct Engine {
    common: Arc<Common>,
    unkeyed: Arc<Upstream>,
    keyed: Table<Upstream>,
}

impl Throttle {
    fn from_valid(config: ThrottleConfig, clock: Clock) -> Self {
        let common = Arc::new(Common {
            config: ArcSwap::from_pointee(config),
            clock,
            counters: Counters::default(),
        });
        let engine = Engine {
            unkeyed: Upstream::new(common.clone(), common.clock.now()),
            keyed: Table::new(),
            common,
        };
        Self {
            engine: Arc::new(engine),
            selector: Shared,
            condition: Always,
            ranker: CurrentRank,
        }
    }
}

impl<S, C, R> Throttle<S, C, R> {
    /// Throttles each value of `selector`, such as each host, by itself.
    pub fn per<T>(self, selector: T) -> Throttle<T, C, R> {
        self.map(|_, condition, ranker| (selector, condition, ranker))
    }

    /// Covers only the requests for which `condition` holds. Others pass and are not counted.
    pub fn when<T>(self, condition: T) -> Throttle<S, When<C, T>, R> {
        self.map(|selector, covered, ranker| (selector, When(covered, condition), ranker))
    }

    /// Lets the requests for which `condition` holds pass, and does not count them.
    pub fn unless<T>(self, condition: T) -> Throttle<S, Unless<C, T>, R> {
        self.map(|selector, covered, ranker| (selector, Unless(covered, condition), ranker))
    }

    /// Takes each request's rank from a function, in place of the [current](Rank::current) one.
    pub fn rank_by<T>(self, ranker: T) -> Throttle<S, C, T> {
        self.map(|selector, condition, _| (selector, condition, ranker))
    }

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
        self.engine.admit(&key.into(), CurrentRank.rank(&()), now)
    }

    /// Decides about a call whose key and rank are already known, at `now` on the throttle's clock.
    pub fn decide(&self, key: &Key<'_>, rank: Rank, _call: Call, now: Timestamp) -> Decision {
        self.engine.admit(key, rank, now).into()
    }

    /// A snapshot. It visits every key.
    pub fn stats(&self) -> ThrottleStats {
        let Engine {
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
            would_refuse: totals[Count::WouldRefuse as usize],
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

    fn map<T, D, Q>(self, change: impl FnOnce(S, C, R) -> (T, D, Q)) -> Throttle<T, D, Q> {
        let (selector, condition, ranker) = change(self.selector, self.condition, self.ranker);
        Throttle {
            engine: self.engine,
            selector,
            condition,
            ranker,
        }
    }
}

impl Default for Throttle {
    fn default() -> Self {
        Self::from_valid(ThrottleConfig::default(), Clock::system())
    }
}

impl<Req, S, C, R> Gate<Req> for Throttle<S, C, R>
where
    Req: ?Sized,
    S: Selector<Req>,
    C: Condition<Req>,
    R: Ranker<Req>,
{
    fn admit(&self, request: &mut Req, call: Call) -> Decision {
        let config = self.engine.common.config.load();
        if config.mode == Mode::Off {
            return Decision::Admit(Permit::empty());
        }
        let fallback = || Fallback {
            name: config.name.clone(),
            mode: config.mode,
            missing: config.missing,
        };
        let rank = self.ranker.rank(request);
        let decide = |key: &Key<'_>| self.decide(key, rank, call, self.engine.common.clock.now());
        scope::with_key(request, &self.selector, &self.condition, fallback, decide)
    }
}

impl<S: Clone, C: Clone, R: Clone> Mechanism for Throttle<S, C, R> {
    type Layer<P> = GateLayer<Self, P>;

    fn layer_for<P>(&self, protocol: P) -> Self::Layer<P> {
        GateLayer::new(self.clone(), protocol)
    }
}

impl<S: Clone, C: Clone, R: Clone> ForService for Throttle<S, C, R> {}

impl<S, C, R> fmt::Debug for Throttle<S, C, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Throttle")
            .field("config", &self.config())
            .finish_non_exhaustive()
    }
}

impl<Req: ?Sized> Ranker<Req> for CurrentRank {
    fn rank(&self, _: &Req) -> Rank {
        Rank::current().unwrap_or_default()
    }
}

impl<Req: ?Sized, F: Fn(&Req) -> Rank> Ranker<Req> for F {
    fn rank(&self, request: &Req) -> Rank {
        self(request)
    }
}

impl Engine {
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
}
