//! Instructions for each decision, counted by callgrind, which a noisy machine does not disturb.
//!
//! valgrind hides the processor's invariant time-stamp counter, so under it floodwall and governor
//! both read the system's clock, at the cost of some instructions.

use std::hint::black_box;
use std::process::Command;
use std::{env, fs};

use clap::Parser;
use floodwall_benches::cases::{self, Case, Contender, Instrument};
use floodwall_benches::{Filter, Report, Target, verdict};

const CALLS: u32 = 10_000;

#[derive(Parser)]
struct Args {
    #[command(flatten)]
    filter: Filter,
    /// Makes this case's calls, under callgrind
    #[arg(long, hide = true)]
    case: Option<String>,
}

/// Runs this program again under callgrind, once for each case.
struct Callgrind {
    filter: Filter,
    report: Report<6>,
}

impl Instrument for Callgrind {
    fn measure<A: Contender, B: Contender>(&mut self, case: Case, _: impl FnOnce() -> (A, B)) {
        if !self.filter.starts(case.name) {
            return;
        }
        let folder = tempfile::tempdir().unwrap();
        let run = Command::new("valgrind")
            .args(["--tool=callgrind", "--quiet", "--callgrind-out-file=counts"])
            .args([
                "--toggle-collect=*counted_calls*",
                "--dump-after=instructions::dump",
            ])
            .arg(env::current_exe().unwrap())
            .args(["--case", case.name])
            .current_dir(&folder)
            .status();
        assert!(run.expect("valgrind must be on PATH").success());
        let [ours, peer] = ["counts.1", "counts.2"].map(|dump| {
            let dump = fs::read_to_string(folder.path().join(dump)).unwrap();
            let total = dump.lines().find_map(|line| line.strip_prefix("summary: "));
            total.unwrap().parse::<u64>().unwrap() / u64::from(CALLS)
        });
        let added = ours.saturating_sub(peer);
        let [added, target, result] = match case.target {
            Target::Adds { instructions: most } => {
                [added.to_string(), most.to_string(), verdict(added <= most)]
            }
            Target::Faster(_) | Target::AtMost(_) => Default::default(),
        };
        self.report.row([
            case.name.into(),
            ours.to_string(),
            format!("{peer} ({})", case.peer),
            added,
            target,
            result,
        ]);
    }
}

struct Calls(String);

impl Instrument for Calls {
    fn measure<A: Contender, B: Contender>(&mut self, case: Case, set_up: impl FnOnce() -> (A, B)) {
        if case.name == self.0 {
            let (ours, peer) = set_up();
            counted_calls(ours.caller(0));
            dump();
            counted_calls(peer.caller(0));
            dump();
        }
    }
}

#[inline(never)]
fn counted_calls(mut call: impl FnMut()) {
    for _ in 0..CALLS {
        black_box(&mut call)();
    }
}

/// callgrind writes out its counts whenever this returns.
#[inline(never)]
fn dump() {
    black_box("dump");
}

fn main() {
    let Args { filter, case } = Args::parse();
    if let Some(case) = case {
        return cases::run(&mut Calls(case));
    }
    let report = Report::new([
        "Instructions",
        "floodwall",
        "Peer",
        "Added",
        "Target",
        "Result",
    ]);
    let mut callgrind = Callgrind { filter, report };
    cases::run(&mut callgrind);
    println!("{}", callgrind.report);
}
