//! A replay's report, for a terminal and as a page.

mod chart;
mod page;
mod table;

pub(crate) use self::page::Page;
pub(crate) use self::table::{table, write_table};
use crate::replay::{LimitReport, Report};
use crate::text::{counted, date_time, span};

fn headline(report: &Report) -> String {
    let requests = counted(report.total.requests, "request");
    let (from, length) = (date_time(report.from), span(report.to.since(report.from)));
    let exempt = match report.exempt {
        0 => String::new(),
        exempt => format!(", {} of them exempt", indicatif::HumanCount(exempt)),
    };
    format!("{requests} over {length} from {from} UTC{exempt}")
}

/// Such as `10/s, 200/min (observe)`.
fn terms(limit: &LimitReport) -> String {
    let rates = if limit.rates.is_empty() {
        "no rate".to_owned()
    } else {
        limit.rates.join(", ")
    };
    match limit.mode {
        "enforce" => rates,
        mode => format!("{rates} ({mode})"),
    }
}

fn keys_heading(limit: &LimitReport) -> &'static str {
    match limit.keys_are_exact {
        true => "Keys hit hardest",
        false => "Keys hit hardest (of too many to count all, so these are lower bounds)",
    }
}
