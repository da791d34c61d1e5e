//! Which requests a limit covers.

use std::fmt;
use std::sync::Arc;

use floodwall_core::{Condition, Unready};

/// Covers every request.
#[derive(Clone, Copy, Debug, Default)]
pub struct Everything;

impl<Req: ?Sized> Condition<Req> for Everything {
    #[inline]
    fn holds(&self, _: &Req) -> bool {
        true
    }
}

/// Covers those of `F`'s requests for which `C` may hold.
pub type When<F, C> = Narrowed<F, C, true>;

/// Covers `F`'s requests, except those for which `C` holds.
pub type Unless<F, C> = Narrowed<F, C, false>;

/// Covers some of `F`'s requests. See [`When`] and [`Unless`].
pub struct Narrowed<F, C, const WANTED: bool>(Arc<(F, C)>);

impl<F, C, const WANTED: bool> Narrowed<F, C, WANTED> {
    #[doc(hidden)]
    pub fn new(wider: F, condition: C) -> Self {
        Self(Arc::new((wider, condition)))
    }
}

impl<Req: ?Sized, F, C, const WANTED: bool> Condition<Req> for Narrowed<F, C, WANTED>
where
    F: Condition<Req>,
    C: Condition<Req>,
{
    // Either way, a request that repeats a value with different contents is covered.
    #[inline]
    fn holds(&self, request: &Req) -> bool {
        let (wider, condition) = &*self.0;
        wider.holds(request)
            && match WANTED {
                true => condition.may_hold(request),
                false => !condition.holds(request),
            }
    }

    #[inline]
    fn prepare(&self, request: &mut Req) -> Result<(), Unready> {
        let (wider, condition) = &*self.0;
        wider.prepare(request)?;
        match wider.holds(request) {
            true => condition.prepare(request),
            false => Ok(()),
        }
    }
}

impl<F, C, const WANTED: bool> Clone for Narrowed<F, C, WANTED> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<F, C, const WANTED: bool> fmt::Debug for Narrowed<F, C, WANTED> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Narrowed").finish_non_exhaustive()
    }
}
