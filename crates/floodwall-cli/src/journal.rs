//! `floodwall journal`

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use clap::{Args, Subcommand};
use floodwall_degrade::{Entry, Journal, Selection};
use serde_json::json;

use crate::text::{counted, date_time, printable, shortened, utc};

const PAGE: usize = 1000;

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// List writes, oldest first
    List {
        /// The journal's file
        journal: PathBuf,
        /// Only those that are set aside
        #[arg(long, conflicts_with = "waiting")]
        set_aside: bool,
        /// Only those that are waiting to run
        #[arg(long)]
        waiting: bool,
        /// Print one JSON line for each
        #[arg(long)]
        json: bool,
    },
    /// Have writes that are set aside run again when the service starts
    Retry {
        /// The journal's file
        journal: PathBuf,
        #[command(flatten)]
        which: Which,
    },
    /// Delete writes for good
    Drop {
        /// The journal's file
        journal: PathBuf,
        #[command(flatten)]
        which: Which,
    },
}

#[derive(Args, Debug)]
#[group(required = true, multiple = false)]
pub(crate) struct Which {
    /// The writes with these ids
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Every write that is set aside
    #[arg(long)]
    set_aside: bool,
    /// Every write
    #[arg(long)]
    all: bool,
}

pub(crate) fn run(command: Command, out: &mut dyn Write) -> Result<()> {
    tokio::runtime::Builder::new_current_thread()
        .build()?
        .block_on(command.run(out))
}

impl Command {
    async fn run(self, out: &mut dyn Write) -> Result<()> {
        let mut count = 0;
        match self {
            Self::List {
                journal,
                set_aside,
                waiting,
                json,
            } => {
                let selection = match (set_aside, waiting) {
                    (true, _) => Selection::SetAside,
                    (_, true) => Selection::Waiting,
                    _ => Selection::All,
                };
                list(&open(&journal)?, selection, json, out).await?;
            }
            Self::Retry { journal, which } => {
                let journal = open(&journal)?;
                for selection in which.resolve(&journal).await? {
                    count += journal.retry(selection).await?;
                }
                writeln!(out, "{} no longer set aside.", counted(count, "write"))?;
            }
            Self::Drop { journal, which } => {
                let journal = open(&journal)?;
                for selection in which.resolve(&journal).await? {
                    count += journal.discard(selection).await?;
                }
                writeln!(out, "{} dropped.", counted(count, "write"))?;
            }
        }
        Ok(())
    }
}

impl Which {
    /// Looks every id up first, so that a slip in one changes nothing.
    async fn resolve(self, journal: &Journal) -> Result<Vec<Selection>> {
        let mut selections = Vec::new();
        selections.extend(self.all.then_some(Selection::All));
        selections.extend(self.set_aside.then_some(Selection::SetAside));
        for id in self.ids {
            let selection = Selection::Id(id.trim().to_ascii_lowercase());
            let found = journal.list(selection.clone(), 0, 1).await?;
            ensure!(
                !found.is_empty(),
                "no write has the id {}; nothing is changed",
                printable(&id)
            );
            selections.push(selection);
        }
        Ok(selections)
    }
}

fn open(path: &Path) -> Result<Journal> {
    Journal::open(path).map_err(|error| match error.is_in_use() {
        true => anyhow!("{error}, so stop the service first"),
        false => error.into(),
    })
}

async fn list(
    journal: &Journal,
    selection: Selection,
    json: bool,
    out: &mut dyn Write,
) -> Result<()> {
    let mut after = 0;
    loop {
        let page = journal.list(selection.clone(), after, PAGE).await?;
        let Some(last) = page.last() else { break };
        after = last.position;
        let line = if json { json_line } else { text_line };
        page.iter()
            .try_for_each(|entry| writeln!(out, "{}", line(entry)))?;
    }
    if !json {
        let stats = journal.stats();
        writeln!(
            out,
            "{} waiting, {} set aside.",
            stats.waiting, stats.set_aside
        )?;
    }
    Ok(())
}

fn text_line(entry: &Entry) -> String {
    let Entry {
        id, tier, method, ..
    } = entry;
    let at = date_time(entry.accepted_at.into());
    let state = if entry.set_aside {
        "set aside"
    } else {
        "waiting"
    };
    let uri = shortened(entry.uri.clone());
    let tries = counted(entry.attempts.into(), "attempt");
    let problem = entry
        .problem
        .as_ref()
        .map(|problem| format!("  ({problem}; {tries})"));
    printable(&format!(
        "{id}  {at}  {state:<9}  {tier}  {method} {uri}{}",
        problem.unwrap_or_default()
    ))
}

fn json_line(entry: &Entry) -> String {
    let line = json!({
        "id": entry.id,
        "accepted_at": utc(entry.accepted_at.into()).to_string(),
        "state": if entry.set_aside { "set-aside" } else { "waiting" },
        "tier": entry.tier,
        "method": entry.method,
        "uri": printable(&entry.uri),
        "body_bytes": entry.body_len,
        "attempts": entry.attempts,
        "problem": entry.problem,
    });
    line.to_string()
}
