//! Asks each breaker that covers the request.

use floodwall_core::{Decision, Key, Mode, Permit, Unready};

use super::facts::{RequestFacts, select_or_share};
use super::wait::join;
use crate::compile::routes::{Kind, RoutePlan};
use crate::state::LivePolicy;

#[inline]
pub(super) fn admit(
    policy: &LivePolicy,
    plan: &RoutePlan,
    facts: &mut RequestFacts<'_>,
    permit: &mut Permit,
) -> Result<(), Decision> {
    if !policy.routes.may_cover(Kind::Breaker, plan) {
        return Ok(());
    }
    let (side, now) = (facts.call.side(), facts.now(&policy.clock));
    (policy.routes).each(Kind::Breaker, plan, facts.head, |candidate, head| {
        let rule = policy.breakers.at(candidate.number());
        let mut key = Key::new();
        let selected = match policy.routes.covers(candidate, head) {
            Ok(true) => select_or_share(&rule.key, head, &mut key),
            Ok(false) => return Ok(()),
            Err(unready) => Err(unready),
        };
        match selected {
            Ok(()) => {
                let decision = rule.breaker.admit_key(&key, side, now, permit);
                key.discard();
                join(decision, permit)
            }
            Err(Unready::Failed(_)) if rule.mode != Mode::Enforce => Ok(()),
            Err(Unready::Failed(why)) => Err(Decision::Reject(why.with_rule(rule.name.clone()))),
            Err(pending) => Err(pending.into()),
        }
    })
}
