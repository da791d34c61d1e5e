//! `floodwall suggest`. Every figure comes from replaying the traffic, so it holds for any
//! algorithm and setting. All limits at one depth of the quota trees are tried in the same passes.

mod search;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use floodwall_guard::__private::sections::{Limit, Missing, Mode};
use floodwall_guard::{Check, Policy};
use floodwall_rate::__private::Verdict;
use indicatif::HumanCount;
use serde::Serialize;
use serde_json::Value;

use self::search::Search;
use crate::replay::{Absent, Replayer, RequestResult};
use crate::text::{counted, percent, printable};
use crate::traffic::{Input, Summary, Traffic, TrafficArgs};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The policy file
    policy: PathBuf,
    #[command(flatten)]
    traffic: TrafficArgs,
    /// The most that a limit may refuse of the requests it covers, such as 0.5% or 0.005
    #[arg(long, value_name = "SHARE", default_value = "0.1%", value_parser = parse_share)]
    refuse: f64,
    /// Print JSON, not lines for the policy
    #[arg(long)]
    json: bool,
}

#[derive(Debug, Serialize)]
struct Suggestion {
    name: String,
    /// Why the limit is left as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    unchanged: Option<&'static str>,
    rate: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    burst: Option<u64>,
    #[serde(flatten)]
    score: Score,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
struct Score {
    requests: u64,
    refused: u64,
}

struct Pass {
    /// In the order of the file.
    limits: Vec<Score>,
    total: Score,
    absent: Vec<Absent>,
    summary: Summary,
}

pub(crate) fn run(args: &Args, out: &mut dyn Write) -> Result<()> {
    let check = Check::from_file(&args.policy)?;
    let input = Input::repeatable(&args.traffic.path)?;
    let replay = |policy: &Policy| replay(policy, &input, &args.traffic);
    let mut policy = limits_alone(check.policy());
    let unchanged = lower(&mut policy, &check, args.refuse, replay)?;
    let alone = replay(&policy)?;
    for (limit, written) in policy.limit.values_mut().zip(check.policy().limit.values()) {
        set_mode(limit, Mode::Enforce);
        limit.missing = written.missing;
    }
    let together = replay(&policy)?.total;

    let limits = policy.limit.iter().zip(unchanged).zip(alone.limits);
    let suggestions = limits.map(|(((name, limit), unchanged), score)| {
        let (rate, burst) = (
            serde_json::json!(limit.rate),
            limit.burst.map(|burst| burst.0),
        );
        Suggestion {
            name: name.clone(),
            unchanged,
            rate,
            burst,
            score,
        }
    });
    let suggestions: Vec<_> = suggestions.collect();
    let summary = alone.summary;
    let absent = alone.absent.iter().map(Absent::to_string).collect();
    let caveats = [summary.notes(), summary.warnings(), absent]
        .concat()
        .into_iter()
        .chain(summary.unreadable_heading());
    caveats
        .chain(
            summary
                .first_unreadable
                .iter()
                .map(|line| format!("  {line}")),
        )
        .for_each(crate::tell);
    // Of the settings that a replay cannot apply, only these bear on a limit's rate.
    let replayer = Replayer::new(&check);
    for setting in replayer
        .unapplied()
        .iter()
        .filter(|setting| setting.contains("limit.") || setting.ends_with("exempt"))
    {
        crate::tell(format_args!(
            "Not applied in a replay: {}.",
            printable(setting)
        ));
    }
    if args.json {
        let all = serde_json::json!({ "version": 1, "refuse": args.refuse, "limits": suggestions, "together": together });
        return crate::write_json(&all, out);
    }
    Ok(write_settings(&suggestions, args.refuse, together, out)?)
}

/// The policy with every limit only observing, so that each sees all of its traffic.
fn limits_alone(original: &Policy) -> Policy {
    let mut policy = original.clone();
    // They take no part in a replay, and may name files relative to the policy's.
    (policy.tier, policy.degrade) = Default::default();
    for limit in policy.limit.values_mut() {
        set_mode(limit, Mode::Observe);
        // What is refused for want of a key spends no quota, and no rate would let it in.
        if limit.missing == Some(Missing::Reject) {
            limit.missing = Some(Missing::Skip);
        }
    }
    policy
}

/// What is off stays off.
fn set_mode(limit: &mut Limit, mode: Mode) {
    if limit.mode != Some(Mode::Off) {
        limit.mode = Some(mode);
    }
    for with in limit
        .overrides
        .iter_mut()
        .flat_map(|overrides| overrides.values_mut())
    {
        with.mode = with
            .mode
            .map(|own| if own == Mode::Off { own } else { mode });
    }
}

/// Gives each limit its lowest numbers, parents first, or says why it keeps its own.
fn lower(
    policy: &mut Policy,
    check: &Check,
    share: f64,
    replay: impl Fn(&Policy) -> Result<Pass>,
) -> Result<Vec<Option<&'static str>>> {
    let (original, mut unchanged) = (policy.clone(), vec![None; policy.limit.len()]);
    for depth in 0..Policy::MAX_DEPTH {
        let mut searches = Vec::new();
        for summary in check.limits().iter().filter(|limit| limit.depth == depth) {
            let (index, _, limit) = original
                .limit
                .get_full(&*summary.name)
                .context("a limit is missing")?;
            match Search::new(summary, limit) {
                Ok(search) => searches.push((index, search)),
                Err(reason) => unchanged[index] = Some(reason),
            }
        }
        while !searches.is_empty() {
            searches
                .iter()
                .for_each(|(index, search)| policy.limit[*index] = search.trial());
            let scores = replay(policy)?.limits;
            searches.retain_mut(|(index, search)| {
                let Score { requests, refused } = scores[*index];
                // The margin keeps 29% of 100 from falling just short of 29.
                search.record_result(refused, (requests as f64 * share + 1e-6) as u64);
                unchanged[*index] = match requests {
                    0 if original.limit[*index].mode == Some(Mode::Off) => Some("it is off"),
                    0 => Some("it covers none of this traffic"),
                    _ => search.has_failed.then_some(
                        "no rate is enough: its overrides or its parent's rate refuse too much",
                    ),
                };
                let is_left = unchanged[*index].is_some();
                policy.limit[*index] = if is_left {
                    original.limit[*index].clone()
                } else {
                    search.trial()
                };
                !is_left && !search.is_over()
            });
        }
    }
    Ok(unchanged)
}

