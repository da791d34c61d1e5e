//! What a node knows about a key without asking.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use floodwall_core::Timestamp;
use floodwall_rate::__private::backend::{Address, KeyRequest, RemoteState, Reply};
use parking_lot::Mutex;
use quick_cache::sync::Cache;

use crate::engine::Engine;
use crate::lease::{self, Leasing};
use crate::script::Answer;
use crate::stats::Count;

/// Past this, the keys used least are forgotten, and their requests ask the store.
const MAX_KEYS: usize = 20_000;

pub(crate) struct Memos(Cache<Address, Arc<Mutex<Memo>>>);

#[derive(Default)]
pub(crate) struct Memo {
    pub(crate) leasing: Leasing,
    refusal: Option<Refusal>,
}

/// A key's state when the store last refused it. Other nodes mostly add to that, so a request
/// which it would refuse needs no call.
struct Refusal {
    entry: Arc<KeyRequest>,
    statement: RemoteState,
    heard: Timestamp,
    /// Under leases a hot key's time stands still this long, so that a batch can build up.
    still_for: Duration,
}

impl Memos {
    pub(crate) fn of(&self, address: &Address) -> Arc<Mutex<Memo>> {
        let new = || Ok::<_, Infallible>(Arc::default());
        let Ok(memo) = self.0.get_or_insert_with(address, new);
        memo
    }

    /// A charge outdates a refusal, unless the key stands still. Otherwise each unit that a
    /// drained bucket refills would send all of a hot key's requests back to the store.
    pub(crate) fn note_charge(&self, address: &Address, now: Timestamp) {
        if let Some(memo) = self.0.peek(address) {
            let is_outdated = |refusal: &mut Refusal| now.since(refusal.heard) >= refusal.still_for;
            memo.lock().refusal.take_if(is_outdated);
        }
    }

    pub(crate) fn forget_refusal(&self, address: &Address) {
        if let Some(memo) = self.0.peek(address) {
            memo.lock().refusal = None;
        }
    }

    /// Returns a request's cost to the batch that it came from, unless that is over.
    pub(crate) fn put_back(&self, entry: &KeyRequest, lease: u64) -> bool {
        let memo = self.0.peek(&entry.address);
        memo.is_some_and(|memo| memo.lock().leasing.put_back(lease, entry.cost))
    }

    pub(crate) fn clear(&self) {
        self.0.clear();
    }
}

impl Default for Memos {
    fn default() -> Self {
        Self(Cache::new(MAX_KEYS))
    }
}

impl Engine {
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
            statement: RemoteState {
                banned_until: answer.banned_until,
                ..answer.statement.clone()
            },
            heard: self.clock.now(),
            still_for: term.filter(|_| memo.leasing.is_hot()).unwrap_or_default() / 2,
        });
    }

    pub(crate) fn known_refusal(&self, entry: &KeyRequest) -> Option<Reply> {
        let memo = self.memos.0.get(&entry.address)?;
        let memo = memo.lock();
        let refusal = memo.refusal.as_ref()?;
        let age = self.clock.now().since(refusal.heard);
        if age >= self.setup.load().config.recheck || refusal.entry.gauges != entry.gauges {
            return None;
        }
        let mut statement = refusal.statement.clone();
        if age >= refusal.still_for {
            statement.now = statement.now.saturating_add(age.as_nanos() as u64);
        }
        self.record.add(Count::Remembered, 1);
        Some(Reply::Remembered(statement))
    }
}
