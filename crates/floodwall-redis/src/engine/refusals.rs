//! Refuses without a call what the store has just refused.

use std::sync::Arc;

use floodwall_rate::__private::backend::{KeyRequest, RemoteState, Reply};

use super::StoreState;
use crate::lease;
use crate::memo::Refusal;
use crate::script::Answer;
use crate::stats::Count;

impl StoreState {
    pub(crate) fn remember_refusal(&self, entry: &Arc<KeyRequest>, answer: &Answer) {
        let config = &self.setup.load().config;
        if config.recheck.is_zero() {
            return;
        }
        let memo = self.memos.of(&entry.address);
        let mut memo = memo.lock();
        let term = config.lease.and_then(|lease| lease::term(entry, lease));
        memo.refusal = Some(Refusal {
            entry: Arc::clone(entry),
            state: RemoteState {
                banned_until: answer.banned_until,
                ..answer.state.clone()
            },
            heard: self.clock.now(),
            still_for: term.filter(|_| memo.leasing.is_hot()).unwrap_or_default() / 2,
        });
    }

    pub(crate) fn known_refusal(&self, entry: &KeyRequest) -> Option<Reply> {
        let memo = self.memos.get(&entry.address)?;
        let memo = memo.lock();
        let refusal = memo.refusal.as_ref()?;
        let age = self.clock.now().since(refusal.heard);
        if age >= self.setup.load().config.recheck || refusal.entry.rates != entry.rates {
            return None;
        }
        let mut state = refusal.state.clone();
        if age >= refusal.still_for {
            state.now = state.now.saturating_add(age.as_nanos() as u64);
        }
        self.record.add(Count::Remembered, 1);
        Some(Reply::Remembered(state))
    }
}
