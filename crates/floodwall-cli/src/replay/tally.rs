//! Counts what the policy and each of its limits did.

use std::time::Duration;

use floodwall_core::{Mode, Timestamp};
use floodwall_guard::__private::{Covered, LimitSummary};
use floodwall_guard::Check;
use floodwall_rate::__private::Verdict;
use serde::{Serialize, Serializer};

use super::keys::{KeyReport, Keys};
use super::timeline::{Counts, Timeline};
use super::{Absent, Replayer, RequestResult};
use crate::text::{millis, printable, utc};
use crate::traffic::Summary;

/// How many keys are counted, for all limits together and at the least for one.
const KEYS: (usize, usize) = (100_000, 64);

pub(crate) struct Tally {
    total: Totals,
    exempt: u64,
    first: Option<Timestamp>,
    last: Timestamp,
    /// In the order of the file.
    limits: Vec<(LimitReport, Keys)>,
    /// The limits that cover the request in hand, each with its key and its verdict.
    covering: Vec<(usize, u64, Verdict)>,
    top: usize,
}

#[derive(Debug, Serialize)]
pub(crate) struct Report {
    version: u32,
    pub(crate) policy: String,
    pub(crate) traffic: String,
    #[serde(serialize_with = "as_rfc_3339")]
    pub(crate) from: Timestamp,
    #[serde(serialize_with = "as_rfc_3339")]
    pub(crate) to: Timestamp,
    pub(crate) input: Summary,
    pub(crate) exempt: u64,
    pub(crate) total: Totals,
    /// Each limit, followed by those within it.
    pub(crate) limits: Vec<LimitReport>,
    pub(crate) not_applied: Vec<String>,
    absent: Vec<Absent>,
    pub(crate) notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct LimitReport {
    pub(crate) name: String,
    within: Option<String>,
    #[serde(skip)]
    pub(crate) depth: usize,
    #[serde(skip)]
    place: usize,
    pub(crate) mode: &'static str,
    pub(crate) rates: Vec<String>,
    #[serde(skip)]
    is_divided: bool,
    #[serde(flatten)]
    pub(crate) totals: Totals,
    pub(crate) keys: Vec<KeyReport>,
    pub(crate) keys_are_exact: bool,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Totals {
    pub(crate) requests: u64,
    #[serde(flatten)]
    pub(crate) counts: Counts,
    #[serde(rename = "longest_wait_ms", serialize_with = "as_millis")]
    pub(crate) longest_wait: Duration,
    /// The most requests that arrived in one second of the clock.
    pub(crate) peak_per_second: u64,
    pub(crate) timeline: Timeline,
    /// The latest second, and its requests.
    #[serde(skip)]
    second: (u64, u64),
}

impl Tally {
    pub(crate) fn new(check: &Check, top: usize) -> Self {
        let keyed = check.limits().iter().filter(|limit| !limit.key.is_empty());
        let capacity = (KEYS.0 / keyed.count().max(1)).max(KEYS.1).max(2 * top);
        let start = |(place, limit): (usize, &LimitSummary)| {
            (
                LimitReport::new(limit, place),
                Keys::new(limit.key.clone(), capacity),
            )
        };
        let mut limits: Vec<_> = check.limits().iter().enumerate().map(start).collect();
        limits.sort_by_cached_key(|(limit, _)| {
            check
                .policy()
                .limit
                .get_index_of(&*check.limits()[limit.place].name)
        });
        Self {
            total: Totals::default(),
            exempt: 0,
            first: None,
            last: Timestamp::EPOCH,
            limits,
            covering: Vec::new(),
            top,
        }
    }

    pub(crate) fn cover(&mut self, covered: &Covered<'_>) {
        let key = self.limits[covered.index]
            .1
            .enter(&covered.key, self.total.requests);
        self.covering.push((covered.index, key, covered.verdict));
    }

    /// Counts the request for the policy, and for each limit that has covered it.
    pub(crate) fn finish_request(&mut self, at: Timestamp, result: &RequestResult) {
        self.first.get_or_insert(at);
        self.last = at;
        self.exempt += u64::from(matches!(result, RequestResult::Exempt));
        let is_refused = matches!(result, RequestResult::Refused(_));
        match result {
            RequestResult::Exempt => self.total.pass(at, Duration::ZERO),
            RequestResult::Admitted { wait } => self.total.pass(at, *wait),
            RequestResult::Refused(_) => self.total.add(
                at,
                Counts {
                    refused: 1,
                    ..Counts::default()
                },
            ),
        };
        for (index, key, verdict) in self.covering.drain(..) {
            let (LimitReport { totals, .. }, keys) = &mut self.limits[index];
            let counts = match verdict {
                Verdict::Refuse { .. } => totals.add(
                    at,
                    Counts {
                        refused: 1,
                        ..Counts::default()
                    },
                ),
                _ if is_refused => totals.add(
                    at,
                    Counts {
                        refused_elsewhere: 1,
                        ..Counts::default()
                    },
                ),
                Verdict::Admit { wait } => totals.pass(at, wait),
                _ => totals.pass(at, Duration::ZERO),
            };
            keys.add(key, counts);
        }
    }

    pub(crate) fn into_report(
        self,
        (policy, traffic): (String, String),
        input: Summary,
        replayer: &Replayer,
    ) -> Report {
        let finish = |(mut limit, keys): (LimitReport, Keys)| {
            limit
                .totals
                .timeline
                .coarsen(self.total.timeline.step_seconds);
            LimitReport {
                keys: keys.hardest(self.top),
                keys_are_exact: keys.are_exact(),
                ..limit
            }
        };
        let mut limits: Vec<_> = self.limits.into_iter().map(finish).collect();
        limits.sort_by_key(|limit| limit.place);
        let mut notes = input.notes();
        if limits.iter().any(|limit| limit.mode == "observe") {
            notes.push(
                "An observed limit shows what it would have done. It changes nothing in the total."
                    .to_owned(),
            );
        }
        if limits.iter().any(|limit| limit.is_divided) {
            notes.push(
                "A fleet limit has one node's share here, so the traffic should be one node's."
                    .to_owned(),
            );
        }
        Report {
            version: 1,
            policy: printable(&policy),
            traffic,
            from: self.first.unwrap_or_default(),
            to: self.last,
            input,
            exempt: self.exempt,
            total: self.total,
            limits,
            not_applied: replayer
                .unapplied()
                .iter()
                .map(|setting| printable(setting))
                .collect(),
            absent: replayer.absent(),
            notes,
        }
    }
}

impl Report {
    /// What a reader must know before trusting the figures, as lines of text.
    pub(crate) fn caveats(&self) -> Vec<String> {
        let mut lines = self.input.warnings();
        if !self.not_applied.is_empty() {
            lines.push(format!(
                "Not applied in a replay: {}.",
                self.not_applied.join(", ")
            ));
        }
        lines.extend(self.absent.iter().map(Absent::to_string));
        lines.extend(self.input.unreadable_heading());
        lines.extend(
            self.input
                .first_unreadable
                .iter()
                .map(|line| format!("  {line}")),
        );
        lines
    }
}

impl LimitReport {
    fn new(limit: &LimitSummary, place: usize) -> Self {
        Self {
            name: printable(&limit.name),
            within: limit.within.as_deref().map(printable),
            depth: limit.depth,
            place,
            mode: match limit.terms.mode {
                Mode::Enforce => "enforce",
                Mode::Observe => "observe",
                _ => "off",
            },
            rates: limit.terms.rates.iter().map(ToString::to_string).collect(),
            is_divided: limit.nodes.is_some_and(|nodes| nodes > 1),
            totals: Totals::default(),
            keys: Vec::new(),
            keys_are_exact: true,
        }
    }
}

impl Totals {
    fn pass(&mut self, at: Timestamp, wait: Duration) -> Counts {
        self.longest_wait = self.longest_wait.max(wait);
        let delayed = u64::from(!wait.is_zero());
        self.add(
            at,
            Counts {
                admitted: 1 - delayed,
                delayed,
                ..Counts::default()
            },
        )
    }

    /// Counts one request, and returns `counts`.
    fn add(&mut self, at: Timestamp, counts: Counts) -> Counts {
        let second = at.since(Timestamp::EPOCH).as_secs();
        self.second = (
            second,
            if self.second.0 == second {
                self.second.1 + 1
            } else {
                1
            },
        );
        self.peak_per_second = self.peak_per_second.max(self.second.1);
        self.requests += 1;
        self.counts += counts;
        self.timeline.add(second, counts);
        counts
    }
}

fn as_rfc_3339<S: Serializer>(at: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&utc(*at))
}

fn as_millis<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(millis(*duration))
}
