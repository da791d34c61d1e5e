//! `floodwall journal`

mod place;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::{Args, Subcommand};
use floodwall_admin::status::WriteStatus;
use floodwall_degrade::Selection;
use serde_json::json;

use self::place::Place;
use crate::text::{counted, date_time, printable, shortened, utc};

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// List writes, oldest first
    List {
        /// The journal's file, or a policy (.toml) with a shared journal
        #[arg(conflicts_with = "url")]
        journal: Option<PathBuf>,
        #[command(flatten)]
        url: Url,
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
    /// Have writes that are set aside run again
    Retry {
        #[command(flatten)]
        which: Which,
        /// Even if a later write has run ahead of one
        #[arg(long)]
        force: bool,
    },
    /// Delete writes for good
    Drop(Which),
    /// Move a file's waiting writes into a policy's shared journal
    Move {
        /// The journal's file
        journal: PathBuf,
        /// The policy
        policy: PathBuf,
    },
}

#[derive(Args)]
#[group(skip)]
pub(crate) struct Url {
    /// Instead of JOURNAL: where a running service's admin router is mounted. The default is
    /// FLOODWALL_URL, and the token is in FLOODWALL_TOKEN
    #[arg(long)]
    url: Option<String>,
}

#[derive(Args, Debug)]
pub(crate) struct Which {
    /// The journal's file, or a policy (.toml) with a shared journal, and then the ids of writes
    #[arg(value_name = "JOURNAL ID")]
    words: Vec<String>,
    #[command(flatten)]
    url: Url,
    /// Every write that is set aside
    #[arg(long, conflicts_with = "all")]
    set_aside: bool,
    /// Every write
    #[arg(long)]
    all: bool,
}

pub(crate) fn run(command: Command, out: &mut dyn Write) -> Result<()> {
    match command {
        Command::List {
            journal,
            url,
            set_aside,
            waiting,
            json,
        } => {
            let selection = match (set_aside, waiting) {
                (true, _) => Selection::SetAside,
                (_, true) => Selection::Waiting,
                _ => Selection::All,
            };
            list(&url.or(journal.as_deref())?, &selection, json, out)?;
        }
        Command::Retry { which, force } => {
            let (place, selections) = which.resolve()?;
            for selection in selections.iter().filter(|_| !force) {
                check_order(&place, selection)?;
            }
            writeln!(out, "{}", place.retry(selections, force)?)?;
        }
        Command::Drop(which) => {
            let (place, selections) = which.resolve()?;
            writeln!(out, "{}", place.discard(selections)?)?;
        }
        Command::Move { journal, policy } => {
            let [moved, left] = place::move_writes(&journal, &policy)?;
            let moved = counted(moved, "write");
            writeln!(out, "{moved} moved; {left} set aside and left in the file.")?;
        }
    }
    Ok(())
}

impl Url {
    fn or(self, journal: Option<&Path>) -> Result<Place> {
        journal.map_or_else(|| Place::service(self.url), Place::open)
    }
}

/// Leaves out the address, which can hold a token.
impl std::fmt::Debug for Url {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Url").finish_non_exhaustive()
    }
}

impl Which {
    /// Looks every id up first, so that a slip in one changes nothing.
    fn resolve(self) -> Result<(Place, Vec<Selection>)> {
        let is_id = |word: &str| word.len() == 36 && word.split('-').count() == 5;
        let mut words = self.words.iter().map(|word| word.trim()).peekable();
        let journal = words
            .next_if(|word| self.url.url.is_none() && (!is_id(word) || Path::new(word).exists()));
        let mut selections = Vec::new();
        selections.extend(self.all.then_some(Selection::All));
        selections.extend(self.set_aside.then_some(Selection::SetAside));
        ensure!(
            selections.is_empty() != words.peek().is_none(),
            "either ids, --set-aside or --all is required"
        );
        let place = self.url.or(journal.map(Path::new))?;
        for id in words {
            let selection = Selection::Id(id.to_ascii_lowercase());
            ensure!(
                !place.list(&selection, 0)?.0.is_empty(),
                "no write has the id {}; nothing is changed",
                printable(id)
            );
            selections.push(selection);
        }
        Ok((place, selections))
    }
}

fn check_order(place: &Place, selection: &Selection) -> Result<()> {
    let (writes, _) = match selection {
        Selection::Id(_) => place.list(selection, 0)?,
        _ => place.list(&Selection::Overtaken, 0)?,
    };
    if let Some(write) = writes.iter().find(|write| write.overtaken) {
        bail!(
            "a later write has run ahead of {}, so retrying it can replace a newer value with an \
             older one; nothing is changed. Drop such writes, or add --force",
            printable(&write.id)
        );
    }
    Ok(())
}

fn list(place: &Place, selection: &Selection, json: bool, out: &mut dyn Write) -> Result<()> {
    let mut after = 0;
    let [waiting, set_aside] = loop {
        let (page, totals) = place.list(selection, after)?;
        let Some(last) = page.last().filter(|last| last.position > after) else {
            break totals;
        };
        after = last.position;
        let line = if json { json_line } else { text_line };
        (page.iter()).try_for_each(|write| writeln!(out, "{}", line(write)))?;
    };
    if !json {
        writeln!(out, "{waiting} waiting, {set_aside} set aside.")?;
    }
    Ok(())
}

fn text_line(write: &WriteStatus) -> String {
    let WriteStatus {
        id, tier, method, ..
    } = write;
    let at = date_time(write.accepted_at.into());
    let state = match (write.overtaken, write.set_aside) {
        (true, _) => "overtaken",
        (_, true) => "set aside",
        _ => "waiting",
    };
    let uri = shortened(write.path.clone());
    let tries = counted(write.attempts.into(), "attempt");
    let problem = (write.problem.as_ref()).map(|problem| format!("  ({problem}; {tries})"));
    printable(&format!(
        "{id}  {at}  {state:<9}  {tier}  {method} {uri}{}",
        problem.unwrap_or_default()
    ))
}

fn json_line(write: &WriteStatus) -> String {
    let line = json!({
        "id": write.id,
        "accepted_at": utc(write.accepted_at.into()).to_string(),
        "state": if write.set_aside { "set-aside" } else { "waiting" },
        "overtaken": write.overtaken,
        "tier": write.tier,
        "method": write.method,
        "uri": printable(&write.path),
        "body_bytes": write.body_bytes,
        "attempts": write.attempts,
        "problem": write.problem,
    });
    line.to_string()
}
