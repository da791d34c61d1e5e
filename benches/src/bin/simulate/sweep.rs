//! Overloads of random sizes, to show that the scenarios' sizes are not special.

use fastrand::Rng;

use crate::figures::Figures;
use crate::scenario::{Fleet, Phase, Scenario};

/// The most requests a second that a draw offers, which keeps a sweep to minutes.
const HIGHEST_RATE: f64 = 20_000.0;

/// A surge on 1 to 64 replicas and 2 to 512 workers that take 1 to 200 ms, at 1.1 to 10 times the
/// capacity. One draw in four has no calm before it. To miss its targets is to collapse.
pub(crate) fn draw(seed: u64) -> Scenario {
    let mut rng = Rng::with_seed(seed);
    let mut between = |low: f64, high: f64| low * (high / low).powf(rng.f64());
    let (replicas, load) = (between(1.0, 65.0) as usize, between(1.1, 10.0));
    let millis = between(1.0, 200.0);
    let widest = (HIGHEST_RATE / load * millis / 1e3).clamp(2.0, 512.0);
    let workers = between(2.0, widest).round() as usize;
    let is_cold = rng.u8(..4) == 0;

    // A replica that sees few answers needs longer to learn, and longer to be measured.
    let time_for = |answers: f64| answers * replicas as f64 * millis / 1e3 / workers as f64;
    let (ignore, measured) = (
        time_for(100.0).max(20.0),
        time_for(300.0).max(100.0 * millis / 1e3).max(20.0),
    );
    let calm = Phase::new(time_for(50.0).max(10.0), workers, millis, 0.5);
    let phases = [calm, Phase::new(ignore + measured, workers, millis, load)];
    let start = if is_cold { ", cold" } else { "" };
    let name =
        format!("draw {seed}: {replicas} replicas, {workers} × {millis:.1} ms, {load:.1}×{start}");
    Scenario {
        fleet: Fleet::of(replicas),
        top_percent: 75.0,
        slowdown: f64::INFINITY,
        ..Scenario::new(&name, &phases[usize::from(is_cold)..], ignore, 75.0)
    }
}

/// The draws that did worst by each figure.
pub(crate) fn worst(runs: &[(Scenario, Figures)]) -> Vec<&(Scenario, Figures)> {
    let measures: [fn(&Figures) -> f64; 3] =
        [|run| run.goodput, |run| run.top, |run| -run.slowdown];
    let worst_by = |measure: fn(&Figures) -> f64| {
        let mut runs: Vec<_> = runs.iter().collect();
        runs.sort_by(|a, b| measure(&a.1).total_cmp(&measure(&b.1)));
        runs.into_iter().take(5)
    };
    measures.into_iter().flat_map(worst_by).collect()
}

/// How the figures are spread over all draws.
pub(crate) fn summary(runs: &[(Scenario, Figures)]) -> String {
    let spread = |measure: fn(&Figures) -> f64| {
        let mut values: Vec<_> = runs.iter().map(|(_, figures)| measure(figures)).collect();
        values.sort_by(f64::total_cmp);
        let at = |share: f64| values[((values.len() - 1) as f64 * share) as usize];
        format!(
            "{:.2}, {:.2}, {:.2}, {:.2} and {:.2}",
            at(0.0),
            at(0.05),
            at(0.5),
            at(0.95),
            at(1.0)
        )
    };
    format!(
        "Of {} draws, the lowest, the 5th percentile, the median, the 95th percentile and the highest:\n\
         - goodput, %: {}\n- top class, %: {}\n- p99 / idle p99: {}",
        runs.len(),
        spread(|run| 100.0 * run.goodput),
        spread(|run| 100.0 * run.top),
        spread(|run| run.slowdown),
    )
}
