//! The request's place under overload, and what of that follows it from service to service.

use floodwall_core::__private::Journey;
use floodwall_core::{Rank, Rejection, Side, Unready};
use floodwall_http::RankTrust;

use super::facts::{Caller, RequestFacts};
use crate::compile::routes::{Kind, RoutePlan};
use crate::state::LivePolicy;

/// Sets what a client's call passes on, and stops one that has no time left.
#[inline]
pub(super) fn propagate(
    policy: &LivePolicy,
    facts: &mut RequestFacts<'_>,
) -> Result<(), Rejection> {
    if let Some(propagate) = &policy.chain.propagate {
        facts.call = propagate.apply(facts.head, facts.call)?;
    }
    Ok(())
}

/// The rank that a trusted caller sent, or else the tier's with the priority of the request's class.
#[inline]
pub(super) fn find(
    policy: &LivePolicy,
    plan: &RoutePlan,
    facts: &mut RequestFacts<'_>,
    of_tier: Option<Rank>,
    journey: &mut Journey,
) -> Result<Option<Rank>, Unready> {
    let sent = sent(policy, facts, journey);
    if facts.is_deferred {
        return Ok(of_tier);
    }
    if sent.is_some() {
        return Ok(sent);
    }
    let Some(class) = policy.routes.first(Kind::Class, plan, facts.head)? else {
        // In a chain, even a request that nothing ranks has its calls share their fate.
        let is_in_chain = trust(policy, facts).is_some_and(|trust| !trust.peers().is_empty());
        return Ok(of_tier.or_else(|| is_in_chain.then(|| Rank::current().unwrap_or_default())));
    };
    let level = of_tier.or_else(Rank::current).unwrap_or_default().level();
    Ok(Some(Rank::clamped(level, policy.classes[class])))
}

/// The rank that a trusted caller sent. The cohort that came with it goes into `journey`.
#[inline]
pub(super) fn sent(
    policy: &LivePolicy,
    facts: &mut RequestFacts<'_>,
    journey: &mut Journey,
) -> Option<Rank> {
    let may_have_rank = !matches!(
        facts.caller,
        Caller::Layer {
            may_have_rank: false,
            ..
        }
    );
    let (rank, cohort) = trust(policy, facts)?.read_with_cohort(facts.head, may_have_rank)?;
    if !facts.is_deferred {
        *journey = cohort.into();
    }
    Some(rank)
}

#[inline]
fn trust<'p>(policy: &'p LivePolicy, facts: &RequestFacts<'_>) -> Option<&'p RankTrust> {
    (policy.chain.trust.as_ref()).filter(|_| facts.call.side() == Side::Server)
}
