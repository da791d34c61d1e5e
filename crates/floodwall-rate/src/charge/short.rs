//! The short path for the usual charge: plain buckets that all have room.
//!
//! It admits only what [`ruling`](super::ruling) would admit, and leaves all else to that.

use std::ptr;
use std::time::Duration;

use floodwall_core::{Call, Mode, Side, Timestamp};
use smallvec::SmallVec;

use super::{Claim, INLINE, Verdict};
use crate::limit::Stub;

/// Charges all of `claims` and shows each charge to `paid`, or changes nothing.
pub(super) fn pay<'l>(
    claims: &mut [Claim<'l, '_>],
    call: Call,
    now: Timestamp,
    mut paid: impl FnMut(&Claim<'l, '_>, Stub),
) -> Option<()> {
    let is_plain = |claim: &Claim<'_, '_>| claim.is_plain() && claim.limit.is_plain();
    claims.iter().all(is_plain).then_some(())?;

    let mut wanted = SmallVec::<[_; INLINE]>::new();
    for claim in &*claims {
        let limit = &claim.limit.0;
        limit.peak.observe(&limit.store, now);
        let fingerprint = limit.store.fingerprint(claim.key.parts());
        wanted.push((limit.store.shard(fingerprint), fingerprint, claim));
    }
    wanted.sort_unstable_by_key(|&(shard, ..)| ptr::from_ref(shard));
    let distinct = wanted.windows(2).all(|pair| !ptr::eq(pair[0].0, pair[1].0));
    distinct.then_some(())?;

    let mut locks = SmallVec::<[_; INLINE]>::new();
    for &(shard, fingerprint, _) in &wanted {
        let mut shard = shard.lock();
        let cost = shard.payable_cost(fingerprint, now.as_nanos())?;
        locks.push((shard, cost));
    }
    for (&(_, fingerprint, claim), (shard, cost)) in wanted.iter().zip(&mut locks) {
        shard.try_pay(fingerprint, now.as_nanos());
        let stub = Stub::new(fingerprint, *cost, claim.limit.clock().utc(now).as_nanos());
        paid(
            claim,
            stub.with(Stub::LISTENING, call.side() == Side::Client),
        );
    }
    drop(locks);
    drop(wanted);
    for claim in claims {
        claim.outcome = (
            Mode::Enforce,
            Verdict::Admit {
                wait: Duration::ZERO,
            },
        );
    }
    Some(())
}
