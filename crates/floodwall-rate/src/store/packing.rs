use smallvec::smallvec;

use super::account::{self, Account};
use crate::algorithm::{Meter, Plan, Shape};

/// A key's state in a table: a packed bucket, or the index of an [`Account`] kept elsewhere.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Slot(u64);

const INDEX: u64 = 1 << 63;
const REFUSED: u64 = 1 << 62;
const TICKS: u64 = REFUSED - 1;
/// The present stays below this tick, and a bucket's size below half of it, so sums fit.
const HORIZON: u64 = 1 << 61;
/// Finer ticks would reach the horizon, and so repack the shard, more than twice a minute.
const MAX_TICKS_PER_NANO: u64 = 1 << 26;

impl Slot {
    /// A packed bucket with nothing spent.
    pub(super) const IDLE: Self = Self(0);

    pub(super) fn of_index(index: usize) -> Self {
        Self(INDEX | index as u64)
    }

    pub(super) fn index(self) -> Option<usize> {
        (self.0 & INDEX != 0).then_some((self.0 & !INDEX) as usize)
    }
}

/// Puts the usual key of a bucket in eight bytes, exactly: as its ticks since a recent epoch.
#[derive(Clone, Copy, Debug)]
pub(super) struct Packing {
    pub(super) plan: Plan,
    epoch: u64,
    /// The nanoseconds from the epoch to the horizon.
    lifetime: u64,
}

/// A request of the usual cost, in ticks, with all else that paying it needs. It fits a cache line
/// beside the shard's lock.
#[derive(Clone, Copy, Debug)]
pub(super) struct PackedCost {
    pub(super) cost: u64,
    /// Whether responses tell what is left of the quota.
    pub(super) announces: bool,
    price: u64,
    tolerance: u64,
    epoch: u64,
    lifetime: u64,
    ticks_per_nano: u64,
}

impl Packing {
    pub(super) fn new(plan: Plan, now: u64) -> Option<Self> {
        let simple = matches!(
            plan.shape,
            Shape::TokenBucket | Shape::LeakyBucket | Shape::Smooth { warmup: 0 }
        );
        let fits = plan.ticks_per_nano <= MAX_TICKS_PER_NANO && plan.size() <= (HORIZON / 2).into();
        let lifetime = HORIZON / plan.ticks_per_nano;
        (simple && fits).then_some(Self {
            plan,
            // The epoch is in the past, as other threads may have read the clock earlier.
            epoch: now.saturating_sub(lifetime / 8),
            lifetime,
        })
    }

    pub(super) fn has_expired(&self, now: u64) -> bool {
        now.saturating_sub(self.epoch) > self.lifetime
    }

    pub(super) fn pack_cost(&self, cost: u64, announces: bool) -> Option<PackedCost> {
        let (price, tolerance) = (self.plan.price(cost), self.plan.tolerance(cost));
        (self.plan.fits(cost) && price <= (HORIZON / 2).into()).then_some(PackedCost {
            cost,
            announces,
            price: price as u64,
            tolerance: tolerance as u64,
            epoch: self.epoch,
            lifetime: self.lifetime,
            ticks_per_nano: self.plan.ticks_per_nano,
        })
    }

    pub(super) fn pack(&self, account: &Account, now: u64) -> Option<Slot> {
        let [meter] = account.meters.as_slice() else {
            return None;
        };
        let blocked = account.banned_until.max(account.paused_until) > now;
        let holds_more = blocked
            || account.ban_record.is_some()
            || account.open.is_some()
            || !account.set_aside.is_empty();
        if meter.plan != self.plan || holds_more || now < self.epoch {
            return None;
        }
        let ticks = meter.as_end()?.saturating_sub(self.plan.ticks(self.epoch));
        let refused = if account.refused { REFUSED } else { 0 };
        (ticks <= TICKS.into()).then_some(Slot(ticks as u64 | refused))
    }

    pub(super) fn unpack(&self, slot: Slot) -> Account {
        Account {
            meters: smallvec![Meter::ending_at(self.plan, self.end(slot))],
            refused: slot.0 & REFUSED != 0,
            ..Account::default()
        }
    }

    pub(super) fn weight(&self, slot: Slot, now: u64) -> u32 {
        let debt = self
            .end(slot)
            .saturating_sub(self.plan.ticks(now.max(self.epoch))) as u64;
        match debt.div_ceil(self.plan.ticks_per_unit) {
            0 => 0,
            spent => account::weight(spent, &self.plan, slot.0 & REFUSED != 0),
        }
    }

    fn end(&self, slot: Slot) -> u128 {
        match slot.0 & TICKS {
            0 => 0,
            ticks => self.plan.ticks(self.epoch) + u128::from(ticks),
        }
    }
}

impl PackedCost {
    /// `slot` after paying, if it is packed and the request can pass at once.
    #[inline]
    pub(super) fn pay(&self, slot: Slot, now: u64) -> Option<Slot> {
        let (now, ahead) = self.read(slot, now)?;
        let start = if ahead == 0 { now } else { slot.0 };
        (ahead <= self.tolerance).then_some(Slot(start + self.price))
    }

    /// `slot` after a refusal, and the nanoseconds until it could pay, if it is packed and cannot
    /// pay now.
    pub(super) fn refuse(&self, slot: Slot, now: u64) -> Option<(Slot, u64)> {
        let (_, ahead) = self.read(slot, now)?;
        let early = ahead.saturating_sub(self.tolerance);
        (early > 0).then(|| (Slot(slot.0 | REFUSED), early.div_ceil(self.ticks_per_nano)))
    }

    /// The present and how far `slot` is ahead of it, in ticks, if it is packed.
    #[inline]
    fn read(&self, slot: Slot, now: u64) -> Option<(u64, u64)> {
        let elapsed = now.wrapping_sub(self.epoch);
        if elapsed > self.lifetime || slot.0 & INDEX != 0 {
            return None;
        }
        let now = elapsed * self.ticks_per_nano;
        Some((now, (slot.0 & TICKS).saturating_sub(now)))
    }
}
