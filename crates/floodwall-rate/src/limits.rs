use std::fmt;
use std::sync::Arc;

use floodwall_core::__private::KeyCopies;
use floodwall_core::{
    Call, Decision, ForService, Gate, GateLayer, Key, Mechanism, Missing, Mode, NoKey, Permit,
    Reason, Rejection, Side, Unready,
};
use smallvec::SmallVec;

use crate::__private::{Charge, Claim, ClaimId};
use crate::Rule;
use crate::charge::INLINE;
use crate::rule::{Cost, Parts};

/// Several [`Rule`]s as one layer. A request is charged to all that cover it, or to none.
///
/// Separate layers decide one after the other, so their waits add up and only the first to refuse
/// is heard.
///
/// ```
/// use floodwall_rate::{Allowance, RateLimit, RateLimitConfig};
///
/// struct Draw { campaign: u64, from_app: bool }
///
/// let campaign = RateLimit::new("500/s".parse()?).per(|draw: &Draw| draw.campaign);
/// let app = RateLimitConfig::allowing(Allowance::Percent(30.0)).build()?;
/// let web = RateLimitConfig::allowing(Allowance::Percent(80.0)).build()?;
///
/// let limits = (app.within(&campaign).when(|draw: &Draw| draw.from_app))
///     .and(web.within(&campaign).unless(|draw: &Draw| draw.from_app));
/// # Ok::<_, floodwall_core::ConfigError>(())
/// ```
#[must_use]
pub struct Limits<Req: ?Sized>(Arc<[Rule<Req>]>);

impl<Req: ?Sized> Limits<Req> {
    /// Adds a rule. Of rules that refuse for equally long, the first is named.
    pub fn and(&self, rule: impl Into<Rule<Req>>) -> Self {
        self.0.iter().cloned().chain([rule.into()]).collect()
    }
}

impl<Req: ?Sized + 'static> Limits<Req> {
    /// Charges `request` with no tower, as the layer would: it waits only if the limits have a
    /// [`max_wait`](crate::RateLimitConfig::max_wait). Dropping the future gives its turn back.
    ///
    /// A limit that [counts](crate::RateLimitConfig::count) only some answers learns the answer from
    /// [`Permit::finish`], and [`Permit::cancel`] gives the charge back. Otherwise the permit can be
    /// dropped.
    ///
    /// # Errors
    ///
    /// If a limit refuses. Nothing is charged then.
    pub async fn charge(&self, request: &mut Req) -> Result<Permit, Rejection> {
        charge(self, request).await
    }
}

pub(crate) async fn charge<Req: ?Sized>(
    rules: &impl Gate<Req>,
    request: &mut Req,
) -> Result<Permit, Rejection> {
    loop {
        match rules.admit(request, Call::new(Side::Server)) {
            Decision::AskAgain(pause) => pause.await,
            decision => return decision.in_turn().await,
        }
    }
}

impl<Req: ?Sized> FromIterator<Rule<Req>> for Limits<Req> {
    fn from_iter<I: IntoIterator<Item = Rule<Req>>>(rules: I) -> Self {
        Self(rules.into_iter().collect())
    }
}

impl<Req: ?Sized + 'static> Gate<Req> for Limits<Req> {
    fn admit(&self, request: &mut Req, call: Call) -> Decision {
        admit_all(&self.0, request, call)
    }
}

floodwall_core::needs_protocol!(Limits<Req: ?Sized>);

impl<Req: ?Sized> Mechanism for Limits<Req> {
    type Layer<P> = GateLayer<Self, P>;

    fn layer_for<P>(&self, protocol: P) -> Self::Layer<P> {
        GateLayer::new(self.clone(), protocol)
    }
}

impl<Req> ForService for Limits<Req> {}

impl<Req: ?Sized> Clone for Limits<Req> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<Req: ?Sized> fmt::Debug for Limits<Req> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Limits").field(&self.0).finish()
    }
}

/// The rules that cover a request, parents first.
type Covering<'l, Req> = SmallVec<[Cover<'l, Req>; INLINE]>;

struct Cover<'l, Req: ?Sized> {
    rule: &'l Parts<Req>,
    parent: Option<usize>,
    /// The strongest mode that any key can have here.
    mode: Mode,
}

#[inline(never)]
pub(crate) fn admit_all<Req: ?Sized + 'static>(
    rules: &[Rule<Req>],
    request: &mut Req,
    call: Call,
) -> Decision {
    let mut covering = Covering::new();
    for rule in rules {
        if let Err(unready) = cover(&rule.0, request, &mut covering) {
            return unready.into();
        }
    }
    let Some(first) = covering.first() else {
        return Decision::Admit(Default::default());
    };
    let now = first.rule.limit.clock().now();
    let mut charge = Charge::new();
    let reserved =
        claim_all(&covering, request, &mut charge).and_then(|()| charge.reserve(call, now));
    drop(charge);
    let attach = covering.iter().find_map(|cover| cover.rule.attach);
    match reserved {
        Err(rejection) => Decision::Reject(rejection),
        Ok(mut reservation) => match attach.map(|attach| attach(&mut reservation, request)) {
            Some(Err(rejection)) => Decision::Reject(rejection),
            _ => reservation.into_decision(),
        },
    }
}

