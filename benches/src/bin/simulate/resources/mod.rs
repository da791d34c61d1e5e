//! Services with several routes and resources, slow callers and tenants.

mod case;
mod cases;
mod sweep;
mod world;

use std::ops::Range;

use floodwall::core::Mode;

use self::case::{Case, Stream, Target};
use self::world::{Outcome, Tally, run};

/// A route is healthy if this share is answered with no floodwall, and may then lose this much.
const HEALTHY: f64 = 99.9;
const MOST_LOST: f64 = 1.0;

/// Prints the worst of `seeds` for each case that `is_wanted`, and returns whether all met their targets.
pub(crate) fn run_cases(is_wanted: impl Fn(&str) -> bool, seeds: Range<u64>, trace: bool) -> bool {
    println!("| Case | Results (targets) | Met |\n|---|---|---|");
    let mut all_met = true;
    for case in cases::all().iter().filter(|case| is_wanted(&case.name)) {
        let runs: Vec<_> = (seeds.clone())
            .map(|seed| run(case, Mode::Enforce, seed, trace))
            .collect();
        let (results, is_met) = judge(case, &runs);
        println!(
            "| {} | {results} | {} |",
            case.name,
            if is_met { "yes" } else { "no" }
        );
        all_met &= is_met;
    }
    all_met
}

/// Prints the draws in which a healthy route loses anything, and returns whether none loses too much.
pub(crate) fn run_sweep(draws: Range<u64>, trace: bool) -> bool {
    println!("| Draw | Route | Lost | Goodput of the first pool |\n|---|---|--:|--:|");
    let (mut healthy, mut harmed, mut goodputs) = (0, 0, Vec::new());
    for seed in draws {
        let case = sweep::draw(seed);
        let (losses, goodput) = compare(&case, seed, trace);
        for (stream, lost) in losses.iter().filter(|(_, lost)| *lost > 0.0) {
            println!(
                "| {} | {} | {lost:.2}% | {goodput:.1}% |",
                case.name, stream.path
            );
        }
        healthy += losses.len();
        harmed += losses.iter().filter(|(_, lost)| *lost > MOST_LOST).count();
        goodputs.push((goodput, seed));
    }
    goodputs.sort_by(|a, b| a.0.total_cmp(&b.0));
    println!("\n{harmed} of {healthy} healthy routes lost more than {MOST_LOST}%.");
    println!(
        "Goodput of the first pool, in % and with the draw: the median {:.1?}, the lowest {:.1?}",
        goodputs[goodputs.len() / 2],
        &goodputs[..goodputs.len().min(5)]
    );
    harmed == 0
}

/// What each healthy route loses by admission, and the goodput of the first pool, in percent.
fn compare(case: &Case, seed: u64, trace: bool) -> (Vec<(&Stream, f64)>, f64) {
    let (without, with) = (
        run(case, Mode::Off, seed, false),
        run(case, Mode::Enforce, seed, trace),
    );
    let shares =
        |outcome: &Outcome| Vec::from_iter(outcome.streams.iter().map(|tally| answered(tally, 0)));
    let streams = case
        .streams
        .iter()
        .zip(shares(&without).into_iter().zip(shares(&with)));
    let healthy = streams.filter(|(_, (without, _))| *without >= HEALTHY);
    let losses = healthy.map(|(stream, (without, with))| (stream, without - with));
    (losses.collect(), goodput(case, Some(0), &with))
}

fn judge(case: &Case, runs: &[Outcome]) -> (String, bool) {
    let (mut results, mut is_met) = (Vec::new(), true);
    for (at, stream) in case.streams.iter().enumerate() {
        let Some(target) = stream.target else {
            continue;
        };
        let figure = |outcome: &Outcome| match target {
            Target::Answered(_) => answered(&outcome.streams[at], 0),
            Target::Settled(_) => answered(&outcome.streams[at], 1),
            Target::Goodput(_) => goodput(case, stream.pool(), outcome),
        };
        let worst = runs.iter().map(figure).fold(f64::INFINITY, f64::min);
        let (what, least) = match target {
            Target::Answered(least) | Target::Settled(least) => {
                (stream.tenant.unwrap_or(&stream.path), least)
            }
            Target::Goodput(least) => ("goodput", least),
        };
        results.push(format!("{what} {worst:.2}% ({least}%)"));
        is_met &= worst >= least;
    }
    (results.join(", "), is_met)
}

fn answered(tally: &Tally, from: usize) -> f64 {
    100.0 * f64::from(tally.answered[from]) / f64::from(tally.sent[from].max(1))
}

/// The share of a pool's time that went to timely answers.
fn goodput(case: &Case, pool: Option<usize>, outcome: &Outcome) -> f64 {
    let streams = case.streams.iter().zip(&outcome.streams);
    let work: f64 = streams
        .filter(|(it, _)| it.pool() == pool)
        .map(|(_, tally)| tally.work)
        .sum();
    let workers = pool.map_or(0, |pool| case.pools[pool]);
    100.0 * work / (workers as f64 * (case.trouble - case.settling))
}

#[cfg(test)]
mod tests {
    use floodwall::priority::Confidence;

    use super::*;

    #[test]
    fn every_case_of_one_replica_meets_its_targets_when_cut_short() {
        let miss = |case: Case| {
            let (results, is_met) = judge(&case, &[run(&case, Mode::Enforce, 1, false)]);
            (!is_met).then(|| format!("{}: {results}", case.name))
        };
        let cases = cases::all().into_iter().filter(|case| case.replicas == 1);
        assert_eq!(
            Vec::from_iter(cases.map(Case::cut_short).filter_map(miss)),
            [""; 0]
        );
    }

    #[test]
    fn an_observer_changes_nothing_and_reports_about_what_enforcing_refuses() {
        for case in cases::all()
            .into_iter()
            .filter(|case| case.name.contains("/pay") && case.replicas == 1)
        {
            let case = case.cut_short();
            let [off, observed, enforced] =
                [Mode::Off, Mode::Observe, Mode::Enforce].map(|mode| run(&case, mode, 1, false));
            let answers =
                |outcome: &Outcome| Vec::from_iter(outcome.streams.iter().map(|it| it.answered));
            assert_eq!(answers(&off), answers(&observed));
            let (observed, enforced) = (observed.stats, enforced.stats);
            let ratio = observed.would_have_refused as f64 / enforced.refused as f64;
            assert!((0.8..1.25).contains(&ratio), "{ratio}");
            assert_eq!(
                (
                    observed.refused,
                    observed.delayed,
                    observed.ranks[0].would_have_refused
                ),
                (0, 0, 0)
            );
            let overloads = Vec::from_iter(observed.overloads.iter().map(|it| it.confidence));
            assert_eq!(overloads, [Confidence::High]);
        }
    }
}