fn replay(policy: &Policy, input: &Input, args: &TrafficArgs) -> Result<Pass> {
    let mut replayer = Replayer::new(&Check::from_policy(policy.clone())?);
    let (mut limits, mut total) = (vec![Score::default(); policy.limit.len()], Score::default());
    let summary = Traffic::open(input, args, replayer.headers())?.for_each(|record| {
        let result = replayer.decide(record, |covered| {
            limits[covered.index].count(matches!(covered.verdict, Verdict::Refuse { .. }))
        });
        total.count(matches!(result, RequestResult::Refused(_)));
        Ok(())
    })?;
    Ok(Pass {
        limits,
        total,
        absent: replayer.absent(),
        summary,
    })
}

fn write_settings(
    suggestions: &[Suggestion],
    share: f64,
    together: Score,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(
        out,
        "# The lowest settings at which each limit refuses at most {}% of what it covers.",
        (share * 100.0) as f32
    )?;
    writeln!(
        out,
        "# Enforced together they refuse {together}. They leave no room for growth."
    )?;
    for Suggestion {
        name,
        unchanged,
        rate,
        burst,
        score,
    } in suggestions
    {
        if let Some(reason) = unchanged {
            writeln!(out, "\n# {} is left as it is: {reason}.", printable(name))?;
            continue;
        }
        let is_bare = !name.is_empty()
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let name = if is_bare {
            name.clone()
        } else {
            Value::from(name.as_str()).to_string()
        };
        writeln!(
            out,
            "\n# By itself it refuses {score}.\n[limit.{name}]\nrate = {}",
            rate.to_string().replace(',', ", ")
        )?;
        burst
            .iter()
            .try_for_each(|burst| writeln!(out, "burst = {burst}"))?;
    }
    Ok(())
}

impl Score {
    fn count(&mut self, is_refused: bool) {
        self.requests += 1;
        self.refused += u64::from(is_refused);
    }
}

impl std::fmt::Display for Score {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (requests, share) = (
            counted(self.requests, "request"),
            percent(self.refused, self.requests),
        );
        write!(f, "{} of {requests} ({share})", HumanCount(self.refused))
    }
}

fn parse_share(text: &str) -> Result<f64, &'static str> {
    let share = match text.trim().strip_suffix('%') {
        Some(percent) => percent.trim().parse().map(|percent: f64| percent / 100.0),
        None => text.trim().parse(),
    };
    share
        .ok()
        .filter(|share| (0.0..1.0).contains(share))
        .ok_or("write a share below 100%, such as 1% or 0.01")
}
