/// Chooses the keys that stay, by their ranks. A rank of 0 never stays.
#[derive(Default)]
pub(super) struct Cut {
    /// The highest rank of which any key is dropped.
    rank: u64,
    ties: usize,
    ties_kept: usize,
    credit: usize,
}

impl Cut {
    /// The cut that leaves `keep` of the `live` keys whose rank is above 0.
    pub(super) fn new(ranks: &[u64], keep: usize, live: usize) -> Self {
        if keep == live {
            return Self::default();
        }
        let mut sorted = ranks.to_vec();
        let (kept, &mut rank, _) = sorted.select_nth_unstable_by(keep, |a, b| b.cmp(a));
        let ties_in = |ranks: &[u64]| ranks.iter().filter(|&&other| other == rank).count();
        Self {
            rank,
            ties: ties_in(ranks),
            ties_kept: ties_in(kept),
            credit: 0,
        }
    }

    /// Whether the next key stays. Call it once for each key.
    ///
    /// Ties are thinned evenly. Keys come in the order of their slots, so keeping the first would
    /// crowd them into one end of the table, where every look-up would walk past them all.
    pub(super) fn keeps(&mut self, rank: u64) -> bool {
        if rank != self.rank || self.ties_kept == 0 {
            return rank > self.rank;
        }
        self.credit += self.ties_kept;
        let stays = self.credit >= self.ties;
        self.credit %= self.ties;
        stays
    }
}
