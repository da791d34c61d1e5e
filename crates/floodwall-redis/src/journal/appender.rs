//! Sends new writes. All that are queued during one call go into the next, and share its sync.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use floodwall_core::BoxError;
use floodwall_degrade::__private::storage::StorageSettings;
use parking_lot::Mutex;
use redis::{Cmd, FromRedisValue};
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio::task::yield_now;
use tokio::time::{Instant, sleep_until};

use super::fitness::Fitness;
use super::link::Link;
use super::scripts;
use crate::client::{Client, Command};

/// How long a node takes an empty journal to stay empty, so that live writes need not each ask. The
/// first writes into an empty journal are acknowledged only after this long.
pub(super) const IDLE_TRUST: Duration = Duration::from_millis(50);
/// The most bytes of writes that wait in memory for the store. One write always may.
const MAX_QUEUED: usize = 64 << 20;
const MAX_BATCH: usize = 256;
/// This many writes take the server about as long as a sync, so they need not wait for more.
const WORTH_A_CALL: usize = 32;
/// The node makes one batch while the server works on another.
const MAX_CALLS: u32 = 2;
/// Limits share the connection and the server, so one call should not take long.
const MAX_BATCH_BYTES: usize = 1 << 20;
/// Under `appendfsync everysec`, a sync can be two seconds away.
const WAIT_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Appender {
    pub(super) link: Link,
    fitness: Fitness,
    pub(super) settings: Mutex<StorageSettings>,
    pub(super) changed: Notify,
    queue: Mutex<Queue>,
    calls: Arc<Semaphore>,
    /// `WAIT` blocks its connection, so it has its own. This is that, after the store's.
    own_client: Mutex<Option<(Arc<Client>, Arc<Client>)>>,
}

#[derive(Default)]
struct Queue {
    records: VecDeque<Queued>,
    bytes: usize,
    is_sending: bool,
    is_refusing: bool,
    is_retired: bool,
}

/// A record, and who is told when it may be acknowledged.
type Queued = (Vec<u8>, oneshot::Sender<Instant>);

/// The task that sends. If its runtime ends, the next write starts another.
struct Sender(Option<Arc<Appender>>);

impl Appender {
    pub(super) fn new(link: Link) -> Self {
        Self {
            link,
            fitness: Fitness::default(),
            settings: Mutex::default(),
            changed: Notify::new(),
            queue: Mutex::default(),
            calls: Arc::new(Semaphore::new(MAX_CALLS as usize)),
            own_client: Mutex::default(),
        }
    }

    /// Takes no more writes from now on, unless some are `waiting` or on their way.
    pub(super) fn retire(&self, waiting: u64) -> Result<(), u64> {
        let mut queue = self.queue.lock();
        let is_busy = queue.is_sending || self.calls.available_permits() < MAX_CALLS as usize;
        queue.is_retired = waiting == 0 && !is_busy;
        queue.is_retired.then_some(()).ok_or(waiting.max(1))
    }

    pub(super) async fn check_fitness(&self) -> Result<(), BoxError> {
        let settings = *self.settings.lock();
        self.fitness.check(&self.link, settings).await
    }

    /// Says, once it knows, whether the record is kept.
    pub(super) async fn append(self: &Arc<Self>, record: Vec<u8>) -> bool {
        let (reply, answer) = oneshot::channel();
        if self.enqueue((record, reply)) {
            tokio::spawn(Sender(Some(Arc::clone(self))).run());
        }
        let Ok(at) = answer.await else {
            self.link.known.lock().stats.refused += 1;
            return false;
        };
        if at > Instant::now() {
            sleep_until(at).await;
        }
        true
    }

    /// Runs a script that adds writes, and waits for the disk and the replicas as the settings say.
    pub(super) async fn run_durably<T: FromRedisValue>(
        &self,
        script: impl FnOnce() -> Cmd,
    ) -> Result<T, BoxError> {
        let (link, settings) = (&self.link, *self.settings.lock());
        self.check_fitness().await?;
        if !self.waits() {
            return link.run(&script()).await;
        }
        let (client, mut id) = (self.own_client().await, redis::cmd("CLIENT"));
        // The wait covers only what its own connection has written, so that must not have changed.
        let before: u64 = link.send(&client, id.arg("ID")).await?;
        let result = link.run_on(&client, &script()).await?;
        let (replicas, timeout) = (settings.wait_replicas, WAIT_TIMEOUT.as_millis() as u64);
        let (synced, copies): (u32, u32) = match settings.wait_aof {
            true => {
                let mut wait = redis::cmd("WAITAOF");
                let wait = wait.arg(1).arg(replicas).arg(timeout);
                link.call(&client, Command::Plain(wait), WAIT_TIMEOUT)
                    .await?
            }
            false => {
                let mut wait = redis::cmd("WAIT");
                let wait = wait.arg(replicas).arg(timeout);
                (
                    1,
                    link.call(&client, Command::Plain(wait), WAIT_TIMEOUT)
                        .await?,
                )
            }
        };
        match synced > 0 && copies >= replicas && before == link.send::<u64>(&client, &id).await? {
            true => Ok(result),
            false => Err("the store's disk or replicas did not confirm the writes in time".into()),
        }
    }

