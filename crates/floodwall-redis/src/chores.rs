//! What no request waits for: corrections, the count of nodes, and watching the servers.

use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use redis::{Cmd, FromRedisValue};
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use crate::client::{CHORE_TIMEOUT, Command, Failure, Server};
use crate::engine::Engine;
use crate::script::{COUNT_NODES, Order};
use crate::stats::Count;
use crate::{Health, address};

/// Past this many waiting corrections, new ones are lost.
const MAX_CORRECTIONS: usize = 10_000;
/// How many are in flight at once. Few enough that requests do not time out behind them.
const CORRECTIONS_AT_ONCE: usize = 24;
/// A node counts for this many heartbeats after its last.
const MISSED_BEATS: u32 = 5;
/// The count is the highest of this many, as a store that has just come back knows too few nodes.
const COUNTS_KEPT: usize = 5;
/// How soon a moved slot is noticed.
const TICK: Duration = Duration::from_millis(100);

pub(crate) struct Chores {
    id: Uuid,
    nodes: AtomicU32,
    is_running: AtomicBool,
    corrections: Mutex<Vec<Correction>>,
    /// Held while sending, so that corrections stay in order.
    sending: tokio::sync::Mutex<()>,
}

pub(crate) enum Correction {
    Script(Order),
    /// Deletes the keys that match a pattern.
    DeleteAll(String),
}

/// The task's hold on the store. If its runtime ends, the next request starts another.
struct Running(Weak<Engine>);

impl Chores {
    pub(crate) fn nodes(&self) -> u32 {
        self.nodes.load(Relaxed)
    }
}

impl Default for Chores {
    fn default() -> Self {
        Self {
            id: Uuid::new_v4(),
            nodes: AtomicU32::new(1),
            is_running: AtomicBool::new(false),
            corrections: Mutex::default(),
            sending: tokio::sync::Mutex::default(),
        }
    }
}

impl Engine {
    pub(crate) fn start_chores(self: &Arc<Self>) {
        if !self.chores.is_running.load(Relaxed)
            && let Ok(runtime) = Handle::try_current()
            && !self.chores.is_running.swap(true, Relaxed)
        {
            runtime.spawn(Running(Arc::downgrade(self)).run());
        }
    }

    pub(crate) fn queue(self: &Arc<Self>, correction: Correction) {
        let mut corrections = self.chores.corrections.lock();
        if corrections.len() >= MAX_CORRECTIONS {
            return self.record.add(Count::LostCorrections, 1);
        }
        corrections.push(correction);
        let is_first = corrections.len() == 1;
        drop(corrections);
        if is_first {
            self.spawn_sender();
        }
    }

    pub(crate) async fn send_corrections(&self) {
        let _sending = self.chores.sending.lock().await;
        let corrections = mem::take(&mut *self.chores.corrections.lock());
        for some in corrections.chunks(CORRECTIONS_AT_ONCE) {
            let sent = join_all(some.iter().map(|correction| self.send(correction))).await;
            let lost = sent.into_iter().filter(|&sent| !sent).count();
            self.record.add(Count::LostCorrections, lost as u64);
        }
    }

    /// Outside a runtime, the corrections wait for the next tick.
    fn spawn_sender(self: &Arc<Self>) {
        if let Ok(runtime) = Handle::try_current() {
            let engine = Arc::clone(self);
            runtime.spawn(async move { engine.send_corrections().await });
        }
    }

    async fn send(&self, correction: &Correction) -> bool {
        match correction {
            Correction::Script(order) => {
                let sent = self.run(order, &[], Instant::now() + CHORE_TIMEOUT).await;
                // A request may have overtaken it, and been refused.
                self.memos.forget_refusal(&order.keys[0]);
                sent.is_some()
            }
            Correction::DeleteAll(pattern) => {
                let masters = self.setup.load().client.masters();
                let deleted = join_all(
                    masters
                        .iter()
                        .map(|server| self.delete_all(server, pattern)),
                )
                .await;
                self.memos.clear();
                deleted.iter().all(Option::is_some)
            }
        }
    }

