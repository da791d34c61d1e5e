//! The latency that a replica steers to. Times are in seconds.

use super::AdaptiveLimit;
use super::baseline::Baseline;

/// The target, as a multiple of the baseline, of a replica that admits everything.
const HEADROOM: f64 = 1.28;
/// How fast the target rises as a replica admits less: by 15% for each halving. With less, small
/// errors in the replicas' baselines would give them very different shares.
const ELASTICITY: f64 = 0.2;
/// How much faster it rises for journeys, and how far. Any further, and a probe would leave a queue.
const JOURNEY_ELASTICITY: f64 = 1.2;
const MOST_JOURNEY_NEED: f64 = 1.8;
const SMALLEST_SHARE: f64 = 0.05;
/// The target rises further once the first rank needs more than this share of what is admitted.
const CROWDED_FIRST_RANK: f64 = 0.35;
/// A latency this many times the target is too far off to steer from.
pub(super) const FAR: f64 = 1.4;

impl AdaptiveLimit {
    /// The mean latency to steer to.
    pub(super) fn target(&self) -> Option<f64> {
        if let Some(target) = self.operators_target() {
            // Replicas agree on this number exactly, so less need is enough to share the service out.
            return Some(0.95 * target * self.need().sqrt());
        }
        // A narrow pool that many replicas feed needs a longer queue to stay busy.
        let narrowness = (0.25 / self.limit - 0.15).clamp(0.0, 1.0);
        // So does a service with rare, very slow requests, whose baseline is also less sure.
        let unevenness = (0.05 * self.recent.spread).min(0.75);
        let need = self.need() * self.need_of_journeys();
        Some(self.baseline_seconds()? * (HEADROOM * need + narrowness + unevenness))
    }

    /// `target_latency`, unless it leaves the service no room for a queue.
    pub(super) fn operators_target(&self) -> Option<f64> {
        let baseline = self.baseline_seconds().unwrap_or(0.0);
        self.target_latency
            .filter(|target| 1.15 * baseline < *target)
    }

    /// Whether the target stands on more than the first moments after a start, which may have had a
    /// queue in them.
    pub(super) fn has_trusted_target(&self) -> bool {
        self.operators_target().is_some()
            || self.baseline.as_ref().is_some_and(Baseline::is_established)
    }

    /// A latency that no replica steers to, and so sets them all backing off.
    pub(super) fn far_above(&self, target: f64) -> f64 {
        (FAR * target).max(2.5 * self.steering_baseline())
    }

    /// The baseline if the target comes from it, and otherwise zero.
    pub(super) fn steering_baseline(&self) -> f64 {
        let baseline = self.baseline_seconds();
        baseline
            .filter(|_| self.operators_target().is_none())
            .unwrap_or(0.0)
    }

    /// A journey gets no further than the replica that admits least lets it. Where there are journeys,
    /// the target therefore rises more steeply, which brings the replicas' shares closer together.
    fn need_of_journeys(&self) -> f64 {
        let elasticity = JOURNEY_ELASTICITY * (2.0 * self.journey_share).min(1.0);
        (self
            .demand
            .admitted_share()
            .max(SMALLEST_SHARE)
            .powf(-elasticity))
        .min(MOST_JOURNEY_NEED)
    }

    /// How badly this replica needs more of the service, from 1 upward.
    fn need(&self) -> f64 {
        let admitted = self.demand.admitted_share().max(SMALLEST_SHARE);
        let crowding = (self.first_rank_share - CROWDED_FIRST_RANK).clamp(0.0, 0.7);
        admitted.powf(-ELASTICITY) * (1.0 + crowding)
    }
}
