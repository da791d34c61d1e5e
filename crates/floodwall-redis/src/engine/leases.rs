//! Leases: a node pays for a batch of a hot key's quota in advance, and admits from it.
//!
//! A batch is as large as the node's recent demand, so little of it goes unused. Its term counts
//! from before it was asked for, so the node stops using it before the store takes it to be over.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use floodwall_core::Timestamp;
use floodwall_rate::__private::backend::{KeyRequest, Reply};
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use super::StoreState;
use super::charge::RedisCharge;
use crate::corrections::Change;
use crate::lease::{Batch, HOT, Leasing, term};
use crate::memo::Memo;
use crate::script::{Action, Booking, LIMITS, MICRO, Order, read_answers};
use crate::stats::Count;

/// How many renewals a request waits for before it asks for itself.
const MAX_RENEWALS: usize = 4;

impl StoreState {
    /// Counts the request as demand, and pays for it from the key's batch if that can.
    pub(crate) fn draw(
        self: &Arc<Self>,
        entry: &Arc<KeyRequest>,
        lease: Duration,
    ) -> Option<Reply> {
        let (term, now) = (term(entry, lease)?, self.clock.now());
        let memo = self.memos.of(&entry.address);
        let leasing = &mut memo.lock().leasing;
        leasing.count(entry.cost, term, now);
        self.pay(leasing, entry, now)
    }

    /// Pays from a new batch, if the key is hot. All its requests wait for one call.
    pub(crate) async fn renew_and_draw(
        self: &Arc<Self>,
        entry: &Arc<KeyRequest>,
        lease: Duration,
        deadline: Instant,
    ) -> Option<Reply> {
        let term = term(entry, lease)?;
        let memo = self.memos.of(&entry.address);
        for _ in 0..MAX_RENEWALS {
            let renewal = {
                let (leasing, now) = (&mut memo.lock().leasing, self.clock.now());
                if let Some(reply) = self.pay(leasing, entry, now) {
                    return Some(reply);
                }
                let units = leasing.wanted(entry, now)?;
                let renew = || {
                    let renewal = Arc::clone(self).renew(
                        Arc::clone(&memo),
                        Arc::clone(entry),
                        units,
                        term,
                        deadline,
                    );
                    tokio::spawn(renewal).map(drop).boxed().shared()
                };
                leasing.renewal.take_if(|renewal| renewal.peek().is_some());
                leasing.renewal.get_or_insert_with(renew).clone()
            };
            if timeout_at(deadline, renewal.clone()).await.is_err() {
                // Later requests must make calls of their own, which the breaker hears of and skips.
                let leasing = &mut memo.lock().leasing;
                leasing.renewal.take_if(|pending| pending.ptr_eq(&renewal));
                return None;
            }
        }
        self.pay(&mut memo.lock().leasing, entry, self.clock.now())
    }

    fn pay(
        self: &Arc<Self>,
        leasing: &mut Leasing,
        entry: &Arc<KeyRequest>,
        now: Timestamp,
    ) -> Option<Reply> {
        let batch = leasing.batch.as_mut()?;
        if now >= batch.ends || batch.left < entry.cost.max(1) || batch.entry.rates != entry.rates {
            return None;
        }
        batch.left -= entry.cost;
        self.record.add(Count::Leased, 1);
        let charge = RedisCharge::new(
            Arc::clone(self),
            Arc::clone(entry),
            batch.booking(entry.cost),
            &batch.state,
        );
        Some(Reply::Charged(
            batch.state.clone(),
            Box::new(charge.paid_from(batch.id)),
        ))
    }

    async fn renew(
        self: Arc<Self>,
        memo: Arc<Mutex<Memo>>,
        entry: Arc<KeyRequest>,
        units: u64,
        term: Duration,
        deadline: Instant,
    ) {
        let asked = self.clock.now();
        let order = Order::new(Action::Lease, self.given_time(), term.as_nanos() as u64, 1);
        let order = order.with(
            &entry,
            units,
            &Booking::default(),
            self.key_counts.has_room(&entry),
        );
        let entries = [Arc::clone(&entry)];
        let read = move |bytes: &[u8]| read_answers(bytes, &entries)?.pop();
        let answer = self.submit(&LIMITS, order, deadline, read).await;
        let batch = answer.ok().and_then(|answer| {
            self.key_counts.note(&entry, &answer);
            let booking = answer.booking?;
            let lasts = (booking.runs * MICRO).saturating_sub(answer.state.now);
            Some(Batch {
                id: fastrand::u64(..),
                entry: Arc::clone(&entry),
                state: answer.state,
                left: booking.units,
                asked,
                ends: asked + Duration::from_nanos(lasts),
            })
        });
        if let Some(batch) = &batch {
            tokio::spawn(Arc::clone(&self).expire(Arc::clone(&memo), batch.id, batch.ends));
        }
        let old = {
            let leasing = &mut memo.lock().leasing;
            let worth_a_call = units.min(entry.cost.max(1).saturating_mul(HOT));
            if batch.as_ref().is_none_or(|batch| batch.left < worth_a_call) {
                leasing.barren_until = asked + term / 2;
            }
            leasing.renewal = None;
            mem::replace(&mut leasing.batch, batch)
        };
        self.give_back(old);
    }

    async fn expire(self: Arc<Self>, memo: Arc<Mutex<Memo>>, id: u64, ends: Timestamp) {
        self.clock.sleep_until(ends).await;
        let batch = memo.lock().leasing.batch.take_if(|batch| batch.id == id);
        self.give_back(batch);
    }

    /// A bucket that refilled meanwhile has had that much back already.
    fn give_back(self: &Arc<Self>, batch: Option<Batch>) {
        let Some(batch) = batch else { return };
        let held = self.clock.now().since(batch.asked) + self.setup.load().config.timeout;
        let buckets = batch.entry.rates.iter().filter(|rate| !rate.is_window());
        let refilled =
            buckets.map(|rate| rate.ticks(held.as_nanos() as u64).div_ceil(rate.price(1)));
        let units = u128::from(batch.left).saturating_sub(refilled.max().unwrap_or(0)) as u64;
        if units > 0 {
            let booking = batch.booking(units);
            self.correct(Change::new(Action::Refund, batch.entry).of(units, booking));
        }
    }
}
