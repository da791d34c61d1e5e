//! Refunds, settled costs and resets, which are sent in order while no request waits for them.

use std::sync::Arc;
use std::{mem, slice};

use futures_util::future::join_all;
use redis::Cmd;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::StoreState;
use crate::client::{CHORE_TIMEOUT, Server};
use crate::corrections::{Correction, Corrections};
use crate::stats::Count;

/// Past this many waiting corrections, new ones are lost.
const MAX_WAITING: usize = 10_000;
/// How many are in flight at once. Few enough that requests do not time out behind them.
const AT_ONCE: usize = 24;

impl StoreState {
    pub(crate) fn queue(self: &Arc<Self>, correction: Correction) {
        let mut waiting = self.corrections.waiting.lock();
        if waiting.len() >= MAX_WAITING {
            return self.record.add(Count::LostCorrections, 1);
        }
        waiting.push(correction);
        let is_first = waiting.len() == 1;
        drop(waiting);
        if is_first {
            self.spawn_sender();
        }
    }

    /// Sends those that were queued outside a runtime.
    pub(crate) fn send_stranded_corrections(self: &Arc<Self>) {
        let Corrections { waiting, sending } = &self.corrections;
        if !waiting.lock().is_empty() && sending.try_lock().is_ok() {
            self.spawn_sender();
        }
    }

    /// In a task, so that no correction is dropped with a caller that stops waiting.
    pub(crate) fn spawn_sender(self: &Arc<Self>) -> Option<JoinHandle<()>> {
        let runtime = Handle::try_current().ok()?;
        Some(runtime.spawn(Arc::clone(self).send_waiting()))
    }

    async fn send_waiting(self: Arc<Self>) {
        let _sending = self.corrections.sending.lock().await;
        let corrections = mem::take(&mut *self.corrections.waiting.lock());
        for some in corrections.chunks(AT_ONCE) {
            let sent = join_all(some.iter().map(|correction| self.send(correction))).await;
            let lost = sent.into_iter().filter(|&sent| !sent).count();
            self.record.add(Count::LostCorrections, lost as u64);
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
            Correction::Count(order, entry, on_ban) => {
                let deadline = Instant::now() + CHORE_TIMEOUT;
                let answers = self.run(order, slice::from_ref(entry), deadline).await;
                self.memos.forget_refusal(&entry.address);
                if (answers.iter().flatten()).any(|answer| answer.state.begins_ban) {
                    on_ban();
                }
                answers.is_some()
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
}
