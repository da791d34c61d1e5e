//! Runs the journal's scripts, and keeps what their replies say about the journal and the server.

use std::sync::Arc;
use std::time::Duration;

use floodwall_core::BoxError;
use floodwall_degrade::JournalStats;
use parking_lot::Mutex;
use redis::{Cmd, FromRedisValue};
use tokio::time::Instant;

use super::{record, scripts};
use crate::client::{Client, Command};
use crate::engine::StoreState;

/// A store's `timeout` is meant for limits, which have a fallback and need no disk.
const LEAST_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Link {
    pub(super) store: Arc<StoreState>,
    pub(super) known: Mutex<Known>,
}

#[derive(Default)]
pub(super) struct Known {
    pub(super) stats: JournalStats,
    /// Whether the server's settings keep it from taking writes.
    pub(super) is_unfit: bool,
    /// The highest position given out.
    position: u64,
    /// When a reply came, and what the server's clock had read before that, in milliseconds.
    server_time: Option<(Instant, u64)>,
}

impl Link {
    pub(super) fn new(store: Arc<StoreState>) -> Self {
        let mut known = Known::default();
        known.stats.durability = "unknown";
        let known = Mutex::new(known);
        Self { store, known }
    }

    /// How the journal's keys begin.
    pub(super) fn prefix(&self) -> String {
        format!("{}:{{journal}}", self.store.setup.load().config.prefix)
    }

    pub(super) fn client(&self) -> Arc<Client> {
        Arc::clone(&self.store.setup.load().client)
    }

    pub(super) fn timeout(&self) -> Duration {
        self.store.setup.load().config.timeout.max(LEAST_TIMEOUT)
    }

    /// What the server's clock reads, at least, when a call that is sent now times out.
    pub(super) fn server_deadline(&self) -> u64 {
        let known = self.known.lock().server_time;
        known.map_or(0, |(at, time)| {
            time + (at.elapsed() + self.timeout()).as_millis() as u64
        })
    }

    /// The call of a script, to which its own arguments are to be added.
    ///
    /// It carries the whole script, so a server that has just started needs no second try.
    pub(super) fn script(&self, source: &str) -> Cmd {
        let (mut eval, prefix) = (redis::cmd("EVAL"), self.prefix());
        eval.arg(source).arg(scripts::KEYS.len());
        for key in scripts::KEYS {
            eval.arg(format!("{prefix}:{key}"));
        }
        match self.store.setup.load().config.uses_node_time {
            true => eval.arg(record::millis(self.store.clock.now())),
            false => eval.arg(""),
        };
        eval
    }

    pub(super) async fn run<T: FromRedisValue>(&self, script: &Cmd) -> Result<T, BoxError> {
        self.run_on(&self.client(), script).await
    }

    pub(super) async fn run_on<T: FromRedisValue>(
        &self,
        client: &Client,
        script: &Cmd,
    ) -> Result<T, BoxError> {
        self.store.start_heartbeat();
        let position_before = self.known.lock().position;
        let reply = self.send::<(u64, [u64; 4], T)>(client, script).await;
        let mut known = self.known.lock();
        known.stats.available = reply.is_ok();
        let (time, [position, waiting, set_aside, bytes], result) = reply?;
        known.server_time = Some((Instant::now(), time));
        let has_gone_back = position < position_before && known.position >= position_before;
        if has_gone_back || position >= known.position {
            let stats = &mut known.stats;
            (stats.waiting, stats.set_aside, stats.bytes) = (waiting, set_aside, bytes);
            known.position = position;
        }
        drop(known);
        if has_gone_back {
            let count = position_before - position;
            tracing::error!(count, "the store no longer has the journal's latest writes");
        }
        Ok(result)
    }

    /// Sends a command to the server that has the journal.
    pub(super) async fn send<T: FromRedisValue>(
        &self,
        client: &Client,
        command: &Cmd,
    ) -> Result<T, BoxError> {
        (self.call(client, Command::Plain(command), Duration::ZERO)).await
    }

    /// The same, for any kind of command. It may block for `time`.
    pub(super) async fn call<T: FromRedisValue>(
        &self,
        client: &Client,
        command: Command<'_>,
        time: Duration,
    ) -> Result<T, BoxError> {
        let (key, deadline) = (self.prefix(), Instant::now() + time + self.timeout());
        let reply = client.call(&key, command, deadline).await;
        let reply = reply.map_err(|failure| failure.to_string())?;
        // The error would quote the reply, which can hold a request.
        redis::from_redis_value(reply).map_err(|_| "the store's reply cannot be read".into())
    }
}
