//! [`ConcurrencyLimit`] as tower middleware.

use floodwall_core::{
    Call, Condition, Decision, ForService, Gate, GateLayer, Mechanism, PerKey, Rejection, Selector,
    Shared,
};

use super::common::Ask;
use super::{ConcurrencyLimit, Override};

impl<Req: ?Sized, C: Condition<Req>> Gate<Req> for ConcurrencyLimit<Shared, C> {
    #[inline]
    fn admit(&self, request: &mut Req, call: Call) -> Decision {
        self.scope.admit(
            request,
            |_| self.inner.admit_shared(Ask::Layer(call)),
            |rejection| self.turn_away(rejection),
        )
    }
}

impl<Req: ?Sized, S, K, C> Gate<Req> for ConcurrencyLimit<PerKey<S, K>, C>
where
    S: Selector<Req>,
    K: Selector<Req>,
    C: Condition<Req>,
{
    fn admit(&self, request: &mut Req, call: Call) -> Decision {
        self.scope.admit(
            request,
            |key| self.admit_key(key.parts(), Override::new(), call),
            |rejection| self.turn_away(rejection),
        )
    }
}

impl<K, C> ConcurrencyLimit<K, C> {
    #[cold]
    fn turn_away(&self, rejection: Rejection) -> Decision {
        let common = &self.inner.common;
        common.turn_away(rejection, common.config.load().mode)
    }
}

floodwall_core::needs_protocol!(ConcurrencyLimit<K, C>);

impl<K: Clone, C: Clone> Mechanism for ConcurrencyLimit<K, C> {
    type Layer<P> = GateLayer<Self, P>;

    fn layer_for<P>(&self, protocol: P) -> Self::Layer<P> {
        GateLayer::new(self.clone(), protocol)
    }
}

impl<K: Clone, C: Clone> ForService for ConcurrencyLimit<K, C> {}
