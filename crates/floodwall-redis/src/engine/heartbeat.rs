//! The task that counts the nodes and watches the servers.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};

use super::StoreState;
use crate::client::{CHORE_TIMEOUT, Command, Server};
use crate::script::COUNT_NODES;
use crate::{Health, address};

/// A node counts for this many heartbeats after its last.
const MISSED_BEATS: u32 = 5;
/// The count is the highest of this many, as a store that has just come back knows too few nodes.
const COUNTS_KEPT: usize = 5;
/// How soon a moved slot is noticed.
const TICK: Duration = Duration::from_millis(100);

/// The task's hold on the store. If its runtime ends, the next request starts another.
struct Running(Weak<StoreState>);

impl StoreState {
    pub(crate) fn start_heartbeat(self: &Arc<Self>) {
        if !self.heartbeat.is_running.load(Relaxed)
            && let Ok(runtime) = Handle::try_current()
            && !self.heartbeat.is_running.swap(true, Relaxed)
        {
            runtime.spawn(Running(Arc::downgrade(self)).run());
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
            .arg(self.heartbeat.id.to_string())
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
                && engine.heartbeat.nodes.swap(nodes, Relaxed) != nodes
            {
                tracing::info!(nodes, "the fleet has changed in size");
            }
            engine.send_stranded_corrections();
            let pause = TICK.min(setup.config.heartbeat);
            drop((engine, setup));
            sleep(pause).await;
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(engine) = self.0.upgrade() {
            engine.heartbeat.is_running.store(false, Relaxed);
        }
    }
}
