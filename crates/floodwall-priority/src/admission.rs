use std::fmt;
use std::sync::Arc;

use floodwall_concurrency::slots::{at_once, in_turn};
use floodwall_concurrency::{Everything, PerKey, Unless};
use floodwall_core::{
    Call, Clock, Condition, ConfigError, Decision, ForService, Gate, GateLayer, Key, KeyPart,
    Mechanism, Permit, Rank, Rejection, Selector, Shared, Timestamp, Unready,
};

use crate::engine::Engine;
use crate::scheduler::Ask;
use crate::{AdmissionConfig, AdmissionStats, Class, Inherited, RankFrom, Ranker};

/// Limits work in flight, and gives each free slot to the waiting request of the first rank.
/// Clones share the slots and the queue.
///
/// A request's rank starts as the [current](Rank::current) one: its tier's on a server behind a
/// degradation layer, and the rank of the request being served on a client. Failing that it is
/// [`Rank::DEFAULT`]. A [class](Self::class) then sets its priority.
///
/// A refusal is [`Overloaded`](floodwall_core::Reason::Overloaded), or
/// [`DeadlineTooShort`](floodwall_core::Reason::DeadlineTooShort) if the caller's `grpc-timeout`
/// cannot be met.
#[derive(Clone)]
pub struct Admission<R = Inherited, K = Shared, F = Everything> {
    engine: Arc<Engine>,
    ranker: R,
    fair_by: K,
    filter: F,
}

/// The adaptive limit, with no classes.
impl Default for Admission {
    fn default() -> Self {
        Self::from_valid(AdmissionConfig::default(), Clock::system())
    }
}

impl Admission {
    /// Admission with a fixed number of slots. [`default`](Self::default) finds the number itself.
    pub fn new(limit: usize) -> Self {
        Self::from_valid(AdmissionConfig::default().limit(limit), Clock::system())
    }

    pub(crate) fn from_valid(config: AdmissionConfig, clock: Clock) -> Self {
        Self {
            engine: Arc::new(Engine::new(config, clock)),
            ranker: Inherited,
            fair_by: Shared,
            filter: Everything,
        }
    }
}

impl<R, K, F> Admission<R, K, F> {
    /// Gives `priority`, from 1 (first) to 9, to requests for which `condition` holds. A number
    /// outside that range is the nearest within it. Of several matching classes the first in
    /// priority wins, and a request in no class has priority 5.
    ///
    /// The condition should read what authentication has set, not what a caller can choose.
    pub fn class<C>(self, priority: u8, condition: C) -> Admission<Class<R, C>, K, F> {
        self.map_ranker(|earlier| Class::new(earlier, priority, condition))
    }

    /// Takes a request's whole rank from `rank`, a `Fn(&mut Req) -> Option<Rank>`. Where that gives
    /// one, classes do not apply. Of several such functions, the first that gives one wins.
    pub fn rank_from<G>(self, rank: G) -> Admission<RankFrom<R, G>, K, F> {
        self.map_ranker(|earlier| RankFrom::new(earlier, rank))
    }

    /// Makes the values of `selector` take turns within each rank, so that one noisy tenant cannot
    /// starve the others. Requests with no value take one turn between them.
    pub fn fair_by<S>(self, selector: S) -> Admission<R, PerKey<S>, F> {
        Admission {
            engine: self.engine,
            ranker: self.ranker,
            fair_by: PerKey::new(selector),
            filter: self.filter,
        }
    }

    /// Lets requests for which `condition` holds pass without a slot, as long polls and health
    /// checks should. They still have a rank.
    pub fn unless<C>(self, condition: C) -> Admission<R, K, Unless<F, C>> {
        Admission {
            engine: self.engine,
            ranker: self.ranker,
            fair_by: self.fair_by,
            filter: Unless::new(self.filter, condition),
        }
    }

    /// Takes a slot at the [current](Rank::current) rank. Dropping the permit counts as a success,
    /// and [`Permit::finish`] can say otherwise.
    ///
    /// # Errors
    ///
    /// If none is free.
    pub fn try_acquire(&self) -> Result<Permit, Rejection> {
        self.try_acquire_at(Rank::current().unwrap_or_default())
    }

    /// Takes a slot at `rank`.
    ///
    /// # Errors
    ///
    /// If none is free.
    pub fn try_acquire_at(&self, rank: Rank) -> Result<Permit, Rejection> {
        at_once(self.engine.admit(rank, &[], Ask::Now, self.engine.now()))
    }

    /// Waits for a slot at the [current](Rank::current) rank. The place in the queue is taken by
    /// this call, and given up by dropping the future.
    ///
    /// # Errors
    ///
    /// If the request is shed.
    pub fn acquire(&self) -> impl Future<Output = Result<Permit, Rejection>> + Send + use<R, K, F> {
        self.acquire_at(Rank::current().unwrap_or_default())
    }

