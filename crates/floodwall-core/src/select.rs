//! How gates read requests whose type they do not know.

use std::fmt;
use std::sync::Arc;

use crate::__private::KeyCopies;
use crate::{Decision, Key, KeyPart, Pause, Rejection};

/// Finds a request's [`Key`].
///
/// A closure is a selector if it returns anything that a key can be made from, or an `Option` of
/// that. To return part of the request without copying it, use [`borrowing`]. A tuple of selectors
/// gives one budget for each combination of their values.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot select a key from `{Req}`",
    note = "pass a selector such as `client_ip()` or `header(\"x-api-key\")`, or a closure",
    note = "a closure must name its argument's type: `|head: &Head| ..` for HTTP and gRPC"
)]
pub trait Selector<Req: ?Sized>: Send + Sync + 'static {
    /// Adds the request's value to `key`.
    ///
    /// # Errors
    ///
    /// If the request has no single value. `key` may then hold some of the parts.
    fn select<'a>(&'a self, request: &'a Req, key: &mut Key<'a>) -> Result<(), NoKey>;

    /// Gets the request ready for [`select`](Self::select). Gates call this first, every time.
    ///
    /// # Errors
    ///
    /// If the selector needs something that is not there, such as a body that is not read yet.
    #[inline]
    fn prepare(&self, _request: &mut Req) -> Result<(), Unready> {
        Ok(())
    }

    /// Adds every copy of the value to `keys`, for a request in which they conflict.
    #[doc(hidden)]
    fn select_copies<'a>(
        &'a self,
        request: &'a Req,
        keys: &mut KeyCopies<'a>,
    ) -> Result<(), NoKey> {
        let mut key = Key::new();
        self.select(request, &mut key).map(|()| keys.push(&[key]))
    }

    /// The whole key, if it is one part that needs no preparing and is quick to find.
    #[doc(hidden)]
    #[inline]
    fn select_quickly<'a>(&'a self, _request: &'a Req) -> Option<KeyPart<'a>> {
        None
    }

    /// Shows `visit` which alternative gives each part, for selectors that have several. Equal
    /// values from different places share a budget, but are not the same caller.
    #[doc(hidden)]
    fn origins(&self, _request: &Req, _visit: &mut dyn FnMut(usize)) {}
}

/// Says whether a rule is about a request. Any `Fn(&Req) -> bool` is a condition.
///
/// A request can repeat a value, such as a header, with different contents. That must be no way
/// round a rule, so restrictions ask [`may_hold`](Self::may_hold) and privileges ask
/// [`holds`](Self::holds).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a condition on `{Req}`",
    note = "a selector must be compared: add `.is(..)`, `.is_present()` or `.matches(..)`",
    note = "a closure must name its argument's type: `|head: &Head| ..` for HTTP and gRPC"
)]
pub trait Condition<Req: ?Sized>: Send + Sync + 'static {
    /// Whether it holds for every copy of the values it reads.
    fn holds(&self, request: &Req) -> bool;

    /// Whether it holds for some copy of the values it reads.
    #[inline]
    fn may_hold(&self, request: &Req) -> bool {
        self.holds(request)
    }

    /// Gets the request ready for the other methods. Gates call this first, every time.
    ///
    /// # Errors
    ///
    /// If the answer depends on something that is not there, such as a body that is not read yet.
    #[inline]
    fn prepare(&self, _request: &mut Req) -> Result<(), Unready> {
        Ok(())
    }
}

/// Why a request has no key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NoKey {
    /// The value is not there. The rule's [`Missing`] setting applies.
    Absent,
    /// The value is there more than once, and the copies differ. A limit charges each copy that one
    /// of floodwall's own selectors finds. Otherwise the shared budget applies.
    Conflicting,
}

/// What a keyed rule does with a request that lacks any part of the key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Missing {
    /// All such requests share one budget.
    #[default]
    Shared,
    /// The rule does not apply.
    Skip,
    /// The request is refused with [`Reason::MissingKey`](crate::Reason::MissingKey).
    Reject,
}

/// Why a request cannot be read yet, or at all.
#[derive(Debug)]
#[non_exhaustive]
pub enum Unready {
    /// Prepare it again once this has finished. The pause must be run, or the request dropped.
    Pending(Pause),
    /// It cannot be read. It is still whole, so a rule that only observes can let it pass.
    Failed(Rejection),
}

impl From<Unready> for Decision {
    fn from(unready: Unready) -> Self {
        match unready {
            Unready::Pending(pause) => Self::AskAgain(pause),
            Unready::Failed(rejection) => Self::Reject(rejection),
        }
    }
}

/// The selector of a rule with no key: all requests share one budget.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shared;

