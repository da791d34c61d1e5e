use floodwall_core::Counters;
use floodwall_degrade::{Degrade, DegradeStats};

const ADMITTED: usize = 0;
const REFUSED: usize = 1;

/// How a guard's requests have ended. Tiers count most of them, so this holds only the rest: the
/// limits' refusals, and the counts of tiers that a reload has removed.
#[derive(Default)]
pub(crate) struct Traffic(Counters<2>);

impl Traffic {
    pub(super) fn count_refusal(&self) {
        self.0.increment(REFUSED);
    }

    /// Runs `reconfigure`, and takes over the counts of the tiers that it removes.
    pub(super) fn across<T>(&self, degrade: &Degrade, reconfigure: impl FnOnce() -> T) -> T {
        let before = degrade.stats().tiers;
        let result = reconfigure();
        for tier in before
            .iter()
            .filter(|tier| degrade.tier(&tier.name).is_none())
        {
            self.0.add(ADMITTED, tier.live + tier.failed);
            self.0.add(REFUSED, tier.refused);
        }
        result
    }

    /// How many were admitted, and how many refused.
    pub(crate) fn totals(&self, degrade: &DegradeStats) -> (u64, u64) {
        let mut totals = self.0.totals();
        for tier in degrade.tiers.iter().chain([&degrade.no_tier]) {
            totals[ADMITTED] += tier.live + tier.failed;
            totals[REFUSED] += tier.refused;
        }
        totals.into()
    }
}
