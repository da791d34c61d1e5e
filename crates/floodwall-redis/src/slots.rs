//! What this node holds and wants of each key's fleet slots.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use floodwall_concurrency::__private::{SlotReply, SlotRequest};
use floodwall_core::__private::{PermitData, PermitOwner};
use floodwall_core::{Permit, Report};
use floodwall_rate::__private::backend::Address;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;
use uuid::Uuid;

/// The keys that have work in flight or waiting, which their limits' `max_keys` and `queue` bound.
pub(crate) struct Slots {
    /// Stands for this store among the holders. It fits a Lua number.
    pub(crate) holder: u64,
    pub(crate) keys: Mutex<HashMap<Address, Arc<KeySlots>>>,
}

#[derive(Default)]
pub(crate) struct KeySlots {
    pub(crate) state: Mutex<KeyState>,
    /// A slot has been given back or asked for.
    pub(crate) changed: Notify,
}

#[derive(Default)]
pub(crate) struct KeyState {
    pub(crate) held: usize,
    /// In order of arrival.
    pub(crate) askers: VecDeque<Asker>,
    /// How many slots the latest asker says that there are.
    pub(crate) slots: usize,
    /// Whether a task keeps the store informed.
    pub(crate) has_task: bool,
}

pub(crate) struct Asker {
    pub(crate) request: SlotRequest,
    pub(crate) arrived: Instant,
    /// Whether it has been told that it is queued.
    is_queued: bool,
    reply: oneshot::Sender<SlotReply>,
}

impl Default for Slots {
    fn default() -> Self {
        Self {
            holder: Uuid::new_v4().as_u64_pair().1 & ((1 << 53) - 1),
            keys: Mutex::default(),
        }
    }
}

impl Asker {
    pub(crate) fn new(request: SlotRequest) -> (Self, oneshot::Receiver<SlotReply>) {
        let (reply, receiver) = oneshot::channel();
        let (arrived, is_queued) = (Instant::now(), false);
        (
            Self {
                request,
                arrived,
                is_queued,
                reply,
            },
            receiver,
        )
    }

    pub(crate) fn has_left(&self) -> bool {
        self.reply.is_closed()
    }

    pub(crate) fn is_queued(&self) -> bool {
        self.is_queued
    }

    pub(crate) fn may_wait(&self, now: Instant) -> bool {
        now.duration_since(self.arrived) < self.request.max_wait
    }

    /// A slot that nobody receives is dropped, which gives it back, so this runs under no lock.
    pub(crate) fn answer(self, reply: SlotReply) {
        let _ = self.reply.send(reply);
    }

    /// Tells it, once, that it has to wait.
    pub(crate) fn queue(&mut self) {
        if !std::mem::replace(&mut self.is_queued, true) {
            let (reply, receiver) = oneshot::channel();
            let last = Box::pin(async { receiver.await.unwrap_or(SlotReply::Unavailable) });
            let _ = std::mem::replace(&mut self.reply, reply).send(SlotReply::Queued(last));
        }
    }
}

impl KeySlots {
    /// Counts one more slot as held, until the permit ends.
    pub(crate) fn hold(self: &Arc<Self>, asker: &Asker) -> SlotReply {
        self.state.lock().held += 1;
        SlotReply::Taken(Permit::new(
            self.clone(),
            PermitData::default(),
            asker.request.hold,
        ))
    }
}

impl PermitOwner for KeySlots {
    fn finish(&self, _: PermitData, _: &Report) {
        self.state.lock().held -= 1;
        self.changed.notify_one();
    }
}
