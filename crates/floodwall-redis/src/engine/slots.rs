//! Fleet slots. Each key that is in use has a task, which tells the store what this node holds and
//! asks for more, one order at a time. A slot's return and the next request for it so stay in order.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use floodwall_concurrency::__private::{PendingSlot, SlotBackend, SlotReply, SlotRequest};
use floodwall_core::{KeyPart, OnError};
use floodwall_rate::__private::backend::Address;
use futures_util::future::join_all;
use tokio::time::{Instant, timeout, timeout_at};

use super::{Setup, StoreState};
use crate::address;
use crate::client::Failure;
use crate::script::{Order, SLOTS};
use crate::slots::{Asker, KeySlots, Slots};

/// How long a node's slots count after it was last heard of.
const LIFE: Duration = Duration::from_secs(5);
const RENEWAL: Duration = Duration::from_millis(1500);
/// How often a key that has waiters asks whether another node has given a slot back.
const POLL: Duration = Duration::from_millis(25);
/// How soon a key tries again to tell the store what it holds.
const RETRY: Duration = Duration::from_secs(1);

/// The task of one key. If its runtime ends, the key's next request starts another.
struct KeyTask {
    store: Arc<StoreState>,
    address: Address,
    key: Arc<KeySlots>,
    /// Until when the store may count something for this node.
    counts_until: Option<Instant>,
}

impl SlotBackend for StoreState {
    fn slots_address(&self, limit: &str, key: &[KeyPart<'_>]) -> Address {
        address::of_slots(&self.setup.load().config, limit, key)
    }

    fn take_slot(self: Arc<Self>, request: SlotRequest) -> PendingSlot {
        Box::pin(async move {
            self.start_heartbeat();
            let (address, slots) = (request.address.clone(), request.slots);
            let (asker, reply) = Asker::new(request);
            let (key, had_task) = {
                let mut keys = self.slots.keys.lock();
                let key = keys.entry(address.clone()).or_default();
                let mut state = key.state.lock();
                state.askers.push_back(asker);
                state.slots = slots;
                (Arc::clone(key), mem::replace(&mut state.has_task, true))
            };
            if had_task {
                key.changed.notify_one();
            } else {
                let task = KeyTask {
                    store: self,
                    address,
                    key,
                    counts_until: None,
                };
                tokio::spawn(task.run());
            }
            reply.await.unwrap_or(SlotReply::Unavailable)
        })
    }
}

/// Tells the store of the slots that a node which stops has given back. If its runtime `has_ended`,
/// that is all of them.
pub(super) async fn give_back(setup: &Setup, slots: &Slots, has_ended: bool) {
    let order = |(address, key): (&Address, &Arc<KeySlots>)| {
        let is_free = has_ended || key.state.lock().held == 0;
        is_free.then(|| Order::of_numbers(address.clone(), [slots.holder, 0, 0, 0, 0, 0, 0]))
    };
    let orders: Vec<_> = slots.keys.lock().iter().filter_map(order).collect();
    let send = async |order| setup.run::<()>(&SLOTS.with_orders([order])).await;
    join_all(orders.into_iter().map(send)).await;
}

impl KeyTask {
    async fn run(mut self) {
        loop {
            let pause = self.exchange().await;
            if self.retire() {
                return;
            }
            let _ = timeout(pause, self.key.changed.notified()).await;
        }
    }

