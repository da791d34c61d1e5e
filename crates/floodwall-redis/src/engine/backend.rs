//! What a limit asks of the store.

use std::sync::Arc;

use floodwall_core::KeyPart;
use floodwall_rate::__private::backend::RemoteCharge;
use floodwall_rate::__private::backend::{Address, Backend, Control, KeyRequest, Replies, Reply};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout_at};

use super::StoreState;
use super::charge::RedisCharge;
use crate::corrections::Correction;
use crate::script::{Action, Answer, Booking, ScriptCall};
use crate::stats::Count;
use crate::{OnError, address};

/// A call that runs to its end even if its request is dropped or stops waiting. Its replies are
/// then dropped, which gives their charges back.
struct DetachedCall(Option<BoxFuture<'static, Option<Vec<Reply>>>>);

impl Backend for StoreState {
    fn nodes(&self) -> u32 {
        self.heartbeat.nodes()
    }

    fn address(&self, limit: &str, key: &[KeyPart<'_>], root_parts: usize) -> Address {
        address::of_key(&self.setup.load().config, limit, key, root_parts)
    }

    fn recall(self: Arc<Self>, entry: &Arc<KeyRequest>) -> Option<Reply> {
        let config = &self.setup.load().config;
        let leased = config.lease.and_then(|lease| self.draw(entry, lease));
        leased.or_else(|| self.known_refusal(entry))
    }

    fn reopen(self: Arc<Self>, entry: Arc<KeyRequest>, paid_at: u64) -> Box<dyn RemoteCharge> {
        let mut booking = Booking::default();
        (booking.units, booking.runs) = (entry.cost, paid_at / crate::script::MICRO);
        Box::new(RedisCharge::new(self, entry, booking, &Default::default()))
    }

    fn charge(self: Arc<Self>, entries: Vec<Arc<KeyRequest>>, after: u64) -> Replies {
        Box::pin(async move {
            self.start_heartbeat();
            let setup = self.setup.load_full();
            let deadline = Instant::now() + setup.config.timeout;
            let mut replies: Vec<_> = entries.iter().map(|_| None).collect();
            if let Some(lease) = setup.config.lease {
                let leases = entries
                    .iter()
                    .map(|entry| self.renew_and_draw(entry, lease, deadline));
                replies = join_all(leases).await;
            }
            let mut slots: Vec<(_, Vec<usize>)> = Vec::new();
            for index in (0..entries.len()).filter(|&index| replies[index].is_none()) {
                let slot = setup.client.slot(&entries[index].address);
                match slots.iter_mut().find(|(known, _)| *known == slot) {
                    Some((_, group)) => group.push(index),
                    None => slots.push((slot, vec![index])),
                }
            }
            let calls = slots.iter().map(|(_, group)| {
                let group = group.iter().map(|&index| Arc::clone(&entries[index]));
                self.charge_slot(group.collect(), after, deadline)
            });
            let answered = join_all(calls).await.into_iter().flatten();
            for (&index, reply) in slots.iter().flat_map(|(_, group)| group).zip(answered) {
                replies[index] = Some(reply);
            }
            replies.into_iter().flatten().collect()
        })
    }

    fn control(self: Arc<Self>, control: Control<'_>) {
        let (action, address) = match control {
            Control::Reset(address) => (Action::Reset, address),
            Control::Unban(address) => (Action::Unban, address),
            Control::ResetAll(limit) => {
                self.memos.clear();
                let pattern = address::of_limit(&self.setup.load().config, limit);
                return self.queue(Correction::DeleteAll(pattern));
            }
        };
        self.correct(action, &KeyRequest::at(address), 0, &Booking::default(), 0);
    }
}

impl StoreState {
    /// Charges entries that share a slot, in one atomic step.
    async fn charge_slot(
        self: &Arc<Self>,
        entries: Vec<Arc<KeyRequest>>,
        after: u64,
        deadline: Instant,
    ) -> Vec<Reply> {
        let count = entries.len();
        let work = Arc::clone(self)
            .charge_now(entries, after, deadline)
            .boxed();
        let replies = match Instant::now() < deadline {
            true => DetachedCall(Some(work)).until(deadline).await,
            false => None,
        };
        replies.unwrap_or_else(|| (0..count).map(|_| self.fallback()).collect())
    }

    async fn charge_now(
        self: Arc<Self>,
        entries: Vec<Arc<KeyRequest>>,
        after: u64,
        deadline: Instant,
    ) -> Option<Vec<Reply>> {
        let add = |order: ScriptCall, entry: &Arc<KeyRequest>| {
            order.with(entry, entry.cost, &Booking::default())
        };
        let order = entries.iter().fold(self.order(Action::Charge, after), add);
        let answers = self.run(&order, &entries, deadline).await?;
        let reply = |(entry, answer): (Arc<KeyRequest>, Answer)| {
            let Some(booking) = answer.booking else {
                self.remember_refusal(&entry, &answer);
                return Reply::Uncharged(answer.state);
            };
            self.memos.note_charge(&entry.address, self.clock.now());
            let charge = RedisCharge::new(Arc::clone(&self), entry, booking, &answer.state);
            Reply::Charged(answer.state, Box::new(charge))
        };
        Some(entries.into_iter().zip(answers).map(reply).collect())
    }

    fn fallback(&self) -> Reply {
        self.record.add(Count::Fallbacks, 1);
        match self.setup.load().config.on_error {
            OnError::Local => Reply::Local,
            OnError::Allow => Reply::Allow,
            OnError::Reject => Reply::Reject,
        }
    }
}

impl DetachedCall {
    async fn until(mut self, deadline: Instant) -> Option<Vec<Reply>> {
        let replies = timeout_at(deadline, self.0.as_mut()?).await.ok()?;
        self.0 = None;
        replies
    }
}

impl Drop for DetachedCall {
    fn drop(&mut self) {
        if let Some(call) = self.0.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(call.map(drop));
        }
    }
}
