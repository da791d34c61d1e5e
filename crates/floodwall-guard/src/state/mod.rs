//! One policy in the form that requests meet: its rules, their indexes and their mechanisms.

mod admission;
mod breakers;
mod limits;
mod removed;
#[cfg(feature = "redis")]
mod store;
mod traffic;

use std::sync::Arc;

use floodwall_breaker::{Breaker, Transition};
use floodwall_core::{
    Call, Clock, ConfigError, Decision, KeyMemory, Permit, Rank, Rejection, Side, Unready,
};
use floodwall_degrade::{Degrade, DegradeConfig, TierHandle};
use floodwall_http::__private::{OneSided, rank_value};
use floodwall_http::{BodyReader, BodyReaderConfig, Head, RANK_HEADER, Refusal};

use self::admission::AdmissionRule;
use self::breakers::Breakers;
pub(crate) use self::limits::{Cover, Covers, Limits, Progress, Step};
pub use self::limits::{LimitHandle, LimitStats};
pub(crate) use self::removed::Removed;
use self::traffic::Traffic;
use crate::compile::CompiledPolicy;
use crate::compile::routes::FirstOf;
use crate::policy::diagnostic::{Diagnostic, Setting};
use crate::policy::input::Input;
use crate::{Policy, PolicyError};

pub(crate) const VALID: &str = "a plan has only valid settings";

pub(crate) struct LivePolicy {
    pub(crate) policy: Arc<Policy>,
    pub(crate) clock: Clock,
    pub(crate) limits: Limits,
    pub(crate) breakers: Breakers,
    pub(crate) admission: Option<AdmissionRule>,
    traffic: Arc<Traffic>,
    #[cfg(feature = "redis")]
    pub(crate) store: Option<floodwall_redis::RedisStore>,
    exempt: FirstOf<()>,
    tiers: FirstOf<TierHandle>,
    no_tier: TierHandle,
    /// Each class's priority.
    classes: FirstOf<u8>,
    one_sided: OneSided,
}

/// What lasts as long as a guard, whatever its policy.
pub(crate) struct Resources {
    pub(crate) clock: Clock,
    pub(crate) degrade: Degrade,
    pub(crate) body: BodyReader,
    pub(crate) key_memory: KeyMemory,
    pub(crate) removed_limits: Removed<LimitHandle>,
    pub(crate) removed_breakers: Removed<Breaker>,
    pub(crate) traffic: Arc<Traffic>,
    pub(crate) hooks: Hooks,
    /// The tiers whose fallbacks are functions.
    pub(crate) coded_fallbacks: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Hooks {
    pub(crate) renderer: Option<Renderer>,
    pub(crate) circuit_listeners: Vec<CircuitListener>,
}

pub(crate) type Renderer = Arc<dyn Fn(&Rejection) -> Refusal + Send + Sync>;
type CircuitListener = Arc<dyn Fn(&Transition) + Send + Sync>;

impl Resources {
    pub(crate) fn new(clock: Clock, hooks: Hooks) -> Self {
        const DEFAULTS: &str = "the defaults are valid";
        Self {
            degrade: DegradeConfig::new()
                .build_with_clock(clock.clone())
                .expect(DEFAULTS),
            body: BodyReaderConfig::new()
                .build_with_clock(clock.clone())
                .expect(DEFAULTS),
            key_memory: KeyMemory::new(usize::MAX),
            removed_limits: Removed::default(),
            removed_breakers: Removed::default(),
            traffic: Arc::default(),
            coded_fallbacks: Vec::new(),
            hooks,
            clock,
        }
    }

    /// Frees the state of rules that were removed long enough ago.
    pub(crate) fn expire_removed(&self) {
        self.removed_limits.expire(self.clock.now());
        self.removed_breakers.expire(self.clock.now());
    }
}

impl LivePolicy {
    /// Checks `input`, and changes nothing.
    pub(crate) fn plan(
        input: &Input,
        resources: &Resources,
    ) -> Result<CompiledPolicy, PolicyError> {
        let coded: Vec<_> = resources
            .coded_fallbacks
            .iter()
            .map(String::as_str)
            .collect();
        CompiledPolicy::new(input, &resources.body, &coded)
    }

