//! A limit as tower middleware.

use floodwall_core::{
    Call, Condition, Decision, ForService, Gate, GateLayer, Key, Mechanism, Selector, Timestamp,
};

use crate::charge::{Bucket, Charge, Claim};
use crate::settings::Snapshot;
use crate::{Limits, RateLimit, Rule};

impl RateLimit {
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
        if let Some(bucket) = Bucket::of(self, key.parts(), now)
            && let Some(permit) = bucket.try_admit(call, now)
        {
            return Decision::Admit(permit);
        }
        self.admit_in_full(key, made_for, call, now)
    }

    #[inline(never)]
    fn admit_in_full(
        &self,
        key: &Key<'_>,
        made_for: Option<&Snapshot>,
        call: Call,
        now: Timestamp,
    ) -> Decision {
        if let Some(bucket) = Bucket::of(self, key.parts(), now)
            && let Some(rejection) = bucket.try_refuse(key, now)
        {
            return Decision::Reject(rejection);
        }
        let mut charge = Charge::new();
        let claim = Claim::new(self, key.clone());
        charge.add(made_for.into_iter().fold(claim, Claim::made_for));
        charge.decide(call, now)
    }
}

impl<Req: ?Sized> Gate<Req> for RateLimit {
    #[inline]
    fn admit(&self, _: &mut Req, call: Call) -> Decision {
        self.0.one_sided.used_on(call.side());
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
