//! Which requests a gate covers, and under which key.

use std::slice;
use std::sync::Arc;

use crate::__private::KeyCopies;
use crate::{
    Condition, Decision, Key, Missing, NoKey, Permit, Reason, Rejection, Selector, Shared, Unready,
};

/// What a rule does to the requests that it covers. That decides how a repeated value counts: it
/// must neither escape a restriction nor earn a privilege.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Effect {
    /// The rule limits them, or ranks them low.
    #[default]
    Restricts,
    /// The rule exempts them, or ranks them high.
    Grants,
}

impl Effect {
    /// The effect of a level or a priority. One that is no worse than the default is a privilege.
    pub fn of_place(place: u8, default: u8) -> Self {
        match place <= default {
            true => Self::Grants,
            false => Self::Restricts,
        }
    }

    /// Whether a rule with these conditions covers the request. Each is prepared only if the earlier
    /// ones leave the answer open.
    #[inline]
    pub fn covers<'c, Req: ?Sized, C: Condition<Req> + ?Sized>(
        self,
        when: impl IntoIterator<Item = &'c C>,
        unless: impl IntoIterator<Item = &'c C>,
        request: &mut Req,
    ) -> Result<bool, Unready> {
        for condition in when {
            condition.prepare(request)?;
            if !self.includes(condition, request) {
                return Ok(false);
            }
        }
        for condition in unless {
            condition.prepare(request)?;
            if self.excludes(condition, request) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[inline]
    fn includes<Req: ?Sized>(self, when: &(impl Condition<Req> + ?Sized), request: &Req) -> bool {
        match self {
            Self::Restricts => when.may_hold(request),
            Self::Grants => when.holds(request),
        }
    }

    #[inline]
    fn excludes<Req: ?Sized>(self, unless: &(impl Condition<Req> + ?Sized), request: &Req) -> bool {
        match self {
            Self::Restricts => unless.holds(request),
            Self::Grants => unless.may_hold(request),
        }
    }
}

/// What a handle's `per`, `when`, `unless` and `missing` have built up.
#[derive(Clone, Debug)]
pub struct Scope<K = Shared, C = Always> {
    selector: K,
    condition: C,
    missing: Missing,
}

impl Scope {
    /// Every request, under one key.
    pub const ALL: Self = Self {
        selector: Shared,
        condition: Always,
        missing: Missing::Shared,
    };
}

impl<K, C> Scope<K, C> {
    /// Adds the value of `selector` to the key.
    pub fn per<S>(self, selector: S) -> Scope<PerKey<S, K>, C> {
        Scope {
            selector: PerKey(Arc::new((self.selector, selector))),
            condition: self.condition,
            missing: self.missing,
        }
    }

    /// Keeps the requests for which `condition` may hold.
    pub fn when<T>(self, condition: T) -> Scope<K, Only<T, C>> {
        self.narrow(|wider| Only(Arc::new((wider, condition))))
    }

    /// Leaves out the requests for which `condition` holds.
    pub fn unless<T>(self, condition: T) -> Scope<K, Except<T, C>> {
        self.narrow(|wider| Except(Arc::new((wider, condition))))
    }

    /// Sets what becomes of a request that lacks any part of the key.
    pub fn missing(self, missing: Missing) -> Self {
        Self { missing, ..self }
    }

    /// Calls `decide` with the key of a request that is covered, and `turn_away` if the request
    /// cannot be read or must have the key that it lacks.
    #[inline]
    pub fn admit<Req: ?Sized>(
        &self,
        request: &mut Req,
        decide: impl FnOnce(&Key<'_>) -> Decision,
        turn_away: impl FnOnce(Rejection) -> Decision,
    ) -> Decision
    where
        K: Selector<Req>,
        C: Condition<Req>,
    {
        self.admit_or(
            request,
            |_| Some(vec![Key::new()]),
            |keys| decide(&keys[0]),
            turn_away,
        )
    }

    /// As [`admit`](Self::admit), but a request whose copies of a value differ has a key for each.
    #[inline]
    pub fn admit_copies<Req: ?Sized>(
        &self,
        request: &mut Req,
        decide: impl FnOnce(&[Key<'_>]) -> Decision,
        turn_away: impl FnOnce(Rejection) -> Decision,
    ) -> Decision
    where
        K: Selector<Req>,
        C: Condition<Req>,
    {
        self.admit_or(
            request,
            |request| KeyCopies::find(|keys| self.selector.select_copies(request, keys)),
            decide,
            turn_away,
        )
    }

    #[inline]
    fn admit_or<'a, Req: ?Sized>(
        &'a self,
        request: &'a mut Req,
        on_conflict: impl FnOnce(&'a Req) -> Option<Vec<Key<'a>>>,
        decide: impl FnOnce(&[Key<'_>]) -> Decision,
        turn_away: impl FnOnce(Rejection) -> Decision,
    ) -> Decision
    where
        K: Selector<Req>,
        C: Condition<Req>,
    {
        match self.covers(request) {
            Ok(true) => {}
            Ok(false) => return Decision::Admit(Permit::empty()),
            Err(Unready::Failed(rejection)) => return turn_away(rejection),
            Err(Unready::Pending(pause)) => return Decision::AskAgain(pause),
        }
        let mut key = Key::new();
        match (self.select(request, &mut key), self.missing) {
            (Err(NoKey::Absent), Missing::Skip) => Decision::Admit(Permit::empty()),
            (Err(NoKey::Absent), Missing::Reject) => turn_away(Rejection::new(Reason::MissingKey)),
            (Err(NoKey::Conflicting), _) => match on_conflict(request) {
                Some(keys) => decide(&keys),
                None => turn_away(Rejection::new(Reason::MissingKey)),
            },
            _ => decide(slice::from_ref(&key)),
        }
    }

    /// Whether the request is covered. If so, it is ready for [`select`](Self::select).
    #[inline]
    pub fn covers<Req: ?Sized>(&self, request: &mut Req) -> Result<bool, Unready>
    where
        K: Selector<Req>,
        C: Condition<Req>,
    {
        self.condition.prepare(request)?;
        let covered = self.condition.may_hold(request);
        if covered {
            self.selector.prepare(request)?;
        }
        Ok(covered)
    }

    /// Fills in `key`, or leaves it as the shared one and says why.
    #[inline]
    pub fn select<'a, Req: ?Sized>(
        &'a self,
        request: &'a Req,
        key: &mut Key<'a>,
    ) -> Result<(), NoKey>
    where
        K: Selector<Req>,
    {
        let selected = self.selector.select(request, key);
        selected.inspect_err(|_| key.truncate(0))
    }

    fn narrow<D>(self, narrow: impl FnOnce(C) -> D) -> Scope<K, D> {
        Scope {
            selector: self.selector,
            condition: narrow(self.condition),
            missing: self.missing,
        }
    }
}

/// What `per` makes: the key of `Earlier`, followed by the value of `S`.
pub struct PerKey<S, Earlier = Shared>(Arc<(Earlier, S)>);

/// The condition of a gate that covers every request.
#[derive(Clone, Copy, Debug, Default)]
pub struct Always;

/// What `when` makes: those of `Wider`'s requests for which `C` holds.
pub struct Only<C, Wider = Always>(Arc<(Wider, C)>);

/// What `unless` makes: `Wider`'s requests, except those for which `C` holds.
pub struct Except<C, Wider = Always>(Arc<(Wider, C)>);

impl<Req: ?Sized, S: Selector<Req>, Earlier: Selector<Req>> Selector<Req> for PerKey<S, Earlier> {
    #[inline]
    fn select<'a>(&'a self, request: &'a Req, key: &mut Key<'a>) -> Result<(), NoKey> {
        self.0.select(request, key)
    }

    #[inline]
    fn prepare(&self, request: &mut Req) -> Result<(), Unready> {
        self.0.prepare(request)
    }

    fn select_copies<'a>(
        &'a self,
        request: &'a Req,
        keys: &mut KeyCopies<'a>,
    ) -> Result<(), NoKey> {
        self.0.select_copies(request, keys)
    }

    fn origins(&self, request: &Req, visit: &mut dyn FnMut(usize)) {
        self.0.origins(request, visit);
    }
}

impl<Req: ?Sized> Condition<Req> for Always {
    #[inline]
    fn holds(&self, _: &Req) -> bool {
        true
    }
}

impl<Req: ?Sized, C: Condition<Req>, Wider: Condition<Req>> Condition<Req> for Only<C, Wider> {
    fn holds(&self, request: &Req) -> bool {
        let (wider, condition) = &*self.0;
        wider.holds(request) && Effect::Grants.includes(condition, request)
    }

    fn may_hold(&self, request: &Req) -> bool {
        let (wider, condition) = &*self.0;
        wider.may_hold(request) && Effect::Restricts.includes(condition, request)
    }

    fn prepare(&self, request: &mut Req) -> Result<(), Unready> {
        prepare_in_turn(&self.0, request)
    }
}

impl<Req: ?Sized, C: Condition<Req>, Wider: Condition<Req>> Condition<Req> for Except<C, Wider> {
    fn holds(&self, request: &Req) -> bool {
        let (wider, condition) = &*self.0;
        wider.holds(request) && !Effect::Grants.excludes(condition, request)
    }

    fn may_hold(&self, request: &Req) -> bool {
        let (wider, condition) = &*self.0;
        wider.may_hold(request) && !Effect::Restricts.excludes(condition, request)
    }

    fn prepare(&self, request: &mut Req) -> Result<(), Unready> {
        prepare_in_turn(&self.0, request)
    }
}

/// Reads no body for a request that `wider` already rules out.
fn prepare_in_turn<Req: ?Sized>(
    (wider, condition): &(impl Condition<Req>, impl Condition<Req>),
    request: &mut Req,
) -> Result<(), Unready> {
    wider.prepare(request)?;
    match wider.may_hold(request) {
        true => condition.prepare(request),
        false => Ok(()),
    }
}

/// Derived impls would ask the user's closures for `Clone` and `Debug`.
macro_rules! opaque_handles {
    ($($name:ident),*) => {$(
        impl<A, B> Clone for $name<A, B> {
            #[inline]
            fn clone(&self) -> Self {
                Self(Arc::clone(&self.0))
            }
        }

        impl<A, B> std::fmt::Debug for $name<A, B> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )*};
}
pub(crate) use opaque_handles;

opaque_handles!(PerKey, Only, Except);
