//! Asks for a slot in the service.

use floodwall_core::{Decision, Key, Permit, Rank, Unready};

use super::facts::{RequestFacts, select_or_share};
use super::wait::{Stop, granted};
use crate::compile::routes::{Kind, RoutePlan};
use crate::state::LivePolicy;

/// Adds the slot to `earlier`, which waits with the request and is cancelled if that is refused.
#[inline]
pub(super) fn admit(
    policy: &LivePolicy,
    plan: &RoutePlan,
    facts: &mut RequestFacts<'_>,
    rank: Option<Rank>,
    earlier: Permit,
) -> Result<Permit, Stop> {
    match ask(policy, plan, facts, rank) {
        Ok(None) => Ok(earlier),
        Ok(Some(decision)) => granted(decision.after(earlier)),
        Err(unready) => {
            earlier.cancel();
            Err(unready.into())
        }
    }
}

#[inline]
fn ask(
    policy: &LivePolicy,
    plan: &RoutePlan,
    facts: &mut RequestFacts<'_>,
    rank: Option<Rank>,
) -> Result<Option<Decision>, Unready> {
    let Some(rule) = &policy.admission else {
        return Ok(None);
    };
    if policy
        .routes
        .first(Kind::Admission, plan, facts.head)?
        .is_none()
    {
        return Ok(None);
    }
    let (now, mut key) = (facts.now(&policy.clock), Key::new());
    select_or_share(&rule.fair_by, facts.head, &mut key)?;
    let rank = rank.or_else(Rank::current).unwrap_or_default();
    Ok(Some(rule.admission.admit_ranked(
        rank,
        key.parts(),
        facts.call,
        now,
    )))
}
