//! `floodwall replay`

mod decisions;
mod keys;
mod replayer;
mod tally;
mod timeline;
mod wants;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use floodwall_guard::Check;

use self::decisions::Decisions;
pub(crate) use self::replayer::{Replayer, RequestResult};
pub(crate) use self::tally::{LimitReport, Report, Tally, Totals};
pub(crate) use self::timeline::Counts;
pub(crate) use self::wants::Absent;
use crate::report;
use crate::traffic::{Input, Traffic, TrafficArgs};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The policy file
    policy: PathBuf,
    #[command(flatten)]
    traffic: TrafficArgs,
    /// Print the report as JSON
    #[arg(long, conflicts_with = "decisions")]
    json: bool,
    /// Write the report as one HTML page, to FILE or else to standard output
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    html: Option<PathBuf>,
    /// Print one JSON line for each request, in the input's order, and nothing else
    #[arg(long)]
    decisions: bool,
    /// How many of the keys hit hardest to show for each limit
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u16).range(..=1000))]
    top: u16,
}

pub(crate) fn run(args: &Args, out: &mut dyn Write) -> Result<()> {
    let page_file = args.page_file()?;
    let (check, input) = (
        Check::from_file(&args.policy)?,
        Input::new(&args.traffic.path),
    );
    let (mut replayer, mut tally) = (Replayer::new(&check), Tally::new(&check, args.top.into()));
    let mut decisions = args.decisions.then(Decisions::default);
    let summary = Traffic::open(&input, &args.traffic, replayer.headers())?.for_each(|record| {
        let (index, at) = (record.index, record.at);
        let result = replayer.decide(record, |covered| tally.cover(&covered));
        tally.finish_request(at, &result);
        decisions
            .as_mut()
            .map_or(Ok(()), |decisions| decisions.write(index, result, out))
    })?;

    let names = (args.policy.display().to_string(), input.name());
    let report = tally.into_report(names, summary, &replayer);
    if let Some(file) = page_file {
        std::fs::write(file, report::Page(&report).to_string())
            .with_context(|| format!("cannot write {}", file.display()))?;
    }
    match args {
        Args {
            decisions: true, ..
        } => report.caveats().iter().for_each(crate::tell),
        Args { json: true, .. } => crate::write_json(&report, out)?,
        Args { html: Some(_), .. } if page_file.is_none() => {
            write!(out, "{}", report::Page(&report))?
        }
        _ => report::write_table(&report, out)?,
    }
    Ok(())
}

impl Args {
    fn page_file(&self) -> Result<Option<&Path>> {
        let Some(file) = &self.html else {
            return Ok(None);
        };
        if file == Path::new("-") {
            ensure!(
                !self.json && !self.decisions,
                "beside --json or --decisions, --html needs a file"
            );
            return Ok(None);
        }
        let real = file.canonicalize().ok();
        let is_input = [&self.policy, &self.traffic.path]
            .iter()
            .any(|input| real.is_some() && input.canonicalize().ok() == real);
        ensure!(!is_input, "the page would overwrite {}", file.display());
        Ok(Some(file))
    }
}