    /// It says whether a sender must be started.
    fn enqueue(&self, queued: Queued) -> bool {
        let mut queue = self.queue.lock();
        if queue.is_retired {
            return false;
        }
        if queue.bytes + queued.0.len() <= MAX_QUEUED || queue.records.is_empty() {
            queue.bytes += queued.0.len();
            queue.records.push_back(queued);
        }
        !mem::replace(&mut queue.is_sending, true)
    }

    /// Lets tasks that are ready to run add their writes, for as long as some do.
    async fn gather(&self) {
        let mut before = None;
        while let length @ ..WORTH_A_CALL = self.queued()
            && before.replace(length) != Some(length)
        {
            yield_now().await;
        }
    }

    fn waits(&self) -> bool {
        let settings = self.settings.lock();
        settings.wait_aof || settings.wait_replicas > 0
    }

    fn queued(&self) -> usize {
        self.queue.lock().records.len()
    }

    /// If it gives none, the sender must end.
    fn next_batch(&self) -> Vec<Queued> {
        let (mut queue, mut batch, mut bytes) = (self.queue.lock(), Vec::new(), 0);
        while batch.len() < MAX_BATCH
            && bytes < MAX_BATCH_BYTES
            && let Some(queued) = queue.records.pop_front()
        {
            bytes += queued.0.len();
            batch.push(queued);
        }
        queue.bytes -= bytes;
        queue.is_sending = !batch.is_empty();
        batch
    }

    async fn send(&self, batch: Vec<Queued>) {
        let script = || {
            let mut script = self.link.script(scripts::APPEND);
            (script.arg(self.link.server_deadline())).arg(self.settings.lock().capacity);
            batch
                .iter()
                .for_each(|(record, _)| _ = script.arg(&record[..]));
            script
        };
        let (kept, busy_for) = match self.run_durably::<(String, u64)>(script).await {
            Ok(reply) => reply,
            Err(error) => {
                self.note_refusal(&error.to_string());
                return self.give_up(batch).await;
            }
        };
        match kept.len() == batch.len() && !kept.contains('0') {
            true => self.note_room(),
            false => self.note_refusal("it, or a caller's share of it, is full"),
        }
        let at = Instant::now() + IDLE_TRUST.saturating_sub(Duration::from_millis(busy_for));
        for ((_, reply), is_kept) in batch.into_iter().zip(kept.chars()) {
            if is_kept == '1' {
                let _ = reply.send(at);
            }
        }
        self.changed.notify_waiters();
    }

    /// Refuses the batch, and those behind it, which would each wait as long for the same answer.
    async fn give_up(&self, batch: Vec<Queued>) {
        let behind = {
            let mut queue = self.queue.lock();
            queue.bytes = 0;
            mem::take(&mut queue.records)
        };
        drop(behind);
        // The store may have writes that its disk or replicas did not confirm.
        if self.waits() && self.link.known.lock().stats.available {
            let mut script = self.link.script(scripts::OPERATE);
            script.arg("withdraw");
            batch
                .iter()
                .for_each(|(record, _)| _ = script.arg(&record[..]));
            let _ = self.link.run::<u64>(&script).await;
            self.fitness.forget().await;
        }
    }

    /// One batch fitting is no recovery while the journal hovers at a limit.
    fn note_room(&self) {
        let mut known = self.link.known.lock();
        known.stats.commits += 1;
        let bytes = known.stats.bytes;
        drop(known);
        let is_near_full = bytes > self.settings.lock().capacity / 4;
        self.queue.lock().is_refusing &= is_near_full;
    }

    fn note_refusal(&self, why: &str) {
        if !mem::replace(&mut self.queue.lock().is_refusing, true) {
            tracing::error!(
                why,
                "the shared journal cannot take writes, so they are refused"
            );
        }
    }

    async fn own_client(&self) -> Arc<Client> {
        let setup = self.link.store.setup.load_full();
        let known = self.own_client.lock().clone();
        let client = match known.filter(|(of, _)| Arc::ptr_eq(of, &setup.client)) {
            Some((_, client)) => client,
            None => Arc::new(setup.client.unconnected()),
        };
        *self.own_client.lock() = Some((Arc::clone(&setup.client), Arc::clone(&client)));
        // No heartbeat watches this client, so it looks for the master itself.
        let hosts = |of: &Client| (of.masters().iter().map(|it| it.address())).collect::<Vec<_>>();
        if client.is_stale() || hosts(&client) != hosts(&setup.client) {
            let _ = client.refresh().await;
        }
        client
    }
}

impl Sender {
    async fn run(mut self) {
        while let Some(appender) = &self.0 {
            // A call that waits for the disk or the replicas blocks its connection.
            let places = if appender.waits() { MAX_CALLS } else { 1 };
            let place = Arc::clone(&appender.calls).acquire_many_owned(places).await;
            appender.gather().await;
            match appender.next_batch() {
                batch if batch.is_empty() => self.0 = None,
                batch => {
                    let appender = Arc::clone(appender);
                    tokio::spawn(async move {
                        appender.send(batch).await;
                        drop(place);
                    });
                }
            }
        }
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        if let Some(appender) = &self.0 {
            let queue = mem::take(&mut *appender.queue.lock());
            drop(queue);
        }
    }
}
