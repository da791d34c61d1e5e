//! Counts finished journeys under overload, with the real layers on a virtual clock.
//!
//! Runs are deterministic. The exit status is 1 if a scenario misses its target.

mod run;
mod scenarios;
mod services;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;

use self::run::{Figures, run};
use self::scenarios::Scenario;

#[derive(Parser)]
#[command(about = "Finished journeys under simulated overload")]
struct Arguments {
    /// Runs only the scenarios whose names contain this.
    #[arg(default_value = "")]
    only: String,
    /// Reports the worst of this many seeds.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
    /// The seconds of each run that count, after the first 20.
    #[arg(long, default_value_t = 40, value_parser = clap::value_parser!(u64).range(1..=3600))]
    seconds: u64,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let span = Duration::from_secs(20)..Duration::from_secs(20 + arguments.seconds);
    let worst = |scenario: &Scenario, has_cohorts| {
        let runs = (1..=arguments.seeds).map(|seed| run(scenario, has_cohorts, span.clone(), seed));
        runs.reduce(Figures::worse).expect("at least one seed")
    };
    println!(
        "| Scenario | Finished with no cohorts | With cohorts | Target | p99 with no cohorts | With cohorts |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    let mut all_met = true;
    for scenario in scenarios::all().filter(|it| it.name.contains(&arguments.only)) {
        let (without, with) = (worst(&scenario, false), worst(&scenario, true));
        println!(
            "| {} | {:.0}% | {:.1}% | {} | {} ms | {} ms |",
            scenario.name,
            without.percent,
            with.percent,
            scenario
                .target_percent
                .map_or("none".into(), |target| format!("{target}%")),
            without.p99.as_millis(),
            with.p99.as_millis(),
        );
        all_met &= scenario
            .target_percent
            .is_none_or(|target| with.percent >= target);
    }
    ExitCode::from(u8::from(!all_met))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHORT: std::ops::Range<Duration> = Duration::from_secs(8)..Duration::from_secs(16);

    #[test]
    fn journeys_finish_on_four_replicas_only_with_cohorts() {
        for scenario in
            scenarios::all().filter(|it| it.replicas == 4 && it.target_percent.is_some())
        {
            let [without, with] = [false, true].map(|it| run(&scenario, it, SHORT, 1).percent);
            assert!(
                without < 75.0 && with > 85.0,
                "{}: {without}, {with}",
                scenario.name
            );
        }
    }
}
