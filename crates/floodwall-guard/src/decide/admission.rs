//! Asks for a slot in the service.

use floodwall_core::__private::Journey;
use floodwall_core::{Decision, Key, Permit, Rank, Selector, Side};
use floodwall_http::__private::{SENT, SERVED};
use floodwall_priority::__private::Applicant;

use super::facts::RequestFacts;
use super::wait::join;
use crate::compile::routes::{Kind, RoutePlan};
use crate::state::LivePolicy;

#[inline]
pub(super) fn admit(
    policy: &LivePolicy,
    plan: &RoutePlan,
    facts: &mut RequestFacts<'_>,
    rank: Option<Rank>,
    journey: &mut Journey,
    permit: &mut Permit,
) -> Result<(), Decision> {
    let Some(live) = &policy.admission else {
        return Ok(());
    };
    let Some(number) = policy.routes.first(Kind::Admission, plan, facts.head)? else {
        return Ok(());
    };
    let (pool, now) = (&live.pools[number], facts.now(&policy.clock));
    let is_served = facts.call.side() == Side::Server;
    if !pool.fair_by.is_empty() {
        pool.fair_by.prepare(facts.head)?;
    }
    let mut cohort = journey.cohort();
    if let Some(session) = &pool.session {
        let inherited = cohort.or_else(Journey::current_cohort);
        cohort = Some(session.cohort(facts.head, inherited, policy.clock.utc(now))?);
        *journey = cohort.into();
    }
    let upload = match is_served {
        true => (SERVED.upload)(facts.head),
        false => (SENT.upload)(facts.head),
    };
    let mut key = Key::new();
    // Requests with no single value have one share between them.
    if !pool.fair_by.is_empty() && pool.fair_by.select(facts.head, &mut key).is_err() {
        key.truncate(0);
    }
    let applicant = Applicant {
        rank: rank.or_else(Rank::current).unwrap_or_default(),
        cohort,
        fair_key: key.parts(),
        route: match is_served {
            true => (SERVED.route)(facts.head),
            false => (SENT.route)(facts.head),
        },
        upload,
    };
    let (decision, watcher) = pool
        .admission
        .admit_applicant(&applicant, facts.call, now, permit);
    key.discard();
    if let Some(watcher) = watcher {
        (SERVED.watch)(facts.head, watcher);
    }
    join(decision, permit)
}
