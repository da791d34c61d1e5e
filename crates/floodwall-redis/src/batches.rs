//! Orders that wait to go to the store together.
//!
//! An order is sent at once unless [`MAX_CALLS`] calls of its kind are on their way. Those that come
//! meanwhile share the next call, so calls grow only when the store or the node is busy.

use std::collections::{HashMap, VecDeque};
use std::ptr;

use parking_lot::Mutex;
use redis::cluster_routing::Slot;
use tokio::time::Instant;

use crate::client::Failure;
use crate::script::{Order, Script};

/// Enough that the store works on one call while the node reads another and fills a third.
const MAX_CALLS: usize = 3;
/// A call blocks the server, so it has no more orders than this. A full one never waits.
pub(crate) const MAX_ORDERS: usize = 32;

#[derive(Default)]
pub(crate) struct Batches(Mutex<HashMap<Lane, Queue>>);

/// What orders must have in common to share a call.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Lane {
    script: usize,
    slot: Option<Slot>,
}

/// Hears the answer to an order. It is dropped unheard if the order is never sent.
pub(crate) type Listener = Box<dyn FnOnce(Result<&[u8], &Failure>) + Send>;

pub(crate) struct Waiting {
    pub(crate) order: Order,
    pub(crate) deadline: Instant,
    pub(crate) listener: Listener,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Waiting>,
    calls: usize,
    /// Those of the calls that have yet to take their orders.
    starting: usize,
}

impl Lane {
    pub(crate) fn new(script: &'static Script, slot: Option<Slot>) -> Self {
        let script = ptr::from_ref(script).addr();
        Self { script, slot }
    }
}

impl Batches {
    /// Queues an order, and tells whether the caller must start a call.
    pub(crate) fn push(&self, lane: Lane, order: Waiting) -> bool {
        let mut lanes = self.0.lock();
        let queue = lanes.entry(lane).or_default();
        queue.waiting.push_back(order);
        queue.start_call()
    }

    /// The orders of a call that was started.
    pub(crate) fn take(&self, lane: Lane) -> Vec<Waiting> {
        let mut lanes = self.0.lock();
        let queue = lanes.entry(lane).or_default();
        queue.starting -= 1;
        let count = queue.waiting.len().min(MAX_ORDERS);
        queue.waiting.drain(..count).collect()
    }

    /// Ends a call that has taken its orders. If `may_start`, it tells whether the caller must start
    /// the next.
    pub(crate) fn end(&self, lane: Lane, may_start: bool) -> bool {
        let mut lanes = self.0.lock();
        let queue = lanes.entry(lane).or_default();
        queue.calls -= 1;
        let starts = may_start && queue.start_call();
        if queue.calls == 0 && queue.waiting.is_empty() {
            lanes.remove(&lane);
        }
        starts
    }
}

impl Queue {
    fn start_call(&mut self) -> bool {
        let left = self
            .waiting
            .len()
            .saturating_sub(self.starting * MAX_ORDERS);
        let starts = left >= MAX_ORDERS || (left > 0 && self.calls < MAX_CALLS);
        self.calls += usize::from(starts);
        self.starting += usize::from(starts);
        starts
    }
}
