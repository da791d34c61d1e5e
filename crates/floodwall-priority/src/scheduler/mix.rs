//! Which ranks have been arriving, and which of them are spared when an adaptive limit is cut.
//!
//! The limit is cut to drain a queue or to measure the service. Ranks that make up less than half of
//! what is served prevent neither, so they keep the slots that are usually in use.

use std::mem;
use std::time::Duration;

use floodwall_core::{Rank, Timestamp};

use crate::record::{RANKS, index};

/// Counts fade over about this long, as long as they stand on enough requests.
const MEMORY: Duration = Duration::from_secs(5);
const ENOUGH: f64 = 50.0;

#[derive(Debug)]
pub(super) struct Mix {
    arrivals: Box<[f64; RANKS]>,
    starts: f64,
    /// The sum of how many were in flight at each start.
    occupied: f64,
    reviewed: Timestamp,
    /// The ranks that have been arriving, as bits.
    seen: u128,
    /// How many of the first ranks are spared, and how many slots they keep.
    spared: usize,
    usual_slots: f64,
    first_rank_share: f64,
}

impl Default for Mix {
    fn default() -> Self {
        Self {
            arrivals: Box::new([0.0; RANKS]),
            starts: 0.0,
            occupied: 0.0,
            reviewed: Timestamp::EPOCH,
            seen: 0,
            spared: 0,
            usual_slots: 0.0,
            first_rank_share: 0.0,
        }
    }
}

impl Mix {
    #[inline]
    pub(super) fn arrived(&mut self, rank: Rank) {
        self.arrivals[index(rank)] += 1.0;
    }

    #[inline]
    pub(super) fn started(&mut self, occupied: usize) {
        self.starts += 1.0;
        self.occupied += occupied as f64;
    }

    pub(super) fn review(&mut self, now: Timestamp) {
        let fade = (-now.since(self.reviewed).div_duration_f64(MEMORY)).exp();
        let kept = fade.max(ENOUGH / self.starts).min(1.0);
        (self.starts, self.occupied, self.reviewed) =
            (kept * self.starts, kept * self.occupied, now);
        self.usual_slots = self.occupied / self.starts.max(1.0);
        let was_spared = mem::take(&mut self.spared);
        self.seen = 0;
        let mut so_far = 0.0;
        for (at, arrivals) in self.arrivals.iter_mut().enumerate() {
            *arrivals *= kept;
            so_far += *arrivals;
            self.seen |= u128::from(*arrivals > 0.5) << at;
            // A long cut leaves little else to be served, and must not end the sparing by that.
            let most = if at < was_spared { 0.75 } else { 0.5 };
            self.spared += usize::from(self.spared == at && so_far < most * self.starts);
        }
        let first = self
            .arrivals
            .get(self.seen.trailing_zeros() as usize)
            .filter(|first| 2.0 * **first < so_far);
        self.first_rank_share = first.map_or(0.0, |first| first / self.starts.max(1.0));
    }

    /// How much of what is served the first rank needs, unless it is most of what arrives.
    pub(super) fn first_rank_share(&self) -> f64 {
        self.first_rank_share
    }

    /// From 0 for the last of the ranks that have been arriving to 1 for the first.
    #[inline]
    pub(super) fn place(&self, rank: Rank) -> f64 {
        let later = (self.seen >> index(rank) >> 1).count_ones();
        let earlier = (self.seen & ((1 << index(rank)) - 1)).count_ones();
        f64::from(later) / f64::from((later + earlier).max(1))
    }

    /// How many slots `rank` may use whatever the limit is, if it is spared.
    #[inline]
    pub(super) fn spared_slots(&self, rank: Rank) -> Option<f64> {
        (index(rank) < self.spared).then_some(self.usual_slots)
    }
}
