//! Refunds, settled costs and resets, which are sent in order while no request waits for them.

use std::slice;
use std::sync::Arc;

use floodwall_rate::__private::backend::KeyBound;
use futures_util::future::join_all;
use redis::Cmd;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::StoreState;
use crate::address;
use crate::batches::MAX_ORDERS;
use crate::client::{CHORE_TIMEOUT, Failure, Server};
use crate::corrections::{Change, Correction, Queued};
use crate::script::{LIMITS, read_answers};
use crate::stats::Count;

impl StoreState {
    /// Queues a change to what a key has spent.
    pub(crate) fn correct(self: &Arc<Self>, mut change: Change) {
        change.given_time = self.given_time();
        self.memos.forget_refusal(&change.entry.address);
        self.queue(Correction::Change(change));
    }

    pub(crate) fn queue(self: &Arc<Self>, correction: Correction) {
        match self.corrections.push(correction) {
            Queued::Waits => {}
            Queued::NeedsSender => drop(self.spawn_sender()),
            Queued::Lost => self.record.add(Count::LostCorrections, 1),
        }
    }

    /// Sends those that could wait, and those that were queued outside a runtime.
    pub(crate) fn send_leftover_corrections(self: &Arc<Self>) {
        if !self.corrections.is_empty() && self.corrections.sending.try_lock().is_ok() {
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
        let mut changes = Vec::new();
        for correction in self.corrections.take() {
            match correction {
                Correction::Change(change) => changes.push(change),
                Correction::DeleteAll(bound) => {
                    self.send_changes(&changes.split_off(0)).await;
                    self.delete_limit(&bound).await;
                }
            }
        }
        self.send_changes(&changes).await;
    }

    /// Few are in flight at once, so that requests do not time out behind them.
    async fn send_changes(&self, changes: &[Change]) {
        for some in changes.chunks(MAX_ORDERS) {
            // A server that turns out to have slots has done nothing, and is asked again by slot.
            for is_last_try in [false, true] {
                let groups = self.by_slot(some, |change| &change.entry.address);
                let is_whole = groups.len() == 1;
                let may_repeat = is_whole && !is_last_try;
                let sent = groups
                    .iter()
                    .map(|group| self.send_together(group, may_repeat));
                if join_all(sent).await.into_iter().all(|is_done| is_done) {
                    break;
                }
            }
        }
    }

    /// Gives whether these are done with, by being sent or lost.
    async fn send_together(&self, changes: &[&Change], may_repeat: bool) -> bool {
        let orders = changes.iter().map(|change| change.order()).collect();
        let answers = self
            .call(&LIMITS, orders, Instant::now() + CHORE_TIMEOUT)
            .await;
        if may_repeat && matches!(answers[0], Err(Failure::CrossSlot)) {
            return false;
        }
        for (Change { entry, on_ban, .. }, answer) in changes.iter().zip(answers) {
            // A request may have overtaken it, and been refused.
            self.memos.forget_refusal(&entry.address);
            let Ok(bytes) = answer else {
                self.record.add(Count::LostCorrections, 1);
                continue;
            };
            for answer in read_answers(&bytes, slice::from_ref(entry))
                .iter()
                .flatten()
            {
                self.key_counts.note(entry, answer);
                on_ban
                    .iter()
                    .filter(|_| answer.state.begins_ban)
                    .for_each(|hear| hear());
            }
        }
        true
    }

    async fn delete_limit(&self, bound: &KeyBound) {
        let setup = self.setup.load_full();
        let (masters, pattern) = (
            setup.client.masters(),
            address::of_limit(&setup.config, &bound.limit),
        );
        let deleted = join_all(
            masters
                .iter()
                .map(|server| self.delete_all(server, &pattern)),
        )
        .await;
        self.memos.clear();
        self.forget_key_count(bound).await;
        if deleted.contains(&None) {
            self.record.add(Count::LostCorrections, 1);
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
