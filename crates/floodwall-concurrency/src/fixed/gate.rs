//! [`ConcurrencyLimit`] as tower middleware.

use floodwall_core::{
    Call, Condition, Decision, ForService, Gate, GateLayer, Key, Mechanism, PerKey, Permit,
    Rejection, Selector, Shared, Unready, Wait,
};

use super::common::Ask;
use super::{ConcurrencyLimit, Override};

impl<Req: ?Sized, C: Condition<Req>> Gate<Req> for ConcurrencyLimit<Shared, C> {
    #[inline]
    fn admit(&self, request: &mut Req, call: Call) -> Decision {
        match self.scope.covers(request) {
            Ok(true) => self.inner.admit(None, Override::new(), Ask::Layer(call)),
            Ok(false) => Decision::Admit(Permit::empty()),
            Err(Unready::Failed(rejection)) => self.turn_away(rejection),
            Err(unready) => unready.into(),
        }
    }
}

impl<Req: ?Sized, S, K, C> Gate<Req> for ConcurrencyLimit<PerKey<S, K>, C>
where
    S: Selector<Req>,
    K: Selector<Req>,
    C: Condition<Req>,
{
    fn admit(&self, request: &mut Req, call: Call) -> Decision {
        self.scope.admit_copies(
            request,
            |keys| match keys {
                [key] => self.admit_key(key.parts(), Override::new(), call),
                _ => self.admit_keys(keys, call),
            },
            |rejection| self.turn_away(rejection),
        )
    }
}

impl<K, C> ConcurrencyLimit<K, C> {
    /// Takes a slot under each of `keys`, one after another.
    #[cold]
    fn admit_keys(&self, keys: &[Key<'_>], call: Call) -> Decision {
        let mut taken = Permit::empty();
        for (at, key) in keys.iter().enumerate() {
            match self.admit_key(key.parts(), Override::new(), call) {
                Decision::Admit(slot) => taken.join(slot),
                Decision::Wait(slot) => {
                    let later: Vec<_> = keys[at + 1..]
                        .iter()
                        .cloned()
                        .map(Key::into_owned)
                        .collect();
                    let inner = self.inner.clone();
                    let wait = Wait::new(async move {
                        let mut taken = slot.await?;
                        for key in later {
                            let next =
                                inner.admit(Some(key.parts()), Override::new(), Ask::Layer(call));
                            taken = next.after(taken).in_turn().await?;
                        }
                        Ok(taken)
                    });
                    return Decision::Wait(wait).after(taken);
                }
                refusal => return refusal.after(taken),
            }
        }
        Decision::Admit(taken)
    }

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
