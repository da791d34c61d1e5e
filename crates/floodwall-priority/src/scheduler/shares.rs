//! `reserve` and `min_share`: what a priority is due, whatever its rank.

use floodwall_core::Rank;

use crate::AdmissionConfig;

pub(super) const PRIORITIES: usize = 9;

#[derive(Debug, Default)]
pub(super) struct Shares {
    priorities: [Share; PRIORITIES],
    any_reserve: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Share {
    reserve: f64,
    min_share: f64,
    /// Those that are overdue are left out, as they hold no slot.
    in_flight: usize,
    /// Turns earned while waiting, for a share that is less than a whole slot.
    credit: f64,
}

impl Shares {
    pub(super) fn configure(&mut self, config: &AdmissionConfig) {
        for (priority, share) in (1..).zip(&mut self.priorities) {
            share.reserve = config.reserves.get(&priority).copied().unwrap_or(0.0);
            share.min_share = config.min_shares.get(&priority).copied().unwrap_or(0.0);
        }
        self.any_reserve = self.priorities.iter().any(|share| share.reserve > 0.0);
    }

    #[inline]
    pub(super) fn start(&mut self, rank: Rank) {
        self.priorities[slot(rank)].in_flight += 1;
    }

    #[inline]
    pub(super) fn end(&mut self, rank: Rank) {
        self.priorities[slot(rank)].in_flight -= 1;
    }

    pub(super) fn became_overdue(&mut self, counts: &[u32; PRIORITIES]) {
        for (share, count) in self.priorities.iter_mut().zip(counts) {
            share.in_flight -= *count as usize;
        }
    }

    /// How many requests use a share.
    pub(super) fn in_flight(&self) -> usize {
        self.priorities.iter().map(|share| share.in_flight).sum()
    }

    #[inline]
    pub(super) fn has_reserve(&self) -> bool {
        self.any_reserve
    }

    /// How many free slots `rank` must leave for other priorities.
    ///
    /// A reserve is rounded to whole slots. Rounding alone never shuts anyone out altogether.
    #[inline]
    pub(super) fn kept_from(&self, rank: Rank, limit: usize) -> usize {
        if !self.any_reserve {
            return 0;
        }
        let others = self.priorities.iter().enumerate();
        let others = others.filter(|(index, share)| *index != slot(rank) && share.reserve > 0.0);
        let (mut kept, mut fraction) = (0, 0.0);
        for (_, share) in others {
            let slots = ((share.reserve * limit as f64).round() as usize).max(1);
            kept = slots.saturating_sub(share.in_flight).saturating_add(kept);
            fraction += share.reserve;
        }
        kept.min(limit.saturating_sub(usize::from(fraction < 1.0 - 1e-9)))
    }

    /// Whether `rank` gets slots even while earlier ranks wait.
    pub(super) fn is_guaranteed(&self, rank: Rank) -> bool {
        let share = &self.priorities[slot(rank)];
        share.min_share > 0.0 || share.reserve > 0.0
    }

    /// Whether `rank` has less than its minimum share, and so goes first.
    pub(super) fn is_owed(&self, rank: Rank, limit: usize) -> bool {
        let share = &self.priorities[slot(rank)];
        let short_by = share.min_share * limit as f64 - share.in_flight as f64;
        short_by > 1.0 - 1e-9 || (short_by > 1e-9 && share.credit > 1.0 - 1e-9)
    }

    /// How many places in a queue of `queue` are safe from being taken from `rank`.
    pub(super) fn safe_places(&self, rank: Rank, queue: usize) -> usize {
        (self.priorities[slot(rank)].min_share * queue as f64).ceil() as usize
    }

    /// A slot goes from the queue to `served`, while the ranks in `waiting` want it too.
    pub(super) fn take_turn(&mut self, served: Rank, waiting: impl Iterator<Item = Rank>) {
        let mut earns = [false; PRIORITIES];
        waiting.for_each(|rank| earns[slot(rank)] = true);
        for (share, earns) in self.priorities.iter_mut().zip(earns) {
            share.credit = (share.credit + f64::from(earns) * share.min_share).min(2.0);
        }
        let credit = &mut self.priorities[slot(served)].credit;
        *credit = (*credit - 1.0).max(0.0);
    }
}

#[inline]
pub(super) fn slot(rank: Rank) -> usize {
    usize::from(rank.priority() - 1)
}
