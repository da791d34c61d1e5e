use std::fmt;

use comfy_table::{Table, presets};

use crate::Timing;

/// What a comparison should show.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// floodwall is at least this many times as fast.
    Faster(f64),
    /// floodwall takes at most this many times as long.
    AtMost(f64),
    /// floodwall runs at most this many more instructions.
    Adds {
        /// For each call.
        instructions: u64,
    },
}

impl Target {
    /// The measured ratio, in this target's terms.
    pub fn ratio(self, timing: Timing) -> String {
        match self {
            Self::Faster(_) => format!("{:.2}× as fast", timing.peer / timing.ours),
            Self::AtMost(_) => format!("{:.2}× the time", timing.ours / timing.peer),
            Self::Adds { .. } => format!("adds {:.0} ns", timing.ours - timing.peer),
        }
    }

    /// Whether `timing` reaches it, if it is a target for time.
    pub fn is_met(self, timing: Timing) -> Option<bool> {
        match self {
            Self::Faster(by) => Some(timing.peer / timing.ours >= by),
            Self::AtMost(by) => Some(timing.ours / timing.peer <= by),
            Self::Adds { .. } => None,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Faster(by) => write!(f, "{by}× as fast"),
            Self::AtMost(by) => write!(f, "at most {by}×"),
            Self::Adds { instructions } => write!(f, "adds at most {instructions} instructions"),
        }
    }
}

/// How a result is worded.
pub fn verdict(met: bool) -> String {
    if met { "met" } else { "MISSED" }.into()
}

/// Which cases to run.
#[derive(Clone, Debug, clap::Args)]
pub struct Filter {
    /// Runs only the cases whose name contains this
    filter: Option<String>,
}

impl Filter {
    /// Whether to run `case`. If so, it is announced.
    pub fn starts(&self, case: &str) -> bool {
        let contains = |filter: &String| case.to_lowercase().contains(&filter.to_lowercase());
        let wanted = self.filter.as_ref().is_none_or(contains);
        if wanted {
            eprintln!("measuring: {case}");
        }
        wanted
    }
}

/// A Markdown table with `N` columns.
#[derive(Debug)]
pub struct Report<const N: usize>(Table);

impl<const N: usize> Report<N> {
    /// A table with these headings.
    pub fn new(headings: [&str; N]) -> Self {
        let mut table = Table::new();
        table
            .load_style(presets::ASCII_MARKDOWN)
            .set_header(headings);
        Self(table)
    }

    /// Adds a row.
    pub fn row(&mut self, cells: [String; N]) {
        self.0.add_row(cells);
    }
}

impl<const N: usize> fmt::Display for Report<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.0)
    }
}
