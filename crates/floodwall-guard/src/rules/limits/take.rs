//! Takes a request's quota and slots from all its limits, or from none.
//!
//! Quota comes first, so that a request which waits for it holds no slot. If it then has to wait for
//! a slot, it gives the quota back and asks again afterwards. Otherwise requests that were charged
//! one by one would run together when slots come free, faster than the rate allows.

use std::pin::Pin;
use std::time::Duration;

use floodwall_concurrency::Override;
use floodwall_core::{Call, Clock, Decision, Key, Mode, Permit, Rejection, Selector, Timestamp};
use floodwall_http::Head;
use floodwall_rate::{Charge, Reservation};

use super::{Cover, Covers, Limits, Rule};
use crate::plan::Cost;

pub(crate) enum Step {
    Decided(Decision),
    /// Ask again, with the progress that this brings.
    Resume(Pin<Box<dyn Future<Output = Result<Box<Progress>, Rejection>> + Send>>),
}

/// What a request has got so far. Dropping it gives that back.
pub(crate) struct Progress {
    arrived: Timestamp,
    quota: Option<Reservation<'static>>,
    slots: Permit,
    /// The slots of the limits before this `slot_order` are taken.
    next: usize,
}

impl Limits {
    #[inline]
    pub(crate) fn take(
        &self,
        head: &mut Head,
        call: Call,
        clock: &Clock,
        progress: Option<Box<Progress>>,
    ) -> Step {
        let mut covers = Covers::new();
        if let Err(unready) = self.cover(head, &mut covers) {
            return Step::Decided(unready.into());
        }
        if covers.is_empty() {
            return Step::Decided(Decision::Admit(Permit::empty()));
        }
        let now = clock.now();
        if let [Cover { rule, .. }] = &*covers
            && rule.is_plain()
        {
            let mut key = Key::new();
            if rule.reading.key.select(head, &mut key).is_ok() {
                return Step::Decided(rule.handle.rate.admit_key(&key, call, now));
            }
        }
        let decided = match covers.iter().all(|cover| cover.rule.is_only_a_rate()) {
            true => charge(&mut covers, head, call, now).map(Step::Decided),
            false => take_in_steps(&mut covers, head, call, now, progress),
        };
        decided.unwrap_or_else(|rejection| Step::Decided(Decision::Reject(rejection)))
    }

    /// Gives a refusal for quota the answer that the policy has for it.
    pub(crate) fn dress(&self, rejection: Rejection) -> Rejection {
        let rule = rejection.rule().and_then(|name| self.rules.get(name));
        match rule.and_then(|rule| rule.reading.refusal.clone()) {
            Some(refusal) if rejection.reason().is_quota() => rejection.with_attachment(refusal),
            _ => rejection,
        }
    }
}

impl Rule {
    /// Whether a key is all that the limit needs to know. A lone such limit is the commonest case.
    #[inline]
    fn is_plain(&self) -> bool {
        let is_fixed =
            matches!(self.reading.cost, Cost::Fixed(_)) && self.reading.rate_from.is_none();
        is_fixed && self.is_only_a_rate()
    }

    #[inline]
    fn is_only_a_rate(&self) -> bool {
        let reading = &self.reading;
        self.handle.slots.is_none()
            && !reading.settles
            && !matches!(reading.cost, Cost::RequestBytes)
    }
}

#[inline]
fn charge(
    covers: &mut [Cover<'_>],
    head: &Head,
    call: Call,
    now: Timestamp,
) -> Result<Decision, Rejection> {
    let mut charge = Charge::new();
    Limits::claim(covers, head, &mut charge)?;
    Ok(charge.decide(call, now))
}

fn take_in_steps(
    covers: &mut [Cover<'_>],
    head: &mut Head,
    call: Call,
    now: Timestamp,
    progress: Option<Box<Progress>>,
) -> Result<Step, Rejection> {
    let new = || Progress {
        arrived: now,
        quota: None,
        slots: Permit::empty(),
        next: 0,
    };
    let mut progress = progress.map_or_else(new, |progress| *progress);
    let waited = now.since(progress.arrived);
    let within = |max_wait: Duration| {
        let left = max_wait.saturating_sub(waited);
        call.with_timeout(Some(
            call.timeout().map_or(left, |timeout| timeout.min(left)),
        ))
    };

    let mut charge = Charge::new();
    Limits::claim(covers, head, &mut charge)?;
    let longest = covers.iter().map(|cover| cover.rule.reading.max_wait).max();
    let mut quota = match progress.quota.take() {
        Some(quota) => quota,
        None if waited.is_zero() => charge.reserve(call, now)?.into_owned(),
        None => charge
            .reserve(within(longest.unwrap_or_default()), now)?
            .into_owned(),
    };
    if !quota.is_ready() {
        return Ok(Step::Resume(Box::pin(async move {
            progress.quota = Some(quota.ready().await?);
            Ok(Box::new(progress))
        })));
    }

    // Every request takes slots in the same order, so that no two wait for each other's.
    covers.sort_unstable_by_key(|cover| cover.rule.slot_order);
    for Cover { rule, claim, .. } in &*covers {
        let (Some(slots), Some(claim), true) =
            (&rule.handle.slots, claim, rule.slot_order >= progress.next)
        else {
            continue;
        };
        let weaker = Some(charge.mode(*claim)).filter(|&mode| mode != Mode::Enforce);
        let (key, _) = rule.reading.key(head);
        progress.next = rule.slot_order + 1;
        match slots.admit_key(
            key.parts(),
            Override::default().mode(weaker),
            within(rule.reading.max_wait),
        ) {
            Decision::Admit(slot) => progress.slots.join(slot),
            Decision::Wait(slot) => {
                return Ok(Step::Resume(Box::pin(async move {
                    progress.slots.join(slot.await?);
                    Ok(Box::new(progress))
                })));
            }
            refusal => return Ok(Step::Decided(refusal)),
        }
    }
    drop(charge);
    quota.attach(head)?;
    progress.slots.join(quota.into_permit());
    Ok(Step::Decided(Decision::Admit(progress.slots)))
}
