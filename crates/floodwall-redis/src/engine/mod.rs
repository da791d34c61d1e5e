//! The store's state, and its calls to the server.

mod backend;
mod charge;
mod corrections;
mod heartbeat;
mod leases;
mod refusals;
mod stats;

use std::sync::Arc;

use arc_swap::ArcSwap;
use floodwall_core::Clock;
use floodwall_rate::__private::backend::KeyRequest;
use redis::{Cmd, FromRedisValue, Value};
use tokio::time::Instant;

use crate::RedisConfig;
use crate::client::{CHORE_TIMEOUT, Client, Command, Failure, Server};
use crate::corrections::{Correction, Corrections};
use crate::heartbeat::Heartbeat;
use crate::memo::Memos;
use crate::script::{Action, Answer, Booking, ScriptCall, read_answers};
use crate::stats::Recorder;

pub(crate) struct StoreState {
    pub(crate) setup: ArcSwap<Setup>,
    pub(crate) clock: Clock,
    pub(crate) memos: Memos,
    pub(crate) corrections: Corrections,
    pub(crate) heartbeat: Heartbeat,
    pub(crate) record: Recorder,
}

pub(crate) struct Setup {
    pub(crate) config: RedisConfig,
    pub(crate) client: Arc<Client>,
}

impl StoreState {
    pub(crate) fn new(setup: Setup, clock: Clock) -> Self {
        Self {
            setup: ArcSwap::from_pointee(setup),
            clock,
            memos: Memos::default(),
            corrections: Corrections::default(),
            heartbeat: Heartbeat::default(),
            record: Recorder::default(),
        }
    }

    pub(crate) fn order(&self, action: Action, delay: u64) -> ScriptCall {
        let uses_node_time = self.setup.load().config.uses_node_time;
        ScriptCall::new(action, uses_node_time.then(|| self.clock.now()), delay)
    }

    /// Queues a change to what a key has spent.
    pub(crate) fn correct(
        self: &Arc<Self>,
        action: Action,
        entry: &KeyRequest,
        units: u64,
        booking: &Booking,
        delay: u64,
    ) {
        let order = self.order(action, delay).with(entry, units, booking);
        self.memos.forget_refusal(&entry.address);
        self.queue(Correction::Script(order));
    }

    /// Runs the script, and reads its answers for `entries`.
    pub(crate) async fn run(
        &self,
        order: &ScriptCall,
        entries: &[Arc<KeyRequest>],
        deadline: Instant,
    ) -> Option<Vec<Answer>> {
        let (client, started) = (Arc::clone(&self.setup.load().client), Instant::now());
        let reply = client
            .call(&order.keys[0], Command::Script(order), deadline)
            .await;
        let answers = reply.and_then(|reply| {
            let answers = match reply {
                Value::BulkString(bytes) => read_answers(&bytes, entries),
                _ => None,
            };
            answers.ok_or_else(|| Failure::Error("the script's reply cannot be read".into()))
        });
        let ended = Instant::now();
        let late = (ended > deadline).then_some(&Failure::Timeout);
        self.record
            .call(ended - started, answers.as_ref().err().or(late));
        answers.ok()
    }

    /// Asks one server something for which no request waits.
    pub(crate) async fn query<T: FromRedisValue>(
        &self,
        server: &Server,
        command: &Cmd,
    ) -> Option<T> {
        let deadline = Instant::now() + CHORE_TIMEOUT;
        self.read(server.call(Command::Plain(command), false, deadline).await)
    }

    pub(crate) fn read<T: FromRedisValue>(&self, reply: Result<Value, Failure>) -> Option<T> {
        let reply = reply.inspect_err(|failure| self.record.failed(failure));
        redis::from_redis_value(reply.ok()?).ok()
    }
}
