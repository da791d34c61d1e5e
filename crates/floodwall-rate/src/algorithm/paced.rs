use std::ops::Range;

use super::schedule::Schedule;
use super::{Plan, Shape, saturate, smooth};

/// One key's state under a bucket or the smooth limiter. Times are steady nanoseconds.
#[derive(Clone, Debug, Default)]
pub(super) struct Paced {
    schedule: Schedule,
    warmth: u128,
}

impl Paced {
    pub(super) fn ending_at(end: u128) -> Self {
        Self {
            schedule: Schedule::ending_at(end),
            warmth: 0,
        }
    }

    pub(super) fn from_parts(end: u128, warmth: u128, gaps: Vec<Range<u128>>) -> Self {
        let schedule = Schedule::from_parts(end, gaps);
        Self { schedule, warmth }
    }

    /// The end of the schedule, if that is all there is to know.
    pub(super) fn as_end(&self) -> Option<u128> {
        (self.warmth == 0 && !self.schedule.has_gaps()).then_some(self.schedule.end)
    }

    pub(super) fn wait(&self, plan: &Plan, cost: u64, now: u64) -> u64 {
        let now = plan.ticks(now);
        let ahead = self.next_turn(plan, cost, now).start - now;
        plan.nanos(ahead.saturating_sub(plan.tolerance(cost)))
    }

    pub(super) fn book(&mut self, plan: &Plan, cost: u64, now: u64) -> Range<u128> {
        let now = plan.ticks(now);
        let turn = self.next_turn(plan, cost, now);
        if store(plan) > 0 {
            self.warmth = self.warmth_at(plan, now).saturating_add(plan.price(cost));
        }
        self.schedule.take(&turn, now);
        turn
    }

    /// Gives `cost` back. `turn` is the one it had, if it was waiting.
    pub(super) fn refund(&mut self, plan: &Plan, cost: u64, turn: Option<Range<u128>>, now: u64) {
        self.warmth = self.warmth.saturating_sub(plan.price(cost));
        let others_wait = self.debt(plan, now) > plan.size();
        match turn {
            Some(turn) if others_wait => self.schedule.give_up(turn),
            Some(turn) => self.schedule.shorten(turn.end - turn.start),
            None => self.schedule.shorten(length(plan, self.warmth, cost)),
        }
    }

    /// What is spent and not yet paid for, in ticks.
    pub(super) fn debt(&self, plan: &Plan, now: u64) -> u128 {
        self.schedule.end.saturating_sub(plan.ticks(now))
    }

    pub(super) fn is_idle(&self, plan: &Plan, now: u64) -> bool {
        self.debt(plan, now) == 0 && self.warmth_at(plan, plan.ticks(now)) == 0
    }

    /// The units left, and the time until there are more.
    pub(super) fn remaining(&self, plan: &Plan, now: u64) -> (u64, u64) {
        let (debt, size) = (self.debt(plan, now), plan.size());
        let left = saturate(size.saturating_sub(debt) / plan.price(1));
        let debt_with_more = size.saturating_sub(plan.price(left.saturating_add(1)));
        let until_more = plan.nanos(debt.saturating_sub(debt_with_more));
        (left.min(plan.capacity), until_more)
    }

    /// The same spending under `new`, up to its size. What waiters and debts add beyond the old
    /// size is kept whole.
    pub(super) fn convert(&self, old: &Plan, new: &Plan, now: u64) -> Self {
        let in_new_ticks = |ticks| scale(ticks, new.price(1), old.price(1));
        let debt = self.debt(old, now);
        let spent = in_new_ticks(debt.min(old.size())).min(new.size());
        let beyond = in_new_ticks(debt.saturating_sub(old.size()));
        let warmth = self.warmth_at(old, old.ticks(now)).min(store(old));
        Self {
            schedule: Schedule::ending_at(
                new.ticks(now).saturating_add(spent).saturating_add(beyond),
            ),
            warmth: scale(warmth, store(new), store(old).max(1)),
        }
    }

    fn next_turn(&self, plan: &Plan, cost: u64, now: u128) -> Range<u128> {
        let length = length(plan, self.warmth_at(plan, now), cost);
        self.schedule.next_turn(length, plan.tolerance(cost), now)
    }

    fn warmth_at(&self, plan: &Plan, now: u128) -> u128 {
        smooth::cooled(
            store(plan),
            self.warmth,
            now.saturating_sub(self.schedule.end),
        )
    }
}

/// The length of a turn of this cost.
fn length(plan: &Plan, warmth: u128, cost: u64) -> u128 {
    let price = plan.price(cost);
    price.saturating_add(smooth::surcharge(store(plan), warmth, price))
}

/// The ticks that warm-up stores.
fn store(plan: &Plan) -> u128 {
    match plan.shape {
        Shape::Smooth { warmup } => plan.ticks(warmup),
        _ => 0,
    }
}

/// `value × times ÷ over`, rounded up so that converting never creates quota.
fn scale(value: u128, times: u128, over: u128) -> u128 {
    match value.checked_mul(times) {
        Some(product) => product.div_ceil(over),
        None => (value as f64 * times as f64 / over as f64) as u128,
    }
}
