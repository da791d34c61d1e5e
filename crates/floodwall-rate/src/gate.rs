//! A limit and a rule as tower middleware.

use std::slice;

use floodwall_core::{
    Call, Condition, Decision, ForService, Gate, GateLayer, Key, KeyPart, Mechanism, Permit,
    Rejection, Selector, Timestamp,
};

use crate::charge::{Bucket, Charge, Claim};
use crate::limits::{admit_all, charge};
use crate::rule::Parts;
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
        self.admit_key_under(key.parts(), None, call, now)
    }

    /// The same, with the settings that the request was [read for](Claim::made_for).
    #[inline]
    #[doc(hidden)]
    pub fn admit_key_under(
        &self,
        key: &[KeyPart<'_>],
        made_for: Option<&Snapshot>,
        call: Call,
        now: Timestamp,
    ) -> Decision {
        self.admit_parts(key, made_for, call, || now)
    }

    #[inline(always)]
    fn admit_parts(
        &self,
        key: &[KeyPart<'_>],
        made_for: Option<&Snapshot>,
        call: Call,
        now: impl Fn() -> Timestamp,
    ) -> Decision {
        let Some(bucket) = Bucket::of(self, key, &now) else {
            return self.admit_in_full(key, made_for, call, now());
        };
        match bucket.try_admit(call) {
            Some(permit) => Decision::Admit(permit),
            None => self.admit_in_full(key, made_for, call, bucket.now),
        }
    }

    #[inline(never)]
    fn admit_in_full(
        &self,
        parts: &[KeyPart<'_>],
        made_for: Option<&Snapshot>,
        call: Call,
        now: Timestamp,
    ) -> Decision {
        let mut key = Key::new();
        parts.iter().for_each(|part| key.push(part.clone()));
        if let Some(bucket) = Bucket::of(self, parts, || now)
            && let Some(rejection) = bucket.try_refuse(&key)
        {
            return Decision::Reject(rejection);
        }
        let mut charge = Charge::new();
        let claim = Claim::new(self, key);
        charge.add(made_for.into_iter().fold(claim, Claim::made_for));
        charge.decide(call, now)
    }
}

impl<Req: ?Sized> Gate<Req> for RateLimit {
    #[inline]
    fn admit(&self, _: &mut Req, call: Call) -> Decision {
        self.0.one_sided.used_on(call.side());
        if call.prepaid().is_some() {
            return Decision::Admit(Permit::empty());
        }
        self.admit_parts(&[], None, call, || self.0.clock.now())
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

impl<Req: ?Sized + 'static> Rule<Req> {
    /// Charges each request to this rule and to `other`, or to neither.
    pub fn and(&self, other: impl Into<Self>) -> Limits<Req> {
        [self.clone(), other.into()].into_iter().collect()
    }

    /// Charges `request` with no tower, as [`Limits::charge`] does.
    ///
    /// # Errors
    ///
    /// If this limit or one that it is within refuses. Nothing is charged then.
    pub async fn charge(&self, request: &mut Req) -> Result<Permit, Rejection> {
        charge(self, request).await
    }

    /// Decides about a request whose key takes work to find.
    #[inline(never)]
    fn admit_selected(
        &self,
        selector: &dyn Selector<Req>,
        request: &mut Req,
        call: Call,
    ) -> Decision {
        if let Err(unready) = selector.prepare(request) {
            return unready.into();
        }
        let mut key = Key::new();
        if selector.select(request, &mut key).is_ok() {
            return self
                .limit()
                .admit_key(&key, call, self.limit().clock().now());
        }
        drop(key);
        admit_all(slice::from_ref(self), request, call)
    }
}

impl<Req: ?Sized + 'static> Gate<Req> for Rule<Req> {
    #[inline]
    fn admit(&self, request: &mut Req, call: Call) -> Decision {
        let Parts { limit, key, .. } = &*self.0;
        self.0.used_on(call.side());
        let selector = match key.as_slice() {
            _ if call.prepaid().is_some() => {
                return admit_all(slice::from_ref(self), request, call);
            }
            [selector] if self.0.has_only_a_key() && limit.is_plain() => &**selector,
            _ => return admit_all(slice::from_ref(self), request, call),
        };
        if let Some(part) = &selector.select_quickly(request) {
            return limit.admit_parts(slice::from_ref(part), None, call, || limit.clock().now());
        }
        self.admit_selected(selector, request, call)
    }
}

floodwall_core::needs_protocol!(Rule<Req: ?Sized>);

impl<Req: ?Sized> Mechanism for Rule<Req> {
    type Layer<P> = GateLayer<Self, P>;

    fn layer_for<P>(&self, protocol: P) -> Self::Layer<P> {
        GateLayer::new(self.clone(), protocol)
    }
}

impl<Req> ForService for Rule<Req> {}
