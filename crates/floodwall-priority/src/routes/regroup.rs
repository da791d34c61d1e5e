//! Changes which routes are held, and works out what that means for the limit.

use std::time::Duration;

use floodwall_concurrency::__private::Workload;
use floodwall_core::Timestamp;

use super::Routes;
use super::level::Level;
use super::route::Route;
use crate::Evidence;

/// A change of less than this share of the load and of the baseline is not worth a new start.
const SLIGHT: f64 = 0.1;
/// The common baseline is set anew once the routes' blend has been off by this factor for this long.
const DRIFT: (f64, Duration) = (1.5, Duration::from_secs(3));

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
        let has_several = self.has_several;
        let is_selective = may_release && has_several && self.table.iter().any(is_cause);
        let is_split = is_selective || (may_release && has_several && is_contended);
        let was_split = std::mem::replace(&mut self.is_split, is_split);
        let holds = |route: &Route| match is_selective {
            true => route.evidence.holds(),
            false => !may_release || route.evidence != Evidence::LongPoll,
        };
        let is_settled = |route: &Route| {
            route.is_held == holds(route)
                && (!route.is_held || route.was_measured == route.is_measured())
        };
        let has_drifted = self.has_drifted(now);
        if was_split == is_split && !has_drifted && self.table.iter().all(is_settled) {
            return None;
        }

        let (workload, is_slight) = self.workload(holds);
        // With no split, the limit follows a new route as it does any change in the mix.
        let is_slight =
            is_slight || (!is_split && self.table.iter().all(|it| it.is_held == holds(it)));
        let is_new = has_drifted || !is_slight || was_split != is_split;
        if is_new {
            (self.common_baseline, self.fitted_at) = (workload.baseline.filter(|_| is_split), now);
        }
        self.hold(holds, is_new);
        let usual = blend(
            self.table.iter(),
            |route| route.usual_rate,
            |route| route.delay.baseline(),
        );
        let ratio = self.common_baseline.zip(usual);
        self.baseline_ratio = ratio.map_or(1.0, |(held, all)| held / all.max(1e-9));
        if is_new {
            // The limit gives up any probe that is under way.
            self.drained = now..now;
            self.table
                .iter_mut()
                .for_each(|route| route.delay.forget_probe());
        }
        is_new.then_some(workload)
    }

    /// The work of the routes that are held now, for a limit that starts afresh.
    pub(crate) fn held_workload(&self) -> Workload {
        let mut workload = self.workload(|route| route.is_held).0;
        workload.baseline = self.common_baseline.or(workload.baseline);
        workload
    }

    /// Routes that stay held keep their level, unless it is time to `relevel`.
    fn hold(&mut self, holds: impl Fn(&Route) -> bool, relevel: bool) {
        self.released = 0;
        for route in self.table.iter_mut() {
            let is_held = holds(route);
            if relevel || !route.is_held || !route.was_measured {
                route.level = level(route, self.common_baseline);
            }
            self.has_news |= route.is_held != is_held;
            self.has_released |= route.is_held && !is_held;
            (route.is_held, route.was_measured) = (is_held, route.is_measured());
            self.released += if is_held { 0 } else { route.active };
        }
    }

    /// The mean latency that the routes would have with no queue. Levelled routes can have any that
    /// they agree on, and the geometric mean keeps the queue short beside the quick ones.
    fn baseline_of<'a>(&self, routes: impl Iterator<Item = &'a Route>) -> Option<f64> {
        let own = |route: &Route| route.delay.baseline().map(|time| time.max(1e-9));
        match self.is_split {
            true => blend(routes, weight, |route| own(route).map(f64::ln)).map(f64::exp),
            false => blend(routes, weight, own),
        }
    }

    fn has_drifted(&mut self, now: Timestamp) -> bool {
        let Some(common) = self.common_baseline else {
            return false;
        };
        let held = self.baseline_of(self.table.iter().filter(|route| route.is_held));
        if held.is_none_or(|held| (held / common).ln().abs() < DRIFT.0.ln()) {
            self.fitted_at = now;
        }
        now.since(self.fitted_at) > DRIFT.1
    }

    /// The work of the routes that it `holds`, and whether that is nearly what is held now.
    fn workload(&self, holds: impl Fn(&Route) -> bool) -> (Workload, bool) {
        let old = self.table.iter().filter(|route| route.is_held);
        let new = self.table.iter().filter(|route| holds(route));
        let active = |route: &Route| route.active as f64 + 0.01 * route.load();
        let before: f64 = old.clone().map(active).sum();
        let kept: f64 = old.clone().filter(|route| holds(route)).map(active).sum();
        let kept_share = if before > 0.0 { kept / before } else { 1.0 };
        let slots = |route: &Route| match route.evidence.holds() {
            true => route.load().min(1.5 * route.usual_load),
            false => 2.0 * route.load(),
        };
        let added_slots = new.clone().filter(|route| !route.is_held).map(slots).sum();
        let is_in_trouble = new.clone().any(|route| route.evidence == Evidence::Delayed);

        let common = self.baseline_of(new.clone());
        let level = |route: &Route| level(route, common);
        let latency = |route: &Route| Some(level(route).apply(route.delay.latency()?));
        let variance = |route: &Route| Some(level(route).scale.powi(2) * route.delay.variance());
        let mean =
            |of: &dyn Fn(&Route) -> Option<f64>| blend(new.clone(), weight, of).unwrap_or(0.0);
        let workload = Workload {
            kept_share: if is_in_trouble { kept_share } else { 1.0 },
            added_slots,
            usual_slots: new.clone().map(Route::proven_load).sum(),
            is_in_trouble,
            baseline: common,
            latency: common.map_or(0.0, |common| common.max(mean(&latency))),
            spread: common.map_or(0.0, |common| mean(&variance) / (common * common)),
        };
        let measured = old.filter(|route| route.was_measured);
        let was = self.common_baseline.or_else(|| self.baseline_of(measured));
        let is_level = match (was, common) {
            (Some(was), Some(is)) => (is / was).ln().abs() < SLIGHT,
            (was, is) => was.is_none() && is.is_none(),
        };
        let is_same_load = kept_share > 1.0 - SLIGHT && added_slots <= SLIGHT * before;
        (workload, is_level && is_same_load)
    }
}

fn level(route: &Route, common: Option<f64>) -> Level {
    let both = route.delay.baseline().zip(common);
    both.map_or(Level::NONE, |(own, common)| Level::new(own, common))
}

/// How much a route counts for. It goes by what arrives, which all replicas agree on, and which
/// shedding does not change.
fn weight(route: &Route) -> f64 {
    route.demand.max(1e-3)
}

/// The weighted mean of a `value`, over the routes that have one.
fn blend<'a>(
    routes: impl Iterator<Item = &'a Route>,
    weight: impl Fn(&Route) -> f64,
    value: impl Fn(&Route) -> Option<f64>,
) -> Option<f64> {
    let pairs = routes.filter_map(|route| Some((weight(route), value(route)?)));
    let (weights, sum) = pairs.fold((0.0, 0.0), |(weights, sum), (weight, value)| {
        (weights + weight, sum + weight * value)
    });
    (weights > 0.0).then(|| sum / weights)
}
