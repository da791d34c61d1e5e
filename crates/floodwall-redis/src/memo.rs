//! What a node knows about a key without asking.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use floodwall_core::{Clock, Timestamp};
use floodwall_rate::__private::backend::{Address, KeyRequest, RemoteState};
use parking_lot::Mutex;
use quick_cache::sync::Cache;

use crate::lease::Leasing;

/// Past this, the keys used least are forgotten, and their requests ask the store.
const MAX_KEYS: usize = 20_000;

pub(crate) struct Memos(Cache<Address, Arc<Mutex<Memo>>>);

#[derive(Default)]
pub(crate) struct Memo {
    pub(crate) leasing: Leasing,
    pub(crate) refusal: Option<Refusal>,
}

/// A key's state when the store last refused it. Other nodes mostly add to that, so a request
/// which it would refuse needs no call.
pub(crate) struct Refusal {
    pub(crate) entry: Arc<KeyRequest>,
    pub(crate) state: RemoteState,
    pub(crate) heard: Timestamp,
    /// Under leases a hot key's time stands still this long, so that a batch can build up.
    pub(crate) still_for: Duration,
}

impl Memos {
    pub(crate) fn of(&self, address: &Address) -> Arc<Mutex<Memo>> {
        let new = || Ok::<_, Infallible>(Arc::default());
        let Ok(memo) = self.0.get_or_insert_with(address, new);
        memo
    }

    pub(crate) fn get(&self, address: &Address) -> Option<Arc<Mutex<Memo>>> {
        self.0.get(address)
    }

    /// A charge outdates a refusal, unless the key stands still. Otherwise each unit that a
    /// drained bucket refills would send all of a hot key's requests back to the store.
    pub(crate) fn note_charge(&self, address: &Address, clock: &Clock) {
        if let Some(memo) = self.0.peek(address) {
            let now = clock.now();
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
