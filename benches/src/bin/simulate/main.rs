//! Drives the real admission layer through overloads on a virtual clock.
//!
//! Runs are deterministic. The exit status is 1 if a scenario misses its target.

mod backend;
mod plot;
mod run;
mod scenario;
mod scenarios;
mod tasks;

use std::path::PathBuf;
use std::process::ExitCode;
use std::{fs, io};

use clap::Parser;
use floodwall::priority::AdmissionConfig;

use self::run::{Figures, run};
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
    /// Prints the limit, the baseline and the queue four times a second.
    #[arg(long)]
    trace: bool,
    /// Draws goodput against offered load into this SVG file, instead of running the scenarios.
    #[arg(long)]
    plot: Option<PathBuf>,
}

fn main() -> io::Result<ExitCode> {
    let arguments = Arguments::parse();
    if let Some(path) = &arguments.plot {
        fs::write(path, plot::draw())?;
        return Ok(ExitCode::SUCCESS);
    }
    let is_wanted = |scenario: &Scenario| {
        let named = |part: &String| scenario.name.contains(part);
        named(&arguments.only) && !arguments.except.as_ref().is_some_and(named)
    };
    println!(
        "| Scenario | Goodput | Target | Top class | p99 / idle p99 | Allowed | Mean limit | Met |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|---|");
    let mut status = ExitCode::SUCCESS;
    for scenario in scenarios::all().into_iter().filter(is_wanted) {
        let runs = (1..=arguments.seeds)
            .map(|seed| run(&scenario, AdmissionConfig::default(), seed, arguments.trace));
        let worst = runs.reduce(Figures::worse).expect("at least one seed");
        let met = worst.meet(&scenario);
        println!(
            "| {} | {:.2}% | {}% | {:.2}% | {:.2} | {} | {:.0} | {} |",
            scenario.name,
            100.0 * worst.goodput,
            scenario.goodput_percent,
            100.0 * worst.top,
            worst.slowdown,
            scenario.slowdown,
            worst.mean_limit,
            if met { "yes" } else { "no" },
        );
        if !met {
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scenarios_meet_their_targets_when_cut_short() {
        for name in [
            "calm, 0.8×",
            "surge to 2×",
            "surge to 10×",
            "cold start, 4 × 20 ms, 5×",
            "ten times slower but not full",
            "2 ms and 82 ms mixed, 0.7×",
            "thrashing, 3×",
            "beside 50 open streams, 2×",
            "beside 20 hung requests, 2×",
            "20 a second, 1 × 50 ms, 3×",
            "after a 5 s stall, 3×",
            "capacity falls under a wide limit",
        ] {
            let mut all = scenarios::all().into_iter();
            let scenario = all
                .find(|scenario| scenario.name == name)
                .unwrap()
                .cut_short();
            let figures = run(&scenario, AdmissionConfig::default(), 1, false);
            assert!(figures.meet(&scenario), "{}: {figures:?}", scenario.name);
        }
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