    /// Checks `input`, and then sets up its mechanisms or changes those of `old`.
    pub(crate) fn install(
        input: &Input,
        resources: &Resources,
        old: Option<&Self>,
    ) -> Result<Self, PolicyError> {
        #[cfg_attr(not(feature = "redis"), expect(unused_mut))]
        let mut plan = Self::plan(input, resources)?;

        // Only these depend on the machine, and none changes anything if it fails.
        let failed = |section, error: ConfigError| {
            let at = Setting::top(section).at(error.setting());
            PolicyError::new(input.locate(vec![Diagnostic::error(at, error.problem())]))
        };
        let admission = plan.admission.map(admission::with_pressure).transpose();
        let admission = admission.map_err(|error| failed("pressure", error))?;
        #[cfg(feature = "redis")]
        let store =
            store::prepare(input, &resources.clock, old).map_err(|error| failed("store", error))?;
        let Resources { clock, degrade, .. } = resources;
        resources
            .traffic
            .across(degrade, || degrade.reconfigure(plan.degrade.config))
            .map_err(|error| failed("degrade", error))?;

        #[cfg(feature = "redis")]
        let store = store.install(&mut plan.limits);
        resources.body.reconfigure(plan.body).expect(VALID);
        resources.key_memory.set_limit(plan.key_memory);
        let kept = old.and_then(|old| old.admission.as_ref());
        let admission = admission.map(|plan| AdmissionRule::install(plan, clock, kept));
        if let (Some(removed), None) = (kept, &admission) {
            removed.retire();
        }
        let strain = admission.as_ref().map(|rule| rule.admission.clone());
        degrade.set_admission_strain(move || {
            strain
                .as_ref()
                .is_some_and(|admission| admission.is_strained())
        });
        let tiers = plan.degrade.tiers.into_iter();
        Ok(Self {
            one_sided: crate::compile::one_sided(&plan.policy),
            policy: plan.policy,
            clock: clock.clone(),
            #[cfg(feature = "redis")]
            store,
            limits: Limits::install(
                plan.limits,
                clock,
                &resources.key_memory,
                old.map(|old| (&old.limits, &resources.removed_limits)),
            ),
            breakers: Breakers::install(plan.breakers, resources, old.map(|old| &old.breakers)),
            admission,
            traffic: resources.traffic.clone(),
            exempt: FirstOf::new(plan.exempt.into_iter().map(|scope| (scope, ()))),
            tiers: FirstOf::new(
                tiers.filter_map(|(name, scope)| Some((scope, degrade.tier(&name)?))),
            ),
            no_tier: degrade.no_tier(),
            classes: FirstOf::new(
                plan.classes
                    .into_iter()
                    .map(|class| (class.scope, class.priority)),
            ),
        })
    }

    /// The request's tier, or `None` if it is exempt.
    #[inline]
    pub(crate) fn tier(&self, head: &mut Head) -> Result<Option<&TierHandle>, Unready> {
        // A deferred write may have matched by its credentials, which it no longer has.
        if let Some(name) = deferring_tier(head)
            && let Some(tier) = self.tiers.values().find(|tier| tier.name() == name)
        {
            return Ok(Some(tier));
        }
        if self.exempt.find(head)?.is_some() {
            return Ok(None);
        }
        Ok(Some(self.tiers.find(head)?.unwrap_or(&self.no_tier)))
    }

    /// Asks the limits. A deferred write has passed them already.
    #[inline]
    pub(crate) fn take(
        &self,
        head: &mut Head,
        call: Call,
        progress: Option<Box<Progress>>,
    ) -> Step {
        match self.limits.is_idle() || is_deferred(head) {
            true => Step::Decided(Decision::Admit(Permit::empty())),
            false => self.limits.take(head, call, &self.clock, progress),
        }
    }

    /// Counts a refusal that comes before the request's tier, and gives it the rule's own answer.
    pub(crate) fn refuse(&self, rejection: Rejection) -> Rejection {
        self.traffic.count_refusal();
        self.limits.attach_refusal(rejection)
    }

    /// Asks the breakers and admission, whose refusals the request's tier may replace.
    #[inline]
    pub(crate) fn admit(&self, head: &mut Head, call: Call) -> Decision {
        self.one_sided.used_on(call.side());
        let rank = match self.rank(head, call.side()) {
            Ok(rank) => rank,
            Err(unready) => return unready.into(),
        };
        let mut permit = Permit::empty();
        rank.into_iter().for_each(|rank| permit.set_rank(rank));
        if self.breakers.is_idle() && self.admission.is_none() {
            return Decision::Admit(permit);
        }
        // A tier may have waited for the body since the limits read the clock.
        let now = self.clock.now();
        let decision = match (
            self.breakers.admit(head, call.side(), now, &mut permit),
            &self.admission,
        ) {
            (Err(decision), _) => decision,
            (Ok(()), None) => return Decision::Admit(permit),
            (Ok(()), Some(admission)) => {
                let rank = rank.or_else(Rank::current).unwrap_or_default();
                admission
                    .admit(head, rank, call, now)
                    .unwrap_or_else(Decision::from)
            }
        };
        decision.after(permit)
    }

    /// The request's rank, if it is not just its tier's.
    #[inline]
    fn rank(&self, head: &mut Head, side: Side) -> Result<Option<Rank>, Unready> {
        let trust = self.admission.as_ref().filter(|_| side == Side::Server);
        if let Some(rank) = trust.and_then(|admission| admission.trust.read(head)) {
            return Ok((!is_deferred(head)).then_some(rank));
        }
        let Some(&priority) = self.classes.find(head)?.filter(|_| !is_deferred(head)) else {
            return Ok(None);
        };
        let rank = Rank::clamped(Rank::current().unwrap_or_default().level(), priority);
        // A client's protocol has written the rank before the class was known.
        if side == Side::Client
            && let Some(sent) = head.headers_mut().get_mut(RANK_HEADER)
        {
            *sent = rank_value(rank);
        }
        Ok(Some(rank))
    }
}

#[inline]
fn is_deferred(head: &Head) -> bool {
    deferring_tier(head).is_some()
}

#[cfg(feature = "journal")]
#[inline]
fn deferring_tier(head: &Head) -> Option<&str> {
    let write = head.extensions().get::<floodwall_degrade::Replayed>()?;
    Some(write.tier())
}

#[cfg(not(feature = "journal"))]
#[inline]
fn deferring_tier(_: &Head) -> Option<&str> {
    None
}