    /// Waits for a slot at `rank`.
    ///
    /// # Errors
    ///
    /// If the request is shed.
    pub fn acquire_at(
        &self,
        rank: Rank,
    ) -> impl Future<Output = Result<Permit, Rejection>> + Send + use<R, K, F> {
        in_turn(
            self.engine
                .admit(rank, &[], Ask::Patiently, self.engine.now()),
        )
    }

    /// Waits for a slot at the [current](Rank::current) rank, taking turns with other keys.
    ///
    /// # Errors
    ///
    /// If the request is shed.
    pub fn acquire_for<'a, T: Into<Key<'a>>>(
        &self,
        key: T,
    ) -> impl Future<Output = Result<Permit, Rejection>> + Send + use<R, K, F, T> {
        let (rank, now) = (Rank::current().unwrap_or_default(), self.engine.now());
        in_turn(
            self.engine
                .admit(rank, key.into().parts(), Ask::Patiently, now),
        )
    }

    /// Decides about a call whose rank and fairness key are already known, as the layer would.
    ///
    /// `now` must be a fresh reading of this handle's clock, and the service must be called as soon
    /// as there is a permit: the time from then on is taken to be the service's.
    #[inline]
    pub fn admit_ranked(
        &self,
        rank: Rank,
        fair_key: &[KeyPart<'_>],
        call: Call,
        now: Timestamp,
    ) -> Decision {
        self.engine.admit(rank, fair_key, Ask::Layer(call), now)
    }

    /// Whether, within the last second, a request was shed or pressure held the limit down. It takes
    /// no lock, so handlers can ask on every request and skip optional work.
    pub fn is_strained(&self) -> bool {
        self.engine.is_strained()
    }

    /// The settings in force.
    pub fn config(&self) -> AdmissionConfig {
        AdmissionConfig::clone(&self.engine.config())
    }

    /// Changes the settings, and keeps what the adaptive limit has learnt. Nothing in flight is
    /// cancelled: after a cut, nothing starts until there is room, and after a raise, waiters start
    /// at once and in order.
    ///
    /// # Errors
    ///
    /// As [`AdmissionConfig::validate`]. The old settings then stay.
    pub fn reconfigure(&self, config: AdmissionConfig) -> Result<(), ConfigError> {
        config.validate()?;
        self.engine.reconfigure(config);
        Ok(())
    }

    /// What it is doing, and has done since it was built.
    pub fn stats(&self) -> AdmissionStats {
        self.engine.stats()
    }

    fn map_ranker<T>(self, map: impl FnOnce(R) -> T) -> Admission<T, K, F> {
        Admission {
            engine: self.engine,
            ranker: map(self.ranker),
            fair_by: self.fair_by,
            filter: self.filter,
        }
    }

    #[inline]
    fn decide<Req: ?Sized>(&self, request: &mut Req, call: Call) -> Result<Decision, Unready>
    where
        R: Ranker<Req>,
        K: Selector<Req>,
        F: Condition<Req>,
    {
        self.ranker.prepare(request)?;
        self.filter.prepare(request)?;
        let takes_slot = self.filter.holds(request);
        if takes_slot {
            self.fair_by.prepare(request)?;
        }
        let rank = self.ranker.rank(request).rank();
        if !takes_slot {
            let mut permit = Permit::empty();
            permit.set_rank(rank);
            return Ok(Decision::Admit(permit));
        }
        let mut key = Key::new();
        if self.fair_by.select(request, &mut key).is_err() {
            key.truncate(0);
        }
        Ok(self.admit_ranked(rank, key.parts(), call, self.engine.now()))
    }
}

impl<Req: ?Sized, R, K, F> Gate<Req> for Admission<R, K, F>
where
    R: Ranker<Req>,
    K: Selector<Req>,
    F: Condition<Req>,
{
    #[inline]
    fn admit(&self, request: &mut Req, call: Call) -> Decision {
        self.decide(request, call).unwrap_or_else(Decision::from)
    }
}

impl<R: Clone, K: Clone, F: Clone> Mechanism for Admission<R, K, F> {
    type Layer<P> = GateLayer<Self, P>;

    fn layer_for<P>(&self, protocol: P) -> Self::Layer<P> {
        GateLayer::new(self.clone(), protocol)
    }
}

impl<R: Clone, K: Clone, F: Clone> ForService for Admission<R, K, F> {}

impl<R, K, F> fmt::Debug for Admission<R, K, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admission")
            .field("config", &self.config())
            .finish_non_exhaustive()
    }
}
