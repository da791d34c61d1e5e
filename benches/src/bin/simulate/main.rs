//! Drives the real admission layer through overloads on a virtual clock.
//!
//! Runs are deterministic. The exit status is 1 if a scenario misses its target.

mod backend;
mod figures;
mod plot;
mod replica;
mod resources;
mod run;
mod scenario;
mod scenarios;
mod sweep;
mod tasks;

use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;
use std::{fs, io};

use clap::Parser;
use floodwall::priority::AdmissionConfig;

use self::figures::Figures;
use self::run::run;
use self::scenario::Scenario;

#[derive(Parser)]
#[command(about = "Goodput of floodwall's admission under simulated overload")]
struct Arguments {
    /// Runs only the scenarios whose names contain this.
    #[arg(default_value = "")]
    only: String,
    /// Leaves out the scenarios whose names contain this.
    #[arg(long)]
    except: Option<String>,
    /// Reports the worst of this many seeds.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
    /// The first seed, or the first draw of a sweep.
    #[arg(long, default_value_t = 1)]
    from: u64,
    /// Runs this many overloads of random sizes instead of the scenarios, and reports the worst.
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    sweep: Option<u64>,
    /// Runs the cases, or the sweep, of services with several routes and resources.
    #[arg(long)]
    resources: bool,
    /// Prints each replica's limit, baseline and queue four times a second.
    #[arg(long)]
    trace: bool,
    /// Draws the plots of goodput into this folder, instead of running the scenarios.
    #[arg(long)]
    plot: Option<PathBuf>,
}

fn main() -> io::Result<ExitCode> {
    let arguments = Arguments::parse();
    if let Some(folder) = &arguments.plot {
        fs::write(folder.join("goodput.svg"), plot::against_load())?;
        fs::write(folder.join("replicas.svg"), plot::against_replicas())?;
        return Ok(ExitCode::SUCCESS);
    }
    if arguments.resources {
        let (is_wanted, trace) = (|name: &str| arguments.wants(name), arguments.trace);
        let all_met = match arguments.sweep {
            Some(draws) => resources::run_sweep(arguments.seeds(draws), trace),
            None => resources::run_cases(is_wanted, arguments.seeds(arguments.seeds), trace),
        };
        return Ok(ExitCode::from(u8::from(!all_met)));
    }
    println!("| Scenario | Goodput | Top class | p99 / idle p99 | Mean limit | Targets | Met |");
    println!("|---|--:|--:|--:|--:|---|---|");
    let all_met = match arguments.sweep {
        Some(draws) => run_sweep(&arguments, draws),
        None => run_scenarios(&arguments),
    };
    Ok(ExitCode::from(u8::from(!all_met)))
}

impl Arguments {
    fn run(&self, scenario: &Scenario, seed: u64) -> Figures {
        run(scenario, AdmissionConfig::default(), seed, self.trace)
    }

    fn wants(&self, name: &str) -> bool {
        let named = |part: &String| name.contains(part);
        named(&self.only) && !self.except.as_ref().is_some_and(named)
    }

    fn seeds(&self, count: u64) -> Range<u64> {
        self.from..self.from.saturating_add(count)
    }
}

fn run_scenarios(arguments: &Arguments) -> bool {
    let is_wanted = |scenario: &Scenario| arguments.wants(&scenario.name);
    let mut all_met = true;
    for scenario in scenarios::all().into_iter().filter(is_wanted) {
        let seeds = arguments.seeds(arguments.seeds);
        let runs = seeds.map(|seed| arguments.run(&scenario, seed));
        let worst = runs.reduce(Figures::worse).expect("at least one seed");
        print_row(&scenario, &worst);
        all_met &= worst.meet(&scenario);
    }
    all_met
}

fn run_sweep(arguments: &Arguments, draws: u64) -> bool {
    let run = |seed| {
        let scenario = sweep::draw(seed);
        let figures = arguments.run(&scenario, seed);
        (scenario, figures)
    };
    let runs: Vec<_> = arguments.seeds(draws).map(run).collect();
    for (scenario, figures) in sweep::worst(&runs) {
        print_row(scenario, figures);
    }
    println!("\n{}", sweep::summary(&runs));
    runs.iter()
        .all(|(scenario, figures)| figures.meet(scenario))
}

fn print_row(scenario: &Scenario, figures: &Figures) {
    println!(
        "| {} | {:.2}% | {:.2}% | {:.2} | {:.0} | {}%, {}%, {} | {} |",
        scenario.name,
        100.0 * figures.goodput,
        100.0 * figures.top,
        figures.slowdown,
        figures.mean_limit,
        scenario.goodput_percent,
        scenario.top_percent,
        scenario.slowdown,
        if figures.meet(scenario) { "yes" } else { "no" },
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(scenarios: impl IntoIterator<Item = Scenario>) {
        let miss = |scenario: Scenario| {
            let figures = run(&scenario, AdmissionConfig::default(), 1, false);
            (!figures.meet(&scenario)).then(|| format!("{}: {figures:?}", scenario.name))
        };
        let short = scenarios.into_iter().map(Scenario::cut_short);
        assert_eq!(short.filter_map(miss).collect::<Vec<_>>(), [""; 0]);
    }

    /// In two halves, so that they run side by side.
    #[test]
    fn every_second_scenario_meets_its_targets_when_cut_short() {
        check(scenarios::all().into_iter().step_by(2));
    }

    #[test]
    fn the_other_scenarios_meet_their_targets_when_cut_short() {
        check(scenarios::all().into_iter().skip(1).step_by(2));
    }

    #[test]
    fn far_more_replicas_than_workers_do_not_collapse() {
        let is_crowded = |draw: &Scenario| {
            draw.fleet.replicas > 5 * draw.last().workers && draw.last().rate() < 1000.0
        };
        check((1..).map(sweep::draw).filter(is_crowded).take(3));
    }

    #[test]
    fn a_run_is_repeatable_and_a_limit_that_is_too_high_fails_it() {
        let surge = scenarios::surge("surge", 3.0).cut_short();
        let with = |config| run(&surge, config, 7, false);
        let adaptive = AdmissionConfig::default;
        assert_eq!(with(adaptive()), with(adaptive()));
        assert!(!with(adaptive().limit(512)).meet(&surge));
    }
}
