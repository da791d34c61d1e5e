//! One HTML page that needs no other file and runs no script.

use std::fmt::{self, Display, Formatter, Write};

use indicatif::HumanCount;

use super::chart::Chart;
use super::{headline, keys_heading, terms};
use crate::replay::{LimitReport, Report, Totals};
use crate::text::{percent, span};

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">"#;

pub(crate) struct Page<'a>(pub(crate) &'a Report);

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let report = self.0;
        let (policy, traffic) = (Escaped(&report.policy), Escaped(&report.traffic));
        writeln!(f, "{HEAD}\n<title>floodwall replay: {traffic}</title>")?;
        writeln!(f, "<style>\n{}</style>", include_str!("page.css"))?;
        writeln!(
            f,
            "<header><h1>Replay of {traffic}</h1><p>{}, through {policy}</p></header>",
            headline(report)
        )?;
        f.write_str("<section><h2>All requests</h2>")?;
        write_totals(f, &report.total, report)?;
        f.write_str("</section>\n")?;
        for limit in &report.limits {
            write!(
                f,
                "<section><h2>{} <small>{}</small></h2>",
                Escaped(&limit.name),
                Escaped(&terms(limit))
            )?;
            write_totals(f, &limit.totals, report)?;
            write_keys(f, limit)?;
            f.write_str("</section>\n")?;
        }
        for remark in report.notes.iter().chain(&report.caveats()) {
            writeln!(f, r#"<p class="note">{}</p>"#, Escaped(remark))?;
        }
        f.write_str("</html>\n")
    }
}

fn write_totals(f: &mut Formatter<'_>, totals: &Totals, report: &Report) -> fmt::Result {
    if totals.requests == 0 {
        return f.write_str(r#"<p class="note">It covered no request.</p>"#);
    }
    let counts = totals.counts;
    let parts = [
        ("admitted", "Admitted", counts.admitted),
        ("delayed", "Delayed", counts.delayed),
        ("refused", "Refused", counts.refused),
    ];
    let elsewhere = Some(("elsewhere", "Refused by others", counts.refused_elsewhere))
        .filter(|part| part.2 > 0);
    f.write_str("<dl>")?;
    for (class, label, count) in parts.into_iter().chain(elsewhere) {
        let (share, count) = (percent(count, totals.requests), HumanCount(count));
        write!(
            f,
            r#"<div><dt class="{class}">{label}</dt><dd>{count} <small>{}</small></dd></div>"#,
            Escaped(&share)
        )?;
    }
    write!(
        f,
        "<div><dt>Peak</dt><dd>{}/s</dd></div>",
        HumanCount(totals.peak_per_second)
    )?;
    if counts.delayed > 0 {
        write!(
            f,
            "<div><dt>Longest wait</dt><dd>{}</dd></div>",
            span(totals.longest_wait)
        )?;
    }
    write!(f, "</dl>{}", Chart(totals, report))
}

fn write_keys(f: &mut Formatter<'_>, limit: &LimitReport) -> fmt::Result {
    if limit.keys.is_empty() {
        return Ok(());
    }
    write!(
        f,
        "<table><tr><th>{}<th>Requests<th>Admitted<th>Delayed<th>Refused",
        keys_heading(limit)
    )?;
    for key in &limit.keys {
        write!(f, "<tr><td>{}", Escaped(&key.key))?;
        for count in [
            key.requests,
            key.counts.admitted,
            key.counts.delayed,
            key.counts.refused,
        ] {
            write!(f, "<td>{}", HumanCount(count))?;
        }
    }
    f.write_str("</table>")
}

struct Escaped<'a>(&'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(character)),
            _ => f.write_char(character),
        })
    }
}
