//! `floodwall status`

use std::io::{self, Write};
use std::iter::successors;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use floodwall_admin::Status;
use floodwall_admin::status::{
    AdmissionStatus, DegradeStatus, LimitStatus, PolicyStatus, SetAside, StoreStatus,
};
use indicatif::HumanCount;

use super::Service;
use crate::report::table;
use crate::text::{counted, date_time, printable, shortened, span};
use crate::write_json;

const KEYS_SHOWN: usize = 5;

#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// Print the whole status as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    service: Service,
}

/// Writes lines and tables in which every piece of the service's text is made printable.
struct Page<'a>(&'a mut dyn Write);

pub(crate) fn run(args: &Args, out: &mut dyn Write) -> Result<()> {
    let json = args.service.get("status")?;
    if args.json {
        return write_json(&json, out);
    }
    ensure!(
        json["version"] == 1,
        "the answer is not a status that this floodwall reads; try --json"
    );
    let status: Status = serde_json::from_value(json).context("cannot read the status")?;
    let mut page = Page(out);
    page.summary(&status)?;
    page.limits(&status.limits)?;
    status
        .admissions
        .iter()
        .try_for_each(|admission| page.admission(admission))?;
    page.circuits(&status)?;
    let Some(degrade) = &status.degrade else {
        return Ok(());
    };
    page.degrade(degrade)?;
    if degrade
        .journal
        .as_ref()
        .is_some_and(|journal| journal.set_aside > 0)
    {
        page.set_aside(&serde_json::from_value(args.service.get("set-aside")?)?)?;
    }
    Ok(())
}

