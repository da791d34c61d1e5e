//! Asks each breaker that covers the request.

use floodwall_core::{Key, Mode, Permit, Unready};

use super::facts::{RequestFacts, select_or_share};
use super::wait::{Stop, granted};
use crate::compile::routes::{Kind, RoutePlan};
use crate::state::LivePolicy;

#[inline]
pub(super) fn admit(
    policy: &LivePolicy,
    plan: &RoutePlan,
    facts: &mut RequestFacts<'_>,
) -> Result<Permit, Stop> {
    let mut permit = Permit::empty();
    if !policy.routes.may_cover(Kind::Breaker, plan) {
        return Ok(permit);
    }
    let (side, now) = (facts.call.side(), facts.now(&policy.clock));
    let asked = policy
        .routes
        .each(Kind::Breaker, plan, facts.head, |candidate, head| {
            let rule = policy.breakers.at(candidate.number());
            let mut key = Key::new();
            let selected = match policy.routes.covers(candidate, head) {
                Ok(true) => select_or_share(&rule.key, head, &mut key),
                Ok(false) => return Ok(()),
                Err(unready) => Err(unready),
            };
            match selected {
                Ok(()) => {}
                Err(Unready::Failed(_)) if rule.mode != Mode::Enforce => return Ok(()),
                Err(Unready::Failed(why)) => {
                    return Err(Stop::Reject(why.with_rule(rule.name.clone())));
                }
                Err(pending) => return Err(pending.into()),
            }
            permit.join(granted(rule.breaker.admit_key(&key, side, now))?);
            Ok(())
        });
    match asked {
        Ok(()) => Ok(permit),
        Err(stop) => {
            permit.cancel();
            Err(stop)
        }
    }
}