/// Adds `rule` and its parents as far as they cover the request, and gives the rule's index.
fn cover<'l, Req: ?Sized + 'static>(
    rule: &'l Parts<Req>,
    request: &mut Req,
    covering: &mut Covering<'l, Req>,
) -> Result<Option<usize>, Unready> {
    if let Some(index) = covering.iter().position(|known| known.rule.is(rule)) {
        return Ok(Some(index));
    }
    let (mut parent, mut mode) = (None, rule.limit.0.settings.load().strongest_mode);
    if let Some(outer) = &rule.parent {
        let Some(index) = cover(&outer.0, request, covering)? else {
            return Ok(None);
        };
        (parent, mode) = (Some(index), mode.min(covering[index].mode));
    }
    if mode == Mode::Off {
        return Ok(None);
    }
    match prepare(rule, request) {
        Ok(true) => covering.push(Cover { rule, parent, mode }),
        Ok(false) => return Ok(None),
        Err(Unready::Failed(_)) if mode != Mode::Enforce => return Ok(None),
        Err(unready) => return Err(unready),
    }
    Ok(Some(covering.len() - 1))
}

/// Whether the rule's own conditions hold. If so, the request is ready for its selectors.
fn prepare<Req: ?Sized + 'static>(rule: &Parts<Req>, request: &mut Req) -> Result<bool, Unready> {
    for condition in &rule.when {
        condition.prepare(request)?;
        if !condition.may_hold(request) {
            return Ok(false);
        }
    }
    for condition in &rule.unless {
        condition.prepare(request)?;
        if condition.holds(request) {
            return Ok(false);
        }
    }
    if let Cost::From(selector) = &rule.cost {
        selector.prepare(request)?;
    }
    let mut selectors = rule.key.iter().chain(&rule.rate);
    selectors
        .try_for_each(|selector| selector.prepare(request))
        .map(|()| true)
}

fn claim_all<'l: 'k, 'k, Req: ?Sized + 'static>(
    covering: &Covering<'l, Req>,
    request: &'k Req,
    charge: &mut Charge<'l, 'k>,
) -> Result<(), Rejection> {
    // For each rule: its claims, and whether the request had its key. A skipped rule has no claim.
    let mut claimed = SmallVec::<[(SmallVec<[ClaimId; 1]>, Result<(), NoKey>); INLINE]>::new();
    for &Cover { rule, parent, .. } in covering {
        let (parents, mut found) = match parent.map(|index| &claimed[index]) {
            Some((parents, _)) if parents.is_empty() => {
                claimed.push((SmallVec::new(), Ok(())));
                continue;
            }
            Some((parents, found)) => (&parents[..], *found),
            None => (&[][..], Ok(())),
        };
        let mut key = (parents.first()).map_or_else(Key::new, |&id| charge.key(id).clone());
        // An absent part outweighs a conflict, or repeating one part would excuse the lack of another.
        for selector in &rule.key {
            if found != Err(NoKey::Absent) {
                found = selector.select(request, &mut key).and(found);
            }
        }
        let mut claims = SmallVec::<[ClaimId; 1]>::new();
        let mut add = |key| {
            let claim = priced(Claim::new(&rule.limit, key), rule, request);
            claims.push(charge.add(match parents {
                [] => claim,
                _ => claim.within(parents[claims.len() % parents.len()]),
            }));
        };
        let missing = match found {
            Ok(()) => {
                add(key);
                None
            }
            Err(NoKey::Absent) => Some(rule.missing),
            Err(_) => match KeyCopies::find(|keys| select_copies(rule, request, keys)) {
                Some(keys) => {
                    keys.into_iter().for_each(&mut add);
                    None
                }
                None => Some(Missing::Reject),
            },
        };
        if missing.is_some_and(|missing| missing != Missing::Skip) {
            add(Key::new());
        }
        if missing == Some(Missing::Reject) && charge.mode(claims[0]) == Mode::Enforce {
            return Err(Rejection::new(Reason::MissingKey).with_rule(rule.limit.name()));
        }
        claimed.push((claims, found));
    }
    Ok(())
}

/// Adds the copies of the rule's key, the inherited parts first.
fn select_copies<'k, Req: ?Sized + 'static>(
    rule: &'k Parts<Req>,
    request: &'k Req,
    keys: &mut KeyCopies<'k>,
) -> Result<(), NoKey> {
    if let Some(parent) = &rule.parent {
        select_copies(&parent.0, request, keys)?;
    }
    (rule.key.iter()).try_for_each(|selector| selector.select_copies(request, keys))
}

/// `claim` with the cost and the rate that `rule` reads from the request.
fn priced<'l, 'k, Req: ?Sized + 'static>(
    claim: Claim<'l, 'k>,
    rule: &Parts<Req>,
    request: &Req,
) -> Claim<'l, 'k> {
    let mut value = Key::new();
    let mut claim = match &rule.cost {
        Cost::Usual => claim,
        Cost::RequestBytes(length) => claim.request_bytes(length(request)),
        Cost::ResponseBytes => claim.response_bytes(),
        Cost::From(selector) => match (selector.select(request, &mut value), value.parts()) {
            (Ok(()), [.., cost]) => claim.cost_from(cost),
            (Err(NoKey::Conflicting), _) => claim.conflicting_cost(),
            _ => claim,
        },
    };
    if let Some(selector) = &rule.rate
        && let (Ok(()), [.., rate]) = (selector.select(request, &mut value), value.parts())
    {
        claim = claim.rate_from(rate);
    }
    if rule.settled { claim.settled() } else { claim }
}
