//! [`ConcurrencyLimit`] as tower middleware.

use std::fmt;
use std::sync::Arc;

use floodwall_core::{
    Call, Condition, Decision, ForService, Gate, GateLayer, Key, Mechanism, Missing, NoKey, Permit,
    Reason, Rejection, Selector, Shared, Unready,
};

use super::common::Ask;
use super::{ConcurrencyLimit, Override};

/// Marks a handle that tells requests apart by the selector `S`.
pub struct PerKey<S>(Arc<S>);

impl<S> PerKey<S> {
    #[doc(hidden)]
    pub fn new(selector: S) -> Self {
        Self(Arc::new(selector))
    }
}

impl<Req: ?Sized, S: Selector<Req>> Selector<Req> for PerKey<S> {
    #[inline]
    fn select<'a>(&'a self, request: &'a Req, key: &mut Key<'a>) -> Result<(), NoKey> {
        self.0.select(request, key)
    }

    #[inline]
    fn prepare(&self, request: &mut Req) -> Result<(), Unready> {
        self.0.prepare(request)
    }
}

impl<S> Clone for PerKey<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S> fmt::Debug for PerKey<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PerKey").finish_non_exhaustive()
    }
}

impl<Req: ?Sized, F: Condition<Req>> Gate<Req> for ConcurrencyLimit<Shared, F> {
    #[inline]
    fn admit(&self, request: &mut Req, call: Call) -> Decision {
        match self.covers(request) {
            Ok(true) => self.inner.admit_shared(Ask::Layer(call)),
            Ok(false) => Decision::Admit(Permit::empty()),
            Err(unready) => self.unreadable(unready),
        }
    }
}

impl<Req: ?Sized, S, F> Gate<Req> for ConcurrencyLimit<PerKey<S>, F>
where
    S: Selector<Req>,
    F: Condition<Req>,
{
    fn admit(&self, request: &mut Req, call: Call) -> Decision {
        self.admit_by_key(request, call)
            .unwrap_or_else(|unready| self.unreadable(unready))
    }
}

impl<K, F> ConcurrencyLimit<K, F> {
    #[inline]
    fn covers<Req: ?Sized>(&self, request: &mut Req) -> Result<bool, Unready>
    where
        F: Condition<Req>,
    {
        self.filter.prepare(request)?;
        Ok(self.filter.holds(request))
    }

    fn admit_by_key<Req: ?Sized>(&self, request: &mut Req, call: Call) -> Result<Decision, Unready>
    where
        K: Selector<Req>,
        F: Condition<Req>,
    {
        if !self.covers(request)? {
            return Ok(Decision::Admit(Permit::empty()));
        }
        self.key.prepare(request)?;
        let mut key = Key::new();
        if let Err(no_key) = self.key.select(request, &mut key) {
            match (no_key, self.inner.common.config.load().missing) {
                (NoKey::Absent, Missing::Skip) => return Ok(Decision::Admit(Permit::empty())),
                (NoKey::Absent, Missing::Reject) => {
                    return Err(Unready::Failed(Rejection::new(Reason::MissingKey)));
                }
                _ => key.truncate(0),
            }
        }
        Ok(self.admit_key(key.parts(), Override::default(), call))
    }

    #[cold]
    fn unreadable(&self, unready: Unready) -> Decision {
        let common = &self.inner.common;
        let mode = common.config.load().mode;
        match unready {
            Unready::Failed(rejection) => common.turn_away(rejection, mode),
            pending => pending.into(),
        }
    }
}

impl<K: Clone, F: Clone> Mechanism for ConcurrencyLimit<K, F> {
    type Layer<P> = GateLayer<Self, P>;

    fn layer_for<P>(&self, protocol: P) -> Self::Layer<P> {
        GateLayer::new(self.clone(), protocol)
    }
}

impl<K: Clone, F: Clone> ForService for ConcurrencyLimit<K, F> {}
