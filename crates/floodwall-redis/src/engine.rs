//! What floodwall-rate asks of the store.

use std::sync::Arc;

use arc_swap::ArcSwap;
use floodwall_core::{Clock, KeyPart};
use floodwall_rate::__private::backend::{Address, Backend, Control, KeyRequest, Replies, Reply};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use redis::{Cmd, FromRedisValue, Value};
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout_at};

use crate::client::{CHORE_TIMEOUT, Client, Command, Failure, Server};
use crate::corrections::{Correction, Corrections};
use crate::heartbeat::Heartbeat;
use crate::memo::Memos;
use crate::script::{Action, Answer, Booking, Order, read_answers};
use crate::stats::{Count, Record};
use crate::tab::RedisCharge;
use crate::{OnError, RedisConfig, address};

pub(crate) struct Engine {
    pub(crate) setup: ArcSwap<Setup>,
    pub(crate) clock: Clock,
    pub(crate) memos: Memos,
    pub(crate) corrections: Corrections,
    pub(crate) heartbeat: Heartbeat,
    pub(crate) record: Record,
}

pub(crate) struct Setup {
    pub(crate) config: RedisConfig,
    pub(crate) client: Arc<Client>,
}

/// A call that runs to its end even if its request is dropped or stops waiting. Its replies are
/// then dropped, which gives their charges back.
struct Unstoppable(Option<BoxFuture<'static, Option<Vec<Reply>>>>);

impl Backend for Engine {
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

impl Engine {
    pub(crate) fn new(setup: Setup, clock: Clock) -> Self {
        Self {
            setup: ArcSwap::from_pointee(setup),
            clock,
            memos: Memos::default(),
            corrections: Corrections::default(),
            heartbeat: Heartbeat::default(),
            record: Record::default(),
        }
    }

    pub(crate) fn order(&self, action: Action, delay: u64) -> Order {
        let uses_node_time = self.setup.load().config.uses_node_time;
        Order::new(action, uses_node_time.then(|| self.clock.now()), delay)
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
        order: &Order,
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
            true => Unstoppable(Some(work)).until(deadline).await,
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
        let add = |order: Order, entry: &Arc<KeyRequest>| {
            order.with(entry, entry.cost, &Booking::default())
        };
        let order = entries.iter().fold(self.order(Action::Charge, after), add);
        let answers = self.run(&order, &entries, deadline).await?;
        let reply = |(entry, answer): (Arc<KeyRequest>, Answer)| {
            let Some(booking) = answer.booking else {
                self.remember_refusal(&entry, &answer);
                return Reply::Uncharged(answer.statement);
            };
            self.memos.note_charge(&entry.address, self.clock.now());
            let tab = RedisCharge::new(Arc::clone(&self), entry, booking, &answer.statement);
            Reply::Charged(answer.statement, Box::new(tab))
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

impl Unstoppable {
    async fn until(mut self, deadline: Instant) -> Option<Vec<Reply>> {
        let replies = timeout_at(deadline, self.0.as_mut()?).await.ok()?;
        self.0 = None;
        replies
    }
}

impl Drop for Unstoppable {
    fn drop(&mut self) {
        if let Some(call) = self.0.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(call.map(drop));
        }
    }
}