    /// Sends one order and answers the askers by it. Gives how long the next can wait.
    async fn exchange(&mut self) -> Duration {
        let (held, slots, mut askers) = {
            let mut state = self.key.state.lock();
            (state.held, state.slots, mem::take(&mut state.askers))
        };
        askers.retain(|asker| !asker.has_left());
        let now = Instant::now();
        let mut patient = askers.iter().filter(|asker| asker.may_wait(now));
        let waited = patient.next().map(|first| now - first.arrived);
        // The store learns how many must be granted to leave nobody waiting.
        let may_wait = askers
            .iter()
            .rposition(|asker| asker.may_wait(now))
            .map_or(0, |last| last + 1);
        let order = Order::of_numbers(
            self.address.clone(),
            [
                self.store.slots.holder,
                held as u64,
                askers.len() as u64,
                may_wait as u64,
                waited.unwrap_or_default().as_micros() as u64,
                slots as u64,
                LIFE.as_micros() as u64,
            ],
        );
        // A newcomer's wait for the order before this one is part of its `timeout`.
        let newcomer = askers.iter().find(|asker| !asker.is_queued());
        let deadline =
            newcomer.map_or(now, |asker| asker.arrived) + self.store.setup.load().config.timeout;
        let read = |bytes: &[u8]| Some(f64::from_le_bytes(*bytes.first_chunk()?) as usize);
        let granted = timeout_at(deadline, self.store.submit(&SLOTS, order, deadline, read)).await;
        let was_sent = !matches!(granted, Ok(Err(Failure::Skipped)));
        let granted = match granted {
            Ok(Ok(granted)) => Some(granted),
            Ok(Err(Failure::CrossSlot)) => {
                self.requeue(askers);
                return Duration::ZERO;
            }
            _ => None,
        };
        let counts_for_something = held + granted.unwrap_or(askers.len()) + may_wait > 0;
        if (counts_for_something && was_sent) || granted.is_some() {
            self.counts_until = counts_for_something.then(|| now + LIFE);
        }
        let left = self.answer(askers, granted);
        // An asker that has given up may have left its mark, which keeps a slot from other nodes.
        let is_waiting = !left.is_empty() || may_wait > granted.unwrap_or(may_wait);
        self.requeue(left);
        match granted {
            _ if is_waiting => POLL,
            Some(_) => RENEWAL,
            None => RETRY,
        }
    }

    /// Hands out the slots that the store has granted, or else lets `on_error` decide. Gives those
    /// who go on waiting.
    fn answer(&self, askers: VecDeque<Asker>, granted: Option<usize>) -> VecDeque<Asker> {
        let (now, mut left) = (Instant::now(), VecDeque::new());
        for (place, mut asker) in askers.into_iter().enumerate() {
            let has_slot = match granted {
                Some(granted) => Some(place < granted),
                None => self.decide_alone(&asker),
            };
            match has_slot {
                None => asker.answer(SlotReply::Unavailable),
                Some(true) => {
                    let slot = self.key.hold(&asker);
                    asker.answer(slot);
                }
                Some(false) if asker.may_wait(now) => {
                    asker.queue();
                    left.push_back(asker);
                }
                Some(false) => asker.answer(SlotReply::Full),
            }
        }
        left
    }

    /// Whether `asker` gets a slot while the store has no answer, unless it is refused for that.
    fn decide_alone(&self, asker: &Asker) -> Option<bool> {
        let SlotRequest {
            slots,
            nodes,
            on_error,
            ..
        } = asker.request;
        let nodes = nodes.unwrap_or_else(|| self.store.heartbeat.nodes());
        match self.store.on_error(on_error) {
            OnError::Allow => Some(true),
            OnError::Reject => None,
            _ => Some(self.key.state.lock().held < (slots / nodes as usize).max(1)),
        }
    }

    /// Puts `earlier` before the askers that have come meanwhile.
    fn requeue(&self, mut earlier: VecDeque<Asker>) {
        let askers = &mut self.key.state.lock().askers;
        earlier.append(askers);
        *askers = earlier;
    }

    /// Forgets the key if neither the node nor the store has anything left of it.
    fn retire(&self) -> bool {
        if self
            .counts_until
            .is_some_and(|until| Instant::now() < until)
        {
            return false;
        }
        let mut keys = self.store.slots.keys.lock();
        let state = self.key.state.lock();
        state.held == 0 && state.askers.is_empty() && keys.remove(&self.address).is_some()
    }
}

impl Drop for KeyTask {
    fn drop(&mut self) {
        let mut state = self.key.state.lock();
        let askers = mem::take(&mut state.askers);
        state.has_task = false;
        drop((state, askers));
    }
}
