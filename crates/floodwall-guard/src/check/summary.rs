use std::fmt;
use std::time::Duration;

use floodwall_core::{KeyPart, Mode, Name};
use floodwall_rate::{Algorithm, Allowance, Rate};
use indexmap::IndexSet;

use crate::compile::LimitPlan;

/// One limit as each node enforces it, with all that it inherits.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LimitSummary {
    /// Its name.
    pub name: Name,
    /// The limit that it is within.
    pub within: Option<Name>,
    /// How many limits it is within.
    pub depth: usize,
    /// Its own `when`, such as `path = "/pay" and method = "POST"`.
    pub when: Option<String>,
    /// Its own `unless`.
    pub unless: Option<String>,
    /// The selectors of its key, the inherited ones first.
    pub key: Vec<String>,
    /// Its algorithm.
    pub algorithm: Algorithm,
    /// How many nodes share its rates, if they are the fleet's.
    pub nodes: Option<u32>,
    /// What most keys get.
    pub terms: Terms,
    /// What the values of the key get that it, or a limit that it is within, treats differently.
    pub overrides: Vec<(String, Terms)>,
}

/// What a limit allows one key.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Terms {
    /// The weakest of its own mode and its parents'.
    pub mode: Mode,
    /// The rate as it is written.
    pub rate: Allowance,
    /// The rates that one node enforces, of which an unlimited key has none.
    pub rates: Vec<NodeRate>,
    /// The most requests in flight on one node.
    pub concurrency: Option<usize>,
}

/// One rate on one node. As text it is the count and the period, such as `2.5/s`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct NodeRate {
    /// How much each period allows in the long run.
    pub count: f64,
    /// The period.
    pub period: Duration,
    /// The most that passes at one instant.
    pub burst: u64,
    /// The most that passes in any span of one period, if each request costs 1.
    pub most_in_period: u64,
    unit: Rate,
}

impl fmt::Display for NodeRate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = self.unit.to_string();
        let period = unit.split_once('/').map_or("", |(_, period)| period);
        let rounded = (self.count * 1e4).round() / 1e4;
        let count = if rounded == 0.0 { self.count } else { rounded };
        f.pad(&format!("{count}/{period}"))
    }
}

/// Each limit, followed by those within it.
pub(super) fn summarize(plans: &[LimitPlan]) -> Vec<LimitSummary> {
    let lineage = |number| {
        let mut chain: Vec<usize> =
            std::iter::successors(Some(number), |&child: &usize| plans[child].spec.parent)
                .collect();
        chain.reverse();
        chain
    };
    let mut chains: Vec<_> = (0..plans.len()).map(lineage).collect();
    chains.sort();
    let chains = chains.iter().map(|chain| {
        chain
            .iter()
            .map(|&number| &plans[number])
            .collect::<Vec<_>>()
    });
    chains
        .filter_map(|chain| Some(summary(chain.split_last()?)))
        .collect()
}

/// `ancestors` starts at the root.
fn summary((plan, ancestors): (&&LimitPlan, &[&LimitPlan])) -> LimitSummary {
    let LimitPlan { spec, rates, .. } = plan;
    let chain = || ancestors.iter().chain([plan]).copied();
    let usual = terms(chain(), None);
    // An override is for the last part of its limit's key, so a value is known with that place.
    let values: IndexSet<_> = chain()
        .flat_map(|plan| {
            plan.rates
                .overrides
                .keys()
                .map(|value| (plan.spec.key.len(), value))
        })
        .collect();
    let overrides = values
        .into_iter()
        .map(|value| (value.1.to_string(), terms(chain(), Some(value))));
    LimitSummary {
        name: spec.name.clone(),
        within: ancestors.last().map(|parent| parent.spec.name.clone()),
        depth: ancestors.len(),
        when: spec.scope.when.as_ref().map(ToString::to_string),
        unless: spec.scope.unless.as_ref().map(ToString::to_string),
        key: spec.key.iter().map(ToString::to_string).collect(),
        algorithm: rates.algorithm,
        nodes: rates.nodes,
        overrides: overrides.filter(|(_, terms)| *terms != usual).collect(),
        terms: usual,
    }
}

/// What the last limit of `chain` gives a key that has `value` as its part of that number.
fn terms<'a>(
    chain: impl Iterator<Item = &'a LimitPlan>,
    value: Option<(usize, &KeyPart<'static>)>,
) -> Terms {
    let mut terms = Terms {
        mode: Mode::Enforce,
        rate: Allowance::Unlimited,
        rates: Vec::new(),
        concurrency: None,
    };
    let mut fleet: Vec<(f64, Rate)> = Vec::new();
    for plan in chain {
        let usual = &plan.rates.usual;
        let value = value.filter(|(part, _)| *part == plan.spec.key.len());
        let own = value
            .and_then(|(_, value)| plan.rates.overrides.get(value))
            .unwrap_or(usual);
        let rate = own
            .rate
            .as_ref()
            .or(usual.rate.as_ref())
            .cloned()
            .unwrap_or(Allowance::Unlimited);
        fleet = match &rate {
            Allowance::Rates(rates) => rates
                .iter()
                .map(|&rate| (rate.count() as f64, rate))
                .collect(),
            Allowance::Percent(percent) => fleet
                .iter()
                .map(|&(count, rate)| (count * percent / 100.0, rate))
                .collect(),
            _ => Vec::new(),
        };
        let burst = own.burst.or(usual.burst).filter(|_| fleet.len() == 1);
        terms = Terms {
            mode: terms.mode.min(own.mode.or(usual.mode).unwrap_or_default()),
            rate,
            rates: fleet
                .iter()
                .map(|&(count, unit)| on_one_node(plan, count, unit, burst))
                .collect(),
            concurrency: own
                .concurrency
                .or(usual.concurrency)
                .filter(|&slots| slots < usize::MAX),
        };
    }
    terms
}

fn on_one_node(plan: &LimitPlan, fleet_count: f64, unit: Rate, burst: Option<u64>) -> NodeRate {
    // The margin keeps a share such as 29% of 100 from falling just short of its whole number.
    let floor = |count: f64| (count + 1e-9) as u64;
    let ceil = |count: f64| (count - 1e-9).ceil() as u64;
    let nodes = plan.rates.nodes.unwrap_or(1);
    let count = fleet_count / f64::from(nodes);
    let held = (burst.unwrap_or(floor(fleet_count)) / u64::from(nodes)).max(1);
    let stored = count / unit.period().as_secs_f64();
    let (count, burst, most_in_period) = match plan.rates.algorithm {
        _ if count == 0.0 => (0.0, 0, 0),
        Algorithm::FixedWindow => (held as f64, held, held.saturating_mul(2)),
        Algorithm::SlidingWindow => (held as f64, held, held),
        Algorithm::LeakyBucket => (count, 1, ceil(count)),
        Algorithm::Smooth if plan.rates.warms_up => (count, 1, ceil(count)),
        Algorithm::Smooth => (
            count,
            floor(stored).saturating_add(1),
            floor(stored + count).saturating_add(1),
        ),
        _ => (count, held, held.saturating_add(floor(count))),
    };
    NodeRate {
        count,
        period: unit.period(),
        burst,
        most_in_period,
        unit,
    }
}
