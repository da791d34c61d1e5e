//! What a run measures.

use fastrand::Rng;

use crate::scenario::Scenario;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Figures {
    /// Timely answers over the lesser of demand and capacity.
    pub(crate) goodput: f64,
    /// The share of the top class that was answered in time.
    pub(crate) top: f64,
    /// The p99 of the answers over the idle p99.
    pub(crate) slowdown: f64,
    /// Of one replica.
    pub(crate) mean_limit: f64,
}

impl Figures {
    pub(crate) fn meet(&self, scenario: &Scenario) -> bool {
        100.0 * self.goodput >= scenario.goodput_percent
            && 100.0 * self.top >= scenario.top_percent
            && self.slowdown <= scenario.slowdown
    }

    pub(crate) fn worse(self, other: Self) -> Self {
        Self {
            goodput: self.goodput.min(other.goodput),
            top: self.top.min(other.top),
            slowdown: self.slowdown.max(other.slowdown),
            mean_limit: self.mean_limit.max(other.mean_limit),
        }
    }
}

/// The requests that are measured.
#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) offered: u32,
    pub(crate) top_offered: u32,
    pub(crate) top_answered: u32,
    pub(crate) latencies: Vec<f64>,
    pub(crate) limits: Vec<usize>,
}

impl Tally {
    pub(crate) fn figures(self, scenario: &Scenario, rng: &mut Rng) -> Figures {
        let last = scenario.last();
        let idle = (0..20_000).map(|_| scenario.work.draw(last.mean, rng));
        let capacity = last.capacity() * (1.0 - last.foreign) * (last.length - scenario.ignore);
        Figures {
            goodput: self.latencies.len() as f64 / capacity.min(self.offered.into()),
            top: f64::from(self.top_answered) / f64::from(self.top_offered),
            slowdown: p99(self.latencies) / p99(idle.collect()),
            mean_limit: self.limits.iter().sum::<usize>() as f64 / self.limits.len() as f64,
        }
    }
}

fn p99(mut times: Vec<f64>) -> f64 {
    times.sort_unstable_by(f64::total_cmp);
    times
        .get(times.len() * 99 / 100)
        .copied()
        .unwrap_or(f64::INFINITY)
}
