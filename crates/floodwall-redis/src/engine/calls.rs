//! Sends orders to the store, many in a call.

use std::pin::pin;
use std::sync::Arc;

use redis::Value;
use redis::cluster_routing::Slot;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::StoreState;
use crate::batches::{Lane, Listener, Waiting};
use crate::client::{Command, Failure};
use crate::script::{Order, Script};

/// A call's place in its lane. Dropping it frees that, as when its runtime ends.
struct Turn {
    store: Arc<StoreState>,
    script: &'static Script,
    lane: Lane,
    has_taken: bool,
    has_ended: bool,
}

impl StoreState {
    /// Sends `order`, and has `read` make something of its answer even if nobody waits any more.
    /// The result is then dropped, which is how a late charge is given back.
    pub(crate) fn submit<T: Send + 'static>(
        self: &Arc<Self>,
        script: &'static Script,
        order: Order,
        deadline: Instant,
        read: impl FnOnce(&[u8]) -> Option<T> + Send + 'static,
    ) -> impl Future<Output = Result<T, Failure>> + Send + 'static {
        let (sender, receiver) = oneshot::channel();
        let listener: Listener = Box::new(move |answer| {
            let answer = answer.map_err(Failure::clone);
            let _ = sender.send(answer.and_then(|bytes| read(bytes).ok_or_else(unreadable)));
        });
        let lane = Lane::new(script, self.setup.load().client.slot(&order.keys[0]));
        let waiting = Waiting {
            order,
            deadline,
            listener,
        };
        if self.batches.push(lane, waiting) {
            Turn::start(Arc::clone(self), script, lane);
        }
        async { receiver.await.unwrap_or(Err(Failure::Timeout)) }
    }

    /// Makes one call, and gives the answer to each order.
    pub(crate) async fn call(
        &self,
        script: &'static Script,
        orders: Vec<Order>,
        deadline: Instant,
    ) -> Vec<Result<Vec<u8>, Failure>> {
        let (count, call) = (orders.len(), script.with_orders(orders));
        let (client, started) = (Arc::clone(&self.setup.load().client), Instant::now());
        let answer = |value| match value {
            Value::BulkString(bytes) => Ok(bytes),
            Value::SimpleString(problem) => Err(Failure::BadKey(problem.into())),
            _ => Err(unreadable()),
        };
        let answers = match client
            .call(&call.keys[0], Command::Script(&call), deadline)
            .await
        {
            Ok(Value::Array(reply)) if reply.len() == 1 + count => {
                reply.into_iter().skip(1).map(answer).collect()
            }
            reply => vec![Err(reply.err().unwrap_or_else(unreadable)); count],
        };
        let ended = Instant::now();
        let failure = answers.iter().find_map(|answer| answer.as_ref().err());
        let late = (ended > deadline).then_some(&Failure::Timeout);
        self.record.call(ended - started, failure.or(late));
        answers
    }

    /// Sorts `items` into those whose keys can be in one call, and keeps their order.
    pub(crate) fn by_slot<T>(
        &self,
        items: impl IntoIterator<Item = T>,
        key: impl Fn(&T) -> &str,
    ) -> Vec<Vec<T>> {
        let (setup, mut slots) = (self.setup.load(), Vec::<(Option<Slot>, Vec<T>)>::new());
        for item in items {
            let slot = setup.client.slot(key(&item));
            match slots.iter_mut().find(|(known, _)| *known == slot) {
                Some((_, group)) => group.push(item),
                None => slots.push((slot, vec![item])),
            }
        }
        slots.into_iter().map(|(_, group)| group).collect()
    }
}

impl Turn {
    fn start(store: Arc<StoreState>, script: &'static Script, lane: Lane) {
        let turn = Self {
            store,
            script,
            lane,
            has_taken: false,
            has_ended: false,
        };
        tokio::spawn(turn.run());
    }

    async fn run(mut self) {
        let (store, now) = (Arc::clone(&self.store), Instant::now());
        self.has_taken = true;
        let mut waiting = store.batches.take(self.lane);
        waiting.retain(|one| one.deadline > now);
        let Some(deadline) = waiting.iter().map(|one| one.deadline).max() else {
            return self.end();
        };
        let (orders, listeners): (Vec<_>, Vec<_>) = waiting
            .into_iter()
            .map(|one| (one.order, one.listener))
            .unzip();
        let mut call = pin!(store.call(self.script, orders, deadline));
        let in_time = timeout_at(deadline, &mut call).await;
        self.end();
        let answers = match in_time {
            Ok(answers) => answers,
            Err(_) => call.await,
        };
        for (listener, answer) in listeners.into_iter().zip(&answers) {
            listener(answer.as_deref());
        }
    }

    fn end(&mut self) {
        self.has_ended = true;
        if self.store.batches.end(self.lane, true) {
            Self::start(Arc::clone(&self.store), self.script, self.lane);
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if !self.has_taken {
            self.store.batches.take(self.lane);
        }
        if !self.has_ended {
            self.store.batches.end(self.lane, false);
        }
    }
}

pub(super) fn unreadable() -> Failure {
    Failure::Error("the script's reply cannot be read".into())
}
