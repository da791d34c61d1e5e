//! One key's demand on this node, and the batch of quota that it has leased.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use floodwall_core::Timestamp;
use floodwall_rate::__private::backend::{KeyRequest, RemoteRate, RemoteState};
use floodwall_rate::Algorithm;
use futures_util::future::{BoxFuture, Shared};

use crate::script::{Booking, MICRO};

/// A key is hot from this many requests in one term.
pub(crate) const HOT: u64 = 8;

/// A batch is at most one such part of a burst or a window's count.
const PARTS: u64 = 10;

/// One key's demand on this node, and its batch.
#[derive(Default)]
pub(crate) struct Leasing {
    pub(crate) term_ends: Timestamp,
    pub(crate) demand: Demand,
    pub(crate) last_demand: Demand,
    pub(crate) batch: Option<Batch>,
    pub(crate) renewal: Option<Shared<BoxFuture<'static, ()>>>,
    /// The store had next to nothing to give, and is not asked for a batch until then.
    pub(crate) barren_until: Timestamp,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Demand {
    pub(crate) requests: u64,
    pub(crate) units: u64,
}

pub(crate) struct Batch {
    pub(crate) id: u64,
    pub(crate) entry: Arc<KeyRequest>,
    pub(crate) state: RemoteState,
    pub(crate) left: u64,
    pub(crate) asked: Timestamp,
    pub(crate) ends: Timestamp,
}

/// How long a batch for `entry` may last, if its algorithm has room for batches.
pub(crate) fn term(entry: &KeyRequest, lease: Duration) -> Option<Duration> {
    entry
        .rates
        .iter()
        .try_fold(lease, |term, rate| match rate.algorithm() {
            _ if rate.capacity() < 2 * PARTS => None,
            // A batch says nothing of the room in the window that the request would run in.
            Algorithm::FixedWindow | Algorithm::SlidingWindow if entry.others_delay => None,
            Algorithm::TokenBucket | Algorithm::FixedWindow | Algorithm::SlidingWindow => {
                Some(term.min(rate.refill_time() / 4))
            }
            _ => None,
        })
}

impl Leasing {
    pub(crate) fn is_hot(&self) -> bool {
        self.demand.requests.max(self.last_demand.requests) >= HOT
    }

    pub(crate) fn put_back(&mut self, id: u64, units: u64) -> bool {
        let batch = self.batch.as_mut().filter(|batch| batch.id == id);
        batch.map(|batch| batch.left += units).is_some()
    }

    pub(crate) fn count(&mut self, cost: u64, term: Duration, now: Timestamp) {
        if now >= self.term_ends {
            let ended = mem::take(&mut self.demand);
            self.last_demand = if now < self.term_ends + term {
                ended
            } else {
                Demand::default()
            };
            self.term_ends = now + term;
        }
        self.demand.requests += 1;
        self.demand.units = self.demand.units.saturating_add(cost.max(1));
    }

    /// The size of the next batch, if one is worth a call.
    pub(crate) fn wanted(&self, entry: &KeyRequest, now: Timestamp) -> Option<u64> {
        let most = entry.rates.iter().map(RemoteRate::capacity).min()? / PARTS;
        let units = self.demand.units.max(self.last_demand.units).min(most);
        (self.is_hot() && now >= self.barren_until && units / 2 >= entry.cost.max(1))
            .then_some(units)
    }
}

impl Batch {
    pub(crate) fn booking(&self, units: u64) -> Booking {
        Booking {
            units,
            runs: self.state.now / MICRO,
            turns: Vec::new(),
        }
    }
}