    async fn delete_all(&self, server: &Server, pattern: &str) -> Option<()> {
        let mut cursor = 0;
        loop {
            let mut scan = redis::cmd("SCAN");
            scan.arg(cursor)
                .arg("MATCH")
                .arg(pattern)
                .arg("COUNT")
                .arg(200);
            let (next, keys): (u64, Vec<String>) = self.query(server, &scan).await?;
            let unlinks: Vec<_> = keys.iter().map(Cmd::unlink).collect();
            let unlinked = join_all(
                unlinks
                    .iter()
                    .map(|unlink| self.query::<()>(server, unlink)),
            )
            .await;
            unlinked.into_iter().collect::<Option<()>>()?;
            if next == 0 {
                return Some(());
            }
            cursor = next;
        }
    }

    /// Reports this node, and gives the number that the store knows.
    async fn beat(&self) -> Option<u32> {
        let setup = self.setup.load_full();
        let (key, life) = (
            address::of_nodes(&setup.config),
            setup.config.heartbeat * MISSED_BEATS,
        );
        let mut eval = redis::cmd("EVAL");
        eval.arg(COUNT_NODES)
            .arg(1)
            .arg(&key)
            .arg(self.chores.id.to_string())
            .arg(life.as_millis() as u64);
        let deadline = Instant::now() + CHORE_TIMEOUT;
        self.read(
            setup
                .client
                .call(&key, Command::Plain(&eval), deadline)
                .await,
        )
    }

    /// Finds a cluster's masters, and keeps a connection to each.
    async fn watch_servers(&self) {
        let client = Arc::clone(&self.setup.load().client);
        if let Err(failure) = client.refresh().await {
            self.record.failed(&failure);
        }
        let (masters, time) = (client.masters(), redis::cmd("TIME"));
        if masters.len() > 1 {
            join_all(masters.iter().map(|server| self.query::<()>(server, &time))).await;
        }
    }

    async fn query<T: FromRedisValue>(&self, server: &Server, command: &Cmd) -> Option<T> {
        let deadline = Instant::now() + CHORE_TIMEOUT;
        self.read(server.call(Command::Plain(command), false, deadline).await)
    }

    fn read<T: FromRedisValue>(&self, reply: Result<redis::Value, Failure>) -> Option<T> {
        let reply = reply.inspect_err(|failure| self.record.failed(failure));
        redis::from_redis_value(reply.ok()?).ok()
    }
}

impl Running {
    async fn run(self) {
        let (mut counts, mut last_beat) = (VecDeque::new(), None::<Instant>);
        while let Some(engine) = self.0.upgrade() {
            let setup = engine.setup.load_full();
            let is_due = last_beat.is_none_or(|last| last.elapsed() >= setup.config.heartbeat);
            let is_down = |server: &Arc<Server>| server.health() == Health::Down;
            if is_due || setup.client.is_stale() || setup.client.masters().iter().any(is_down) {
                engine.watch_servers().await;
            }
            if is_due {
                last_beat = Some(Instant::now());
                counts.extend(engine.beat().await);
                counts.drain(..counts.len().saturating_sub(COUNTS_KEPT));
            }
            if let Some(nodes) = counts.iter().max().map(|&nodes| nodes.max(1))
                && engine.chores.nodes.swap(nodes, Relaxed) != nodes
            {
                tracing::info!(nodes, "the fleet has changed in size");
            }
            if !engine.chores.corrections.lock().is_empty()
                && engine.chores.sending.try_lock().is_ok()
            {
                engine.spawn_sender();
            }
            let pause = TICK.min(setup.config.heartbeat);
            drop((engine, setup));
            sleep(pause).await;
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(engine) = self.0.upgrade() {
            engine.chores.is_running.store(false, Relaxed);
        }
    }
}
