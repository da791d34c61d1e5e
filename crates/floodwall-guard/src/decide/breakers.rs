//! Asks each breaker that covers the request.

use floodwall_core::{Key, Mode, Permit, Selector, Unready};

use super::facts::RequestFacts;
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
            let covers = policy.routes.covers(candidate, head);
            match covers.and_then(|covers| covers.then(|| rule.key.prepare(head)).transpose()) {
                Ok(Some(())) => {}
                Ok(None) => return Ok(()),
                Err(Unready::Failed(_)) if rule.mode != Mode::Enforce => return Ok(()),
                Err(Unready::Failed(why)) => {
                    return Err(Stop::Reject(why.with_rule(rule.name.clone())));
                }
                Err(pending) => return Err(pending.into()),
            }
            let mut key = Key::new();
            if rule.key.select(head, &mut key).is_err() {
                key.truncate(0);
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
