//! Which requests a gate covers, and under which key.

use floodwall_core::{
    Condition, Decision, Key, Missing, Mode, Name, NoKey, Permit, Reason, Rejection, Selector,
    Unready,
};

/// The condition of a gate that covers every request.
#[derive(Clone, Copy, Debug, Default)]
pub struct Always;

/// Covers the requests that `A` covers and for which `B` holds.
#[derive(Clone, Copy, Debug)]
pub struct When<A, B>(pub(crate) A, pub(crate) B);

/// Covers the requests that `A` covers, except those for which `B` holds.
#[derive(Clone, Copy, Debug)]
pub struct Unless<A, B>(pub(crate) A, pub(crate) B);

impl<Req: ?Sized> Condition<Req> for Always {
    #[inline]
    fn holds(&self, _: &Req) -> bool {
        true
    }
}

impl<Req: ?Sized, A: Condition<Req>, B: Condition<Req>> Condition<Req> for When<A, B> {
    fn holds(&self, request: &Req) -> bool {
        self.0.holds(request) && self.1.holds(request)
    }

    fn may_hold(&self, request: &Req) -> bool {
        self.0.may_hold(request) && self.1.may_hold(request)
    }

    fn prepare(&self, request: &mut Req) -> Result<(), Unready> {
        prepare_in_turn(&self.0, &self.1, request)
    }
}

impl<Req: ?Sized, A: Condition<Req>, B: Condition<Req>> Condition<Req> for Unless<A, B> {
    fn holds(&self, request: &Req) -> bool {
        self.0.holds(request) && !self.1.may_hold(request)
    }

    fn may_hold(&self, request: &Req) -> bool {
        self.0.may_hold(request) && !self.1.holds(request)
    }

    fn prepare(&self, request: &mut Req) -> Result<(), Unready> {
        prepare_in_turn(&self.0, &self.1, request)
    }
}

/// Reads no body for a request that `first` already rules out.
fn prepare_in_turn<Req: ?Sized>(
    first: &impl Condition<Req>,
    second: &impl Condition<Req>,
    request: &mut Req,
) -> Result<(), Unready> {
    first.prepare(request)?;
    match first.may_hold(request) {
        true => second.prepare(request),
        false => Ok(()),
    }
}

/// The settings that say what becomes of a request that cannot be read or has no key.
pub(crate) struct Fallback {
    pub(crate) name: Option<Name>,
    pub(crate) mode: Mode,
    pub(crate) missing: Missing,
}

/// Calls `decide` with the request's key, if the request is covered.
#[inline]
pub(crate) fn with_key<Req: ?Sized>(
    request: &mut Req,
    selector: &impl Selector<Req>,
    condition: &impl Condition<Req>,
    fallback: impl FnOnce() -> Fallback,
    decide: impl FnOnce(&Key<'_>) -> Decision,
) -> Decision {
    let covered = condition.prepare(request).and_then(|()| {
        let covered = condition.may_hold(request);
        if covered {
            selector.prepare(request)?;
        }
        Ok(covered)
    });
    match covered {
        Ok(true) => {}
        Ok(false) => return Decision::Admit(Permit::empty()),
        Err(Unready::Failed(rejection)) => return fallback().refuse(rejection),
        Err(unready) => return unready.into(),
    }
    let mut key = Key::new();
    if let Err(no_key) = selector.select(request, &mut key) {
        let fallback = fallback();
        match (no_key, fallback.missing) {
            (NoKey::Absent, Missing::Skip) => return Decision::Admit(Permit::empty()),
            (NoKey::Absent, Missing::Reject) => {
                return fallback.refuse(Rejection::new(Reason::MissingKey));
            }
            _ => key.truncate(0),
        }
    }
    decide(&key)
}

impl Fallback {
    fn refuse(self, rejection: Rejection) -> Decision {
        match self.mode {
            Mode::Enforce => Decision::Reject(rejection.with_rule(self.name)),
            _ => Decision::Admit(Permit::empty()),
        }
    }
}
