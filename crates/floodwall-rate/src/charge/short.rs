//! The short path for the usual charge: plain buckets that all have room.
//!
//! It decides as [`ruling`](super::ruling) would, and leaves all else to that.

use std::ptr;
use std::time::Duration;

use floodwall_core::{Call, Key, KeyPart, Mode, Permit, Quota, Rejection, Side, Timestamp};
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use super::{Claim, INLINE, Verdict};
use crate::RateLimit;
use crate::limit::ChargeRecord;
use crate::store::{Payment, Shard};

/// Paying takes a stack frame for each bucket.
const MAX_BUCKETS: usize = 64;

/// One key of a limit that has the same terms for all.
#[derive(Clone, Copy)]
pub(crate) struct Bucket<'l> {
    limit: &'l RateLimit,
    shard: &'l Mutex<Shard>,
    pub(crate) fingerprint: u64,
    pub(crate) now: Timestamp,
}

// Always inlined, since what the caller knows of the key removes about a quarter of the instructions.
impl<'l> Bucket<'l> {
    /// The bucket of `key`, if `limit` is plain. `now` gives the request's time.
    #[inline(always)]
    pub(crate) fn of(
        limit: &'l RateLimit,
        key: &[KeyPart<'_>],
        now: impl FnOnce() -> Timestamp,
    ) -> Option<Self> {
        if !limit.is_plain() {
            return None;
        }
        let store = &limit.0.store;
        let fingerprint = store.fingerprint(key);
        let shard = store.shard(fingerprint);
        // Reading the clock is slow, and the processor finds the shard meanwhile.
        let now = now();
        limit.0.peak.observe(store, now);
        Some(Self {
            limit,
            shard,
            fingerprint,
            now,
        })
    }

    /// Charges the usual cost and gives it, if there is room.
    #[inline(always)]
    pub(crate) fn try_spend(self) -> Option<u64> {
        Some(self.pay(|| true)?.1.cost)
    }

    /// Admits a request of the usual cost, if there is room.
    #[inline(always)]
    pub(crate) fn try_admit(self, call: Call) -> Option<Permit> {
        let (shard, payment) = self.pay(|| true)?;
        let mut permit = Permit::empty();
        if payment.announces
            && let Some(quota) = shard.quota_after(payment, self.now.as_nanos())
        {
            permit.set_quota(quota);
        }
        drop(shard);
        self.record(payment, call)
            .add_to(&mut permit, &self.limit.0);
        Some(permit)
    }

    /// Refuses a request of the usual cost if there is no room, so that a flood costs little.
    pub(crate) fn try_refuse(self, key: &Key<'_>) -> Option<Rejection> {
        let rejection = self
            .shard
            .lock()
            .try_refuse(self.fingerprint, self.now.as_nanos())?;
        self.limit.0.hot_keys.record(self.fingerprint, key);
        Some(rejection)
    }

    /// Pays if there is room and `others_paid`, which runs under the lock, is then true.
    #[inline(always)]
    fn pay(self, others_paid: impl FnOnce() -> bool) -> Option<(MutexGuard<'l, Shard>, Payment)> {
        let mut shard = self.shard.lock();
        let payment = shard.try_pay(self.fingerprint, self.now.as_nanos(), others_paid)?;
        Some((shard, payment))
    }

    /// Only a client needs to hear the answer.
    #[inline]
    fn record(self, payment: Payment, call: Call) -> ChargeRecord {
        let runs = self.limit.clock().utc(self.now).as_nanos();
        ChargeRecord::new(self.fingerprint, payment.cost, runs)
            .with(ChargeRecord::LISTENING, call.side() == Side::Client)
    }
}

/// The buckets that one request pays, all or none.
#[derive(Default)]
pub struct Buckets<'l>(SmallVec<[(Bucket<'l>, usize); INLINE]>);

impl<'l> Buckets<'l> {
    /// Adds the bucket of `key`. It is false if the limit needs a whole [`Charge`](super::Charge).
    #[inline]
    pub fn push(&mut self, limit: &'l RateLimit, key: &[KeyPart<'_>], now: Timestamp) -> bool {
        let index = self.0.len();
        let bucket = Bucket::of(limit, key, || now).filter(|_| index < MAX_BUCKETS);
        bucket.map(|bucket| self.0.push((bucket, index))).is_some()
    }

    /// Admits a request of the usual cost, if all have room. Otherwise nothing is charged.
    pub fn try_admit(&mut self, call: Call, now: Timestamp) -> Option<Permit> {
        let (mut permit, mut quota) = (Permit::empty(), None);
        let hold =
            |limit: &RateLimit, _, record: ChargeRecord| record.add_to(&mut permit, &limit.0);
        self.pay(call, now, &mut quota, hold).then_some(())?;
        if let Some(quota) = quota {
            permit.set_quota(quota);
        }
        Some(permit)
    }

    #[inline]
    fn pay(
        &mut self,
        call: Call,
        now: Timestamp,
        quota: &mut Option<Quota>,
        mut paid: impl FnMut(&RateLimit, usize, ChargeRecord),
    ) -> bool {
        // Shards are locked in the order of their addresses, so that no two charges deadlock.
        (self.0).sort_unstable_by_key(|(bucket, _)| ptr::from_ref(bucket.shard));
        let mut announced = 0;
        pay_all(&self.0, &mut |bucket, index, shard, payment| {
            paid(bucket.limit, index, bucket.record(payment, call));
            if payment.announces
                && let Some(own) = shard.quota_after(payment, now.as_nanos())
                && (quota.as_ref())
                    .is_none_or(|other| (own.tightness(), index) < (other.tightness(), announced))
            {
                (*quota, announced) = (Some(own), index);
            }
        })
    }
}

impl std::fmt::Debug for Buckets<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Buckets").finish_non_exhaustive()
    }
}

/// Charges all of `claims` and shows each charge to `paid`, or changes nothing and is false. It
/// sets `quota` to the one to announce, if there is one.
#[inline]
pub(super) fn pay<'l>(
    claims: &mut [Claim<'l, '_>],
    call: Call,
    now: Timestamp,
    quota: &mut Option<Quota>,
    mut paid: impl FnMut(&Claim<'l, '_>, ChargeRecord),
) -> bool {
    if !claims.iter().all(Claim::is_plain) {
        return false;
    }
    let mut buckets = Buckets::default();
    if !(claims.iter()).all(|claim| buckets.push(&claim.limit, claim.key.parts(), now)) {
        return false;
    }
    let all_paid = buckets.pay(call, now, quota, |_, index, record| {
        paid(&claims[index], record)
    });
    drop(buckets);
    if all_paid {
        let wait = Duration::ZERO;
        (claims.iter_mut())
            .for_each(|claim| claim.outcome = (Mode::Enforce, Verdict::Admit { wait }));
    }
    all_paid
}

/// Each bucket stays locked until the later ones have paid, and pays only if they did.
fn pay_all(
    buckets: &[(Bucket<'_>, usize)],
    paid: &mut impl FnMut(Bucket<'_>, usize, &Shard, Payment),
) -> bool {
    let Some((&(bucket, index), later)) = buckets.split_first() else {
        return true;
    };
    let others_paid = || match later.first() {
        Some((next, _)) => !ptr::eq(next.shard, bucket.shard) && pay_all(later, paid),
        None => true,
    };
    let Some((shard, payment)) = bucket.pay(others_paid) else {
        return false;
    };
    paid(bucket, index, &shard, payment);
    true
}
