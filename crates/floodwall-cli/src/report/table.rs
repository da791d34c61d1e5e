use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets};
use indicatif::HumanCount;

use super::{headline, keys_heading, terms};
use crate::replay::{Counts, Report, Totals};
use crate::text::{percent, span};

const COUNTS: [&str; 6] = [
    "Requests",
    "Admitted",
    "Delayed",
    "Refused",
    "Share",
    "By others",
];

pub(crate) fn write_table(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}\n", headline(report))?;
    let header = ["Limit", "Rate"]
        .into_iter()
        .chain(COUNTS)
        .chain(["Longest wait", "Peak"]);
    let limits = report.limits.iter().map(|limit| {
        row(
            format!("{}{}", "  ".repeat(limit.depth), limit.name),
            terms(limit),
            &limit.totals,
        )
    });
    let total = row("(all requests)".to_owned(), String::new(), &report.total);
    writeln!(out, "{}", table(header, limits.chain([total]), 2))?;

    for limit in report.limits.iter().filter(|limit| !limit.keys.is_empty()) {
        let rows = limit.keys.iter().map(|key| {
            [key.key.clone()]
                .into_iter()
                .chain(cells(key.counts))
                .collect()
        });
        let keys = table(["Key"].into_iter().chain(COUNTS), rows, 1);
        writeln!(
            out,
            "\n{}: {}\n{keys}",
            limit.name,
            keys_heading(limit).to_lowercase()
        )?;
    }
    let remarks = [report.notes.clone(), report.caveats()].concat();
    if !remarks.is_empty() {
        writeln!(out, "\n{}", remarks.join("\n"))?;
    }
    Ok(())
}

fn row(name: String, terms: String, totals: &Totals) -> Vec<String> {
    let rest = [
        span(totals.longest_wait),
        format!("{}/s", HumanCount(totals.peak_per_second)),
    ];
    [name, terms]
        .into_iter()
        .chain(cells(totals.counts))
        .chain(rest)
        .collect()
}

fn cells(counts: Counts) -> impl Iterator<Item = String> {
    let numbers = [
        counts.total(),
        counts.admitted,
        counts.delayed,
        counts.refused,
    ];
    let numbers = numbers
        .into_iter()
        .map(|number| HumanCount(number).to_string());
    numbers.chain([
        percent(counts.refused, counts.total()),
        HumanCount(counts.refused_elsewhere).to_string(),
    ])
}

pub(crate) fn table<'a>(
    header: impl Iterator<Item = &'a str>,
    rows: impl Iterator<Item = Vec<String>>,
    text_columns: usize,
) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(header.collect::<Vec<_>>())
        .add_rows(rows);
    for column in table.column_iter_mut().skip(text_columns) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table.trim_fmt()
}
