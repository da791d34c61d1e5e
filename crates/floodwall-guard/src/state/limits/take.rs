//! Takes a request's quota and slots from all its limits, or from none.
//!
//! A request waits for one thing at a time and holds nothing else meanwhile, so that it keeps nobody
//! else waiting. When that comes, it asks for the rest again. Keeping its quota while it waits for a
//! slot would also let requests that were charged one by one run together, faster than the rate.

use std::pin::Pin;
use std::time::Duration;

use floodwall_concurrency::Override;
use floodwall_core::{
    Call, Clock, Decision, Gate, Key, Mode, Permit, Reason, Rejection, Selector, Timestamp,
};
use floodwall_http::Head;
use floodwall_rate::__private::{Charge, Reservation};
use smallvec::SmallVec;

use super::{Cover, Covers, Limits, Rule};
use crate::compile::Cost;

/// Requests that need two busy limits could hand the slots round for ever, each finding one taken.
/// After this many waits for a slot, a request keeps those that come earlier in `slot_order`.
const MAX_SLOT_WAITS: u8 = 16;

pub(crate) enum Step {
    Decided(Decision),
    /// Ask again, with the progress that this brings.
    Resume(Pin<Box<dyn Future<Output = Result<Box<Progress>, Rejection>> + Send>>),
}

/// What a request has got so far. Dropping it gives that back.
pub(crate) struct Progress {
    arrived: Timestamp,
    quota: Option<Reservation<'static>>,
    /// Each with its limit's `slot_order`.
    slots: SmallVec<[(usize, Permit); 8]>,
    slot_waits: u8,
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
            if rule.spec.key.select(head, &mut key).is_ok() {
                let rate = &rule.handle.rate;
                return Step::Decided(rate.admit_key_under(&key, Some(&rule.settings), call, now));
            }
        }
        let decided = match covers.iter().all(|cover| cover.rule.is_only_a_rate()) {
            true => charge(&mut covers, head, call, now).map(Step::Decided),
            false => take_in_steps(&mut covers, head, call, now, progress),
        };
        decided.unwrap_or_else(|rejection| Step::Decided(Decision::Reject(rejection)))
    }

    /// Gives a refusal for lack of quota or slots the answer that the policy has for it.
    pub(crate) fn attach_refusal(&self, rejection: Rejection) -> Rejection {
        let rule = rejection.rule().and_then(|name| self.rules.get(name));
        let rule = rule.filter(|rule| match rejection.reason() {
            Reason::Overloaded => rule.handle.slots.is_some() && rule.spec.key.is_empty(),
            reason => reason.is_quota(),
        });
        match rule.and_then(|rule| rule.spec.refusal.clone()) {
            Some(refusal) => rejection.with_attachment(refusal),
            None => rejection,
        }
    }
}

impl Rule {
    /// Whether a key is all that the limit needs to know. A lone such limit is the commonest case.
    #[inline]
    fn is_plain(&self) -> bool {
        let is_fixed = matches!(self.spec.cost, Cost::Fixed(_)) && self.spec.rate_from.is_none();
        is_fixed && self.is_only_a_rate()
    }

    #[inline]
    fn is_only_a_rate(&self) -> bool {
        let spec = &self.spec;
        self.handle.slots.is_none() && !spec.settles && !matches!(spec.cost, Cost::RequestBytes)
    }
}

#[inline]
fn charge(
    covers: &mut Covers<'_>,
    head: &Head,
    call: Call,
    now: Timestamp,
) -> Result<Decision, Rejection> {
    let mut charge = Charge::new();
    Limits::claim(covers, head, &mut charge)?;
    Ok(charge.decide(call, now))
}

fn take_in_steps(
    covers: &mut Covers<'_>,
    head: &mut Head,
    call: Call,
    now: Timestamp,
    progress: Option<Box<Progress>>,
) -> Result<Step, Rejection> {
    let new = || Progress {
        arrived: now,
        quota: None,
        slots: SmallVec::new(),
        slot_waits: 0,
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
    let longest = covers.iter().map(|cover| cover.rule.spec.max_wait).max();
    let mut quota = match progress.quota.take() {
        Some(quota) => quota,
        None if waited.is_zero() => charge.reserve(call, now)?.into_owned(),
        None => charge
            .reserve(within(longest.unwrap_or_default()), now)?
            .into_owned(),
    };
    if !quota.wait().is_zero() {
        progress.slots.clear();
    }
    if !quota.is_ready() {
        return Ok(Step::Resume(Box::pin(async move {
            // A slot that has just come is kept for as long as a store takes to answer.
            let quota = quota.decided().await?;
            if !quota.is_ready() {
                progress.slots.clear();
            }
            progress.quota = Some(quota.ready().await?);
            Ok(Box::new(progress))
        })));
    }

    covers.sort_unstable_by_key(Cover::slot_order);
    for cover @ Cover { rule, claim, .. } in &*covers {
        let order = cover.slot_order();
        let is_taken = progress.slots.iter().any(|(taken, _)| *taken == order);
        let (Some(slots), Some(claim), false) = (&rule.handle.slots, claim, is_taken) else {
            continue;
        };
        let call = within(rule.spec.max_wait);
        let decision = if rule.spec.key.is_empty() {
            slots.admit(&mut (), call)
        } else {
            let weaker = Some(charge.mode(*claim)).filter(|&mode| mode != Mode::Enforce);
            let (key, _) = cover.key(head);
            slots.admit_key(key.parts(), Override::default().mode(weaker), call)
        };
        match decision {
            Decision::Admit(slot) => progress.slots.push((order, slot)),
            Decision::Wait(slot) => {
                quota.into_permit().cancel();
                progress.slot_waits = progress.slot_waits.saturating_add(1);
                let keeps_earlier = progress.slot_waits > MAX_SLOT_WAITS;
                (progress.slots).retain(|(taken, _)| keeps_earlier && *taken < order);
                return Ok(Step::Resume(Box::pin(async move {
                    let slot = slot.await?;
                    progress.slots.push((order, slot));
                    Ok(Box::new(progress))
                })));
            }
            refusal => {
                // Unlike dropping it, this also ends a ban that the charge has caused meanwhile.
                quota.into_permit().cancel();
                return Ok(Step::Decided(refusal));
            }
        }
    }
    drop(charge);
    quota.attach(head)?;
    let mut permit = Permit::empty();
    (progress.slots.drain(..)).for_each(|(_, slot)| permit.join(slot));
    permit.join(quota.into_permit());
    Ok(Step::Decided(Decision::Admit(permit)))
}
