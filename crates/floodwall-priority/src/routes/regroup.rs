//! Changes which routes are held, and works out what that means for the limit.

use floodwall_concurrency::__private::Workload;
use floodwall_core::Timestamp;

use super::Routes;
use super::route::Route;
use crate::Evidence;

/// A change of less than this share of the load and of the baseline is not worth a new start.
const SLIGHT: f64 = 0.1;

/// The means over some routes. Times are in seconds.
#[derive(Clone, Copy, Default)]
struct Blend {
    weight: f64,
    baseline: f64,
    squares: f64,
    latency: f64,
}

impl Routes {
    /// Holds the routes that the evidence calls for, or all of them unless it `may_release`. Returns
    /// the limit's new workload, if that is much changed.
    pub(crate) fn regroup(&mut self, may_release: bool, now: Timestamp) -> Option<Workload> {
        let is_contended = self.is_contended(now);
        // A replica among many can be far from its limit while the queue that they share grows.
        let is_cause = |route: &Route| match route.evidence {
            Evidence::Delayed => is_contended || self.is_split || route.is_surging(),
            Evidence::Surging => is_contended,
            _ => false,
        };
        let is_split = may_release && self.table.iter().any(is_cause);
        self.is_split = is_split;
        let holds = |route: &Route| match is_split {
            true => route.evidence.holds(),
            false => !may_release || route.evidence != Evidence::LongPoll,
        };
        let is_measured = |route: &Route| route.delay.baseline().is_some();
        let is_settled = |route: &Route| {
            route.is_held == holds(route)
                && (!route.is_held || route.was_measured == is_measured(route))
        };
        if self.table.iter().all(is_settled) {
            return None;
        }

        let workload = self.workload(holds);
        self.released = 0;
        for route in self.table.iter_mut() {
            self.has_news |= route.is_held != holds(route);
            self.has_released |= route.is_held && !holds(route);
            (route.is_held, route.was_measured) = (holds(route), is_measured(route));
            self.released += if route.is_held { 0 } else { route.active };
        }
        let usual = |all: bool| {
            let routes = self.table.iter().filter(|route| all || route.is_held);
            Blend::of(routes, |route| route.usual_rate).baseline()
        };
        let ratio = usual(false).zip(usual(true)).filter(|_| is_split);
        self.baseline_ratio = ratio.map_or(1.0, |(held, all)| held / all);
        let workload = workload.filter(|_| self.table.iter().nth(1).is_some())?;
        // The limit gives up any probe that is under way.
        self.drained = now..now;
        self.table
            .iter_mut()
            .for_each(|route| route.delay.forget_probe());
        Some(workload)
    }

    /// The work of the routes that are held now, for a limit that starts afresh.
    pub(crate) fn held_workload(&self) -> Workload {
        let held = self.table.iter().filter(|route| route.is_held);
        let blend = Blend::of(held.clone(), weight);
        Workload {
            usual_slots: held.map(|route| route.usual_load).sum(),
            ..blend.workload()
        }
    }

    fn workload(&self, holds: impl Fn(&Route) -> bool) -> Option<Workload> {
        let routes = self.table.iter();
        let (old, new) = (
            routes.clone().filter(|route| route.is_held),
            routes.filter(|route| holds(route)),
        );
        let active = |route: &Route| route.active as f64 + 0.01 * route.load();
        let before: f64 = old.clone().map(active).sum();
        let kept: f64 = old.clone().filter(|route| holds(route)).map(active).sum();
        let slots = |route: &Route| match route.evidence.holds() {
            true => route.load().min(1.5 * route.usual_load),
            false => 2.0 * route.load(),
        };
        let added_slots = new.clone().filter(|route| !route.is_held).map(slots).sum();
        let is_queue = new.clone().any(|route| route.evidence == Evidence::Delayed);
        let workload = Workload {
            kept_share: if is_queue && before > 0.0 {
                kept / before
            } else {
                1.0
            },
            added_slots,
            usual_slots: new.clone().map(Route::proven_load).sum(),
            is_in_trouble: is_queue,
            ..Blend::of(new, weight).workload()
        };
        let was = Blend::of(old.filter(|route| route.was_measured), weight).baseline();
        let is_level = match (was, workload.baseline) {
            (Some(was), Some(is)) => (is / was).ln().abs() < SLIGHT,
            (was, is) => was.is_none() && is.is_none(),
        };
        let is_slight = workload.kept_share > 1.0 - SLIGHT && added_slots <= SLIGHT * before;
        (!is_level || !is_slight).then_some(workload)
    }
}

/// How much a route counts for in the limit's mean latency.
fn weight(route: &Route) -> f64 {
    route.rate.max(1e-3)
}

impl Blend {
    fn of<'a>(routes: impl Iterator<Item = &'a Route>, weight: impl Fn(&Route) -> f64) -> Self {
        let mut blend = Self::default();
        for route in routes {
            if let Some((baseline, latency)) = route.delay.baseline().zip(route.delay.latency()) {
                let weight = weight(route);
                blend.weight += weight;
                blend.baseline += weight * baseline;
                blend.squares += weight * (baseline * baseline + route.delay.variance());
                blend.latency += weight * latency;
            }
        }
        blend
    }

    fn baseline(self) -> Option<f64> {
        (self.weight > 0.0).then(|| (self.baseline / self.weight).max(1e-9))
    }

    fn workload(self) -> Workload {
        let baseline = self.baseline();
        let spread = |mean: f64| (self.squares / self.weight / (mean * mean) - 1.0).max(0.0);
        Workload {
            kept_share: 1.0,
            added_slots: 0.0,
            usual_slots: 0.0,
            is_in_trouble: false,
            baseline,
            latency: baseline.map_or(0.0, |least| least.max(self.latency / self.weight)),
            spread: baseline.map_or(0.0, spread),
        }
    }
}
