use std::collections::BTreeMap;
use std::time::Duration;

use comfy_table::{CellAlignment, Table, presets};

use super::shoppers::{Ending, Errand, Visit};
use crate::shop::Plan;

const COLUMNS: [(Ending, &str); 5] = [
    (Ending::Answered, "answered"),
    (Ending::Degraded, "degraded"),
    (Ending::Refused, "refused"),
    (Ending::TimedOut, "timed out"),
    (Ending::Failed, "failed"),
];

/// What became of requests, by tier and class, and of purchases.
#[derive(Default)]
pub(super) struct Tally {
    rows: BTreeMap<(Errand, Plan), Vec<(Ending, Duration)>>,
    pub(super) purchases_begun: usize,
    pub(super) purchases_finished: usize,
}

impl Tally {
    pub(super) fn add(&mut self, visit: &Visit) {
        let row = self.rows.entry((visit.errand, visit.plan)).or_default();
        row.extend(&visit.requests);
        if visit.errand == Errand::Purchase {
            self.purchases_begun += 1;
            self.purchases_finished += usize::from(visit.was_served());
        }
    }

    pub(super) fn table(&self) -> Table {
        let mut table = Table::new();
        table.load_style(presets::ASCII_MARKDOWN);
        let endings = COLUMNS.map(|(_, title)| title);
        table.set_header(
            ["tier", "class", "sent"]
                .into_iter()
                .chain(endings)
                .chain(["p99"]),
        );
        for ((errand, plan), visits) in &self.rows {
            let mut row = vec![
                tier(*errand).into(),
                plan.name().into(),
                visits.len().to_string(),
            ];
            row.extend(COLUMNS.map(|(ending, _)| share(visits, ending)));
            row.push(p99(visits));
            table.add_row(row);
        }
        for column in table.column_iter_mut().skip(2) {
            column.set_cell_alignment(CellAlignment::Right);
        }
        table
    }
}

fn tier(errand: Errand) -> &'static str {
    match errand {
        Errand::Purchase => "1 checkout",
        Errand::Browse => "2 catalogue",
        Errand::ReadReviews => "3 reviews, read",
        Errand::WriteReview => "3 reviews, write",
    }
}

fn share(visits: &[(Ending, Duration)], wanted: Ending) -> String {
    match visits
        .iter()
        .filter(|(ending, _)| *ending == wanted)
        .count()
    {
        0 => "-".into(),
        count => format!("{:.1}%", 100.0 * count as f64 / visits.len() as f64),
    }
}

/// Over all requests, so it is "gave up" if more than one in a hundred timed out.
fn p99(visits: &[(Ending, Duration)]) -> String {
    let mut visits = visits.to_vec();
    visits.sort_by_key(|(_, latency)| *latency);
    match visits[visits.len() * 99 / 100] {
        (Ending::TimedOut, _) => "gave up".into(),
        (_, latency) => format!("{} ms", latency.as_millis()),
    }
}