impl<Req: ?Sized> Selector<Req> for Shared {
    #[inline]
    fn select<'a>(&'a self, _: &'a Req, _: &mut Key<'a>) -> Result<(), NoKey> {
        Ok(())
    }
}

/// What a closure that is used as a [`Selector`] can return: a key, or an `Option` of one.
pub trait MaybeKey {
    /// The key, if there is one.
    fn into_key(self) -> Option<Key<'static>>;
}

impl<K: Into<Key<'static>>> MaybeKey for K {
    #[inline]
    fn into_key(self) -> Option<Key<'static>> {
        Some(self.into())
    }
}

impl<K: Into<Key<'static>>> MaybeKey for Option<K> {
    #[inline]
    fn into_key(self) -> Option<Key<'static>> {
        self.map(Into::into)
    }
}

impl<Req: ?Sized, F, K> Selector<Req> for F
where
    F: Fn(&Req) -> K + Send + Sync + 'static,
    K: MaybeKey,
{
    #[inline]
    fn select<'a>(&'a self, request: &'a Req, key: &mut Key<'a>) -> Result<(), NoKey> {
        self(request)
            .into_key()
            .ok_or(NoKey::Absent)?
            .append_to(key);
        Ok(())
    }
}

/// A selector that borrows text or bytes from the request, and so allocates nothing.
///
/// ```
/// struct Job { tenant: String }
///
/// let tenant = floodwall_core::borrowing(|job: &Job| Some(&job.tenant));
/// ```
pub fn borrowing<Req: ?Sized, T, F>(select: F) -> Borrowing<F>
where
    T: AsRef<[u8]> + ?Sized + 'static,
    F: Fn(&Req) -> Option<&T>,
{
    Borrowing(select)
}

/// The selector that [`borrowing`] returns.
#[derive(Clone, Copy)]
pub struct Borrowing<F>(F);

impl<Req: ?Sized, T, F> Selector<Req> for Borrowing<F>
where
    T: AsRef<[u8]> + ?Sized + 'static,
    F: Fn(&Req) -> Option<&T> + Send + Sync + 'static,
{
    #[inline]
    fn select<'a>(&'a self, request: &'a Req, key: &mut Key<'a>) -> Result<(), NoKey> {
        let value = (self.0)(request).ok_or(NoKey::Absent)?;
        key.push(KeyPart::from(value.as_ref()));
        Ok(())
    }
}

impl<F> fmt::Debug for Borrowing<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Borrowing").finish_non_exhaustive()
    }
}

impl<Req: ?Sized, A: Selector<Req>, B: Selector<Req>> Selector<Req> for (A, B) {
    #[inline]
    fn select<'a>(&'a self, request: &'a Req, key: &mut Key<'a>) -> Result<(), NoKey> {
        // Absence comes first, or repeating one part would be a way round `Missing::Reject`.
        match (self.0.select(request, key), self.1.select(request, key)) {
            (_, Err(NoKey::Absent)) => Err(NoKey::Absent),
            (first, second) => first.and(second),
        }
    }

    #[inline]
    fn prepare(&self, request: &mut Req) -> Result<(), Unready> {
        self.0.prepare(request)?;
        self.1.prepare(request)
    }

    fn select_copies<'a>(
        &'a self,
        request: &'a Req,
        keys: &mut KeyCopies<'a>,
    ) -> Result<(), NoKey> {
        self.0.select_copies(request, keys)?;
        self.1.select_copies(request, keys)
    }

    fn origins(&self, request: &Req, visit: &mut dyn FnMut(usize)) {
        self.0.origins(request, visit);
        self.1.origins(request, visit);
    }
}

impl<Req: ?Sized + 'static> Selector<Req> for Arc<dyn Selector<Req>> {
    #[inline]
    fn select<'a>(&'a self, request: &'a Req, key: &mut Key<'a>) -> Result<(), NoKey> {
        (**self).select(request, key)
    }

    #[inline]
    fn prepare(&self, request: &mut Req) -> Result<(), Unready> {
        (**self).prepare(request)
    }

    fn select_copies<'a>(
        &'a self,
        request: &'a Req,
        keys: &mut KeyCopies<'a>,
    ) -> Result<(), NoKey> {
        (**self).select_copies(request, keys)
    }

    fn origins(&self, request: &Req, visit: &mut dyn FnMut(usize)) {
        (**self).origins(request, visit);
    }
}

impl<Req: ?Sized, F> Condition<Req> for F
where
    F: Fn(&Req) -> bool + Send + Sync + 'static,
{
    #[inline]
    fn holds(&self, request: &Req) -> bool {
        self(request)
    }
}
