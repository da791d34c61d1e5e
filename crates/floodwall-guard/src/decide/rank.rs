//! The request's place under overload.

use floodwall_core::{Rank, Side, Unready};

use super::facts::RequestFacts;
use crate::compile::routes::{Kind, RoutePlan};
use crate::state::LivePolicy;

/// The rank that a trusted caller sent, or else the tier's with the priority of the request's class.
#[inline]
pub(super) fn find(
    policy: &LivePolicy,
    plan: &RoutePlan,
    facts: &mut RequestFacts<'_>,
    of_tier: Option<Rank>,
) -> Result<Option<Rank>, Unready> {
    let admission = (policy.admission.as_ref()).filter(|_| facts.call.side() == Side::Server);
    let sent = admission.and_then(|admission| admission.trust.read(facts.head));
    if facts.is_deferred {
        return Ok(of_tier);
    }
    if sent.is_some() {
        return Ok(sent);
    }
    let Some(class) = policy.routes.first(Kind::Class, plan, facts.head)? else {
        return Ok(of_tier);
    };
    let level = of_tier.or_else(Rank::current).unwrap_or_default().level();
    Ok(Some(Rank::clamped(level, policy.classes[class])))
}