impl Page<'_> {
    fn summary(&mut self, status: &Status) -> io::Result<()> {
        status
            .policy
            .iter()
            .try_for_each(|policy| self.policy(policy))?;
        let traffic = status.traffic;
        let [admitted, degraded, refused] =
            [traffic.admitted, traffic.degraded, traffic.refused].map(HumanCount);
        self.line(format!(
            "Requests: {admitted} admitted, {degraded} degraded, {refused} refused"
        ))?;
        status.store.iter().try_for_each(|one| self.store(one))?;
        status.overrides.iter().try_for_each(|one| {
            let term = one.expires_in.map_or("until cleared".into(), |left| {
                format!("{} left", span(left))
            });
            let what = format!("{} ({term})", one.description);
            self.line(match one.by.as_ref().filter(|_| one.fleet) {
                Some(by) => format!("Set for the fleet by {by}: {what}"),
                None => format!("Set by hand: {what}"),
            })
        })
    }

    fn policy(&mut self, policy: &PolicyStatus) -> io::Result<()> {
        let file = policy.file.as_deref().unwrap_or("not from a file");
        self.line(format!(
            "Policy: {file}, loaded {} UTC",
            date_time(policy.loaded_at.into())
        ))?;
        let mut errors = policy.last_error.iter().flat_map(|error| error.lines());
        errors.try_for_each(|error| self.line(format!("The last reload FAILED: {error}")))
    }

    fn store(&mut self, store: &StoreStatus) -> io::Result<()> {
        let nodes = counted(store.nodes.into(), "node");
        let (errors, fallbacks) = (counted(store.errors, "error"), HumanCount(store.fallbacks));
        self.line(format!(
            "Store: {}, {nodes}, {errors}, {fallbacks} decided by on_error = {}",
            store.health, store.on_error
        ))?;
        for server in store.servers.iter().filter(|one| one.health == "down") {
            self.line(format!("NOT ANSWERING: {}", server.address))?;
        }
        for warning in &store.warnings {
            self.line(format!("WARNING: {warning}"))?;
        }
        let mut last = store.last_error.iter();
        last.try_for_each(|error| self.line(format!("The store's last error: {error}")))
    }

    fn limits(&mut self, limits: &[LimitStatus]) -> io::Result<()> {
        let rows = as_tree(limits).into_iter().map(|(depth, limit)| {
            let rate = limit.rate.as_ref();
            let slots = limit
                .concurrency
                .as_ref()
                .and_then(|slots| Some((slots.in_flight, slots.limit?, slots.shared)));
            let quota = rate.map(|rate| rate.configured.to_string()).into_iter();
            let quota = quota.chain(slots.map(|(used, slots, is_shared)| match is_shared {
                true => format!("{slots} in flight in the fleet ({used} here now)"),
                false => format!("{slots} in flight ({used} now)"),
            }));
            let text = [
                format!("{}{}", "  ".repeat(depth), limit.name),
                limit.mode.as_str().to_owned(),
                quota.collect::<Vec<_>>().join(", "),
                rate.map(|rate| rate.per_node.join(", "))
                    .unwrap_or_default(),
            ];
            let peak = rate.map_or(0, |rate| rate.peak_per_second);
            row(
                text,
                [
                    limit.admitted,
                    limit.delayed,
                    limit.refused,
                    limit.would_have_refused,
                    peak,
                ],
            )
        });
        self.table(
            &["Limit", "Mode", "Quota", "This node"],
            &["Admitted", "Delayed", "Refused", "Would refuse", "Peak/s"],
            rows,
        )?;

        let keys = limits.iter().flat_map(|limit| {
            let keys = limit
                .rate
                .iter()
                .flat_map(|rate| &rate.hardest_hit)
                .take(KEYS_SHOWN);
            keys.map(|key| {
                row(
                    [key.key.clone(), limit.name.clone(), key.id.clone()],
                    [key.refused],
                )
            })
        });
        self.table(&["Hardest-hit key", "Limit", "Id"], &["Refused"], keys)
    }

    fn admission(&mut self, admission: &AdmissionStatus) -> io::Result<()> {
        let AdmissionStatus {
            name,
            limit,
            in_flight,
            queued,
            ..
        } = admission;
        let kind = if admission.adaptive {
            "adaptive"
        } else {
            "fixed"
        };
        let latency = admission
            .latency
            .map(|latency| format!(", latency {}", span(latency)));
        writeln!(self.0)?;
        self.line(format!(
            "Admission ({name}): {kind} limit {limit}, {in_flight} in flight, {queued} queued{}",
            latency.unwrap_or_default()
        ))?;
        for note in super::admission::notes(admission) {
            self.line(note)?;
        }
        let is_observing = admission.mode == floodwall_core::Mode::Observe;
        let refused = if is_observing {
            "Would refuse"
        } else {
            "Refused"
        };
        let count = |refused, would| if is_observing { would } else { refused };
        let ranks = admission.ranks.iter().map(|one| {
            let refused = count(one.refused, one.would_have_refused);
            row(
                [one.rank.to_string()],
                [one.in_flight, one.queued, one.admitted, refused],
            )
        });
        self.table(
            &["Rank"],
            &["In flight", "Queued", "Admitted", refused],
            ranks,
        )?;
        let routes = super::admission::routes(admission).map(|one| {
            let held = if one.held { "held" } else { "left alone" };
            let times = (one.latency.zip(one.baseline))
                .map(|(now, usual)| format!("{}, usually {}", span(now), span(usual)));
            row(
                [
                    one.route.clone(),
                    format!("{held} ({})", one.evidence),
                    times.unwrap_or_default(),
                ],
                [one.admitted, count(one.refused, one.would_have_refused)],
            )
        });
        self.table(
            &["Route", "State", "Latency"],
            &["Admitted", refused],
            routes,
        )
    }

    fn circuits(&mut self, status: &Status) -> io::Result<()> {
        let breakers = status.breakers.iter().map(|one| {
            let states = [
                (one.open, "open"),
                (one.half_open, "half-open"),
                (one.closed, "closed"),
            ]
            .into_iter();
            let states = states
                .filter(|(count, _)| *count > 0)
                .map(|(count, state)| format!("{count} {state}"));
            let text = [
                one.name.clone(),
                one.mode.as_str().to_owned(),
                states.collect::<Vec<_>>().join(", "),
            ];
            row(text, [one.admitted, one.refused, one.failed, one.opened])
        });
        self.table(
            &["Breaker", "Mode", "Circuits"],
            &["Admitted", "Refused", "Failed", "Opened"],
            breakers,
        )?;

        let keyed = status.breakers.iter().flat_map(|breaker| {
            breaker.circuits.iter().take(KEYS_SHOWN).filter_map(|one| {
                let text = [
                    one.key.clone()?,
                    breaker.name.clone(),
                    one.id.clone(),
                    one.state.to_string(),
                ];
                Some(row(text, [one.calls, one.failed]))
            })
        });
        self.table(
            &["Circuit", "Breaker", "Id", "State"],
            &["Recent calls", "Failed"],
            keyed,
        )?;

        let throttles = status.throttles.iter();
        let throttles = throttles.map(|one| {
            row(
                [one.name.clone()],
                [one.admitted, one.refused, one.refused_upstream],
            )
        });
        self.table(
            &["Throttle"],
            &["Sent", "Held back", "Refused upstream"],
            throttles,
        )
    }

    fn degrade(&mut self, degrade: &DegradeStatus) -> io::Result<()> {
        let tiers = degrade.tiers.iter().map(|tier| {
            let level = format!("{} ({})", tier.level, if tier.on { "on" } else { "OFF" });
            row(
                [tier.name.clone(), level],
                [
                    tier.live,
                    tier.cached,
                    tier.fallbacks,
                    tier.deferred,
                    tier.refused,
                    tier.failed,
                ],
            )
        });
        self.table(
            &["Tier", "Level"],
            &[
                "Live", "Cached", "Fallback", "Deferred", "Refused", "Failed",
            ],
            tiers,
        )?;
        writeln!(
            self.0,
            "\nRead-only mode: {}",
            if degrade.read_only { "ON" } else { "off" }
        )?;
        let cache = &degrade.cache;
        let (responses, hits) = (
            counted(cache.entries, "response"),
            counted(cache.hits, "hit"),
        );
        self.line(format!(
            "Cache: {responses}, {} of {}, {hits}",
            ByteSize(cache.bytes),
            ByteSize(cache.capacity)
        ))?;
        degrade.journal.iter().try_for_each(|journal| {
            let [waiting, set_aside, completed] =
                [journal.waiting, journal.set_aside, journal.completed].map(HumanCount);
            let notes = [
                (!journal.draining, "; run_deferred is NOT RUNNING"),
                (journal.unavailable, "; UNAVAILABLE"),
                (journal.growing, "; ONLY GROWING"),
            ];
            let note: String = notes.iter().filter(|it| it.0).map(|it| it.1).collect();
            self.line(format!(
                "Journal: {waiting} waiting, {set_aside} set aside, {completed} completed{note}"
            ))
        })
    }

    fn set_aside(&mut self, SetAside { writes, .. }: &SetAside) -> io::Result<()> {
        let rows = writes.iter().map(|write| {
            let request = format!("{} {}", write.method, write.path);
            row(
                [
                    write.id.clone(),
                    request,
                    write.problem.clone().unwrap_or_default(),
                ],
                [write.attempts.into()],
            )
        });
        self.table(&["Set aside", "Request", "Problem"], &["Attempts"], rows)
    }

    fn line(&mut self, text: String) -> io::Result<()> {
        writeln!(self.0, "{}", printable(&text))
    }

    /// Writes a table, unless it has no rows.
    fn table(
        &mut self,
        text: &[&str],
        numbers: &[&str],
        rows: impl Iterator<Item = Vec<String>>,
    ) -> io::Result<()> {
        let mut rows = rows.peekable();
        if rows.peek().is_none() {
            return Ok(());
        }
        writeln!(
            self.0,
            "\n{}",
            table(text.iter().chain(numbers).copied(), rows, text.len())
        )
    }
}

fn row<const T: usize, const N: usize>(text: [String; T], numbers: [u64; N]) -> Vec<String> {
    let text = text.into_iter().map(|text| shortened(printable(&text)));
    text.chain(numbers.map(|number| HumanCount(number).to_string()))
        .collect()
}

/// Each limit after its parent, with its depth.
fn as_tree(limits: &[LimitStatus]) -> Vec<(usize, &LimitStatus)> {
    let places: foldhash::HashMap<_, _> = limits.iter().map(|limit| &limit.name).zip(0..).collect();
    let parent = |&place: &usize| places.get(limits[place].within.as_ref()?).copied();
    let lineage = |place| {
        let mut lineage: Vec<_> = successors(Some(place), parent)
            .take(floodwall_guard::Policy::MAX_DEPTH)
            .collect();
        lineage.reverse();
        lineage
    };
    let mut all: Vec<_> = (0..limits.len()).map(lineage).zip(limits).collect();
    all.sort_by(|a, b| a.0.cmp(&b.0));
    all.into_iter()
        .map(|(lineage, limit)| (lineage.len() - 1, limit))
        .collect()
}
