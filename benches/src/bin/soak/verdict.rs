//! What must hold after the soak.

use std::collections::HashSet;
use std::process::ExitCode;

use floodwall_benches::{Report, median, verdict};

use crate::load::{Ending, Tally};
use crate::server::State;

/// In a run of 20 minutes, a leak of 4 bytes for each request comes to this.
const MOST_GROWTH_KIB: f64 = 1024.0;

pub(crate) struct Verdict {
    report: Report<4>,
    passed: bool,
}

impl Verdict {
    pub(crate) fn new() -> Self {
        Self {
            report: Report::new(["What", "Measured", "Wanted", ""]),
            passed: true,
        }
    }

    /// Compares the last quarter of the run with the second, by when the bounds have been reached.
    pub(crate) fn memory(&mut self, samples: &[u64]) {
        let kib =
            |quarter: &[u64]| median(quarter.iter().map(|&bytes| (bytes >> 10) as f64).collect());
        let quarters: Vec<_> = samples.chunks_exact(samples.len() / 4).map(kib).collect();
        let growth = quarters[3] - quarters[1];
        self.row(
            "resident KiB, the median of each quarter",
            format!("{quarters:.0?}"),
            &format!("the last at most {MOST_GROWTH_KIB} above the second"),
            growth <= MOST_GROWTH_KIB,
        );
    }

    pub(crate) fn server(&mut self, state: &State) {
        (state.left.iter()).for_each(|(name, count)| self.none(name, *count));
        (state.tried.iter()).for_each(|(name, count)| self.some(name, *count));
    }

    pub(crate) fn callers(&mut self, tally: &Tally, finished: &[u64]) {
        let ended = |ending| tally.endings.get(&ending).copied().unwrap_or(0);
        self.some("requests sent", tally.endings.values().sum());
        self.some("answered by the app", ended(Ending::Answered));
        self.some("given a copy or a fallback", ended(Ending::Substitute));
        self.some("refused or failed", ended(Ending::Unserved));
        self.some("abandoned by the caller", ended(Ending::Abandoned));
        self.some("acknowledged as deferred", ended(Ending::Deferred));
        self.none("given another caller's answer", ended(Ending::Misdelivered));

        let distinct: HashSet<_> = finished.iter().collect();
        let lost = (tally.deferred.iter()).filter(|number| !distinct.contains(number));
        self.none("deferred writes lost", lost.count() as u64);
        // Only a crash can repeat a write that has finished, and the server has none.
        self.none(
            "writes that ran twice",
            (finished.len() - distinct.len()) as u64,
        );
    }

    pub(crate) fn print(self) -> ExitCode {
        print!("{}", self.report);
        match self.passed {
            true => ExitCode::SUCCESS,
            false => ExitCode::FAILURE,
        }
    }

    fn none(&mut self, what: &str, count: u64) {
        self.row(what, count.to_string(), "none", count == 0);
    }

    fn some(&mut self, what: &str, count: u64) {
        self.row(what, count.to_string(), "some", count > 0);
    }

    fn row(&mut self, what: &str, measured: String, wanted: &str, met: bool) {
        self.passed &= met;
        (self.report).row([what.into(), measured, wanted.into(), verdict(met)]);
    }
}
