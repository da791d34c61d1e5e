//! Requests a second over time, as stacked bars in SVG.

use std::fmt;
use std::time::Duration;

use floodwall_core::Timestamp;

use crate::replay::{Report, Totals};
use crate::text::{date_time, span, utc};

const LEFT: f64 = 64.0;
const WIDTH: f64 = 920.0;
const TOP: f64 = 10.0;
const HEIGHT: f64 = 160.0;

/// All charts of one report share its axis of time.
pub(super) struct Chart<'a>(pub(super) &'a Totals, pub(super) &'a Report);

impl fmt::Display for Chart<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (timeline, all) = (&self.0.timeline, &self.1.total.timeline.steps);
        let (Some(first), Some(last)) = (all.first(), all.last()) else {
            return Ok(());
        };
        let step = timeline.step_seconds;
        let slots = (last.at - first.at) / step + 1;
        let slot = WIDTH / slots as f64;
        let highest = timeline
            .steps
            .iter()
            .map(|step| step.counts.total())
            .max()
            .unwrap_or(1);
        let ceiling = round_up(highest as f64 / step as f64);
        let scale = HEIGHT / ceiling / step as f64;

        f.write_str(
            r#"<svg viewBox="0 0 1000 196" role="img" aria-label="Requests a second over time">"#,
        )?;
        write_axes(f, ceiling, first.at, step, slots)?;
        for bar in &timeline.steps {
            let (counts, x) = (
                bar.counts,
                LEFT + ((bar.at - first.at) / step) as f64 * slot,
            );
            let parts = [
                ("admitted", counts.admitted),
                ("delayed", counts.delayed),
                ("elsewhere", counts.refused_elsewhere),
                ("refused", counts.refused),
            ];
            write!(
                f,
                "<g><title>{} from {}: {} admitted, {} delayed, {} refused</title>",
                span(Duration::from_secs(step)),
                date_time(time(bar.at)),
                counts.admitted,
                counts.delayed,
                counts.refused,
            )?;
            let (mut y, width) = (TOP + HEIGHT, slot * 0.86);
            for (class, count) in parts.into_iter().filter(|(_, count)| *count > 0) {
                let height = count as f64 * scale;
                y -= height;
                write!(
                    f,
                    r#"<rect class="{class}" x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{:.1}"/>"#,
                    height.max(0.7)
                )?;
            }
            f.write_str("</g>")?;
        }
        f.write_str("</svg>")
    }
}

fn write_axes(
    f: &mut fmt::Formatter<'_>,
    ceiling: f64,
    start: u64,
    step: u64,
    slots: u64,
) -> fmt::Result {
    for share in [0.0, 0.5, 1.0] {
        let (y, rate) = (TOP + HEIGHT * (1.0 - share), (ceiling * share) as f32);
        write!(
            f,
            r#"<line x1="{LEFT}" x2="{}" y1="{y}" y2="{y}"/>"#,
            LEFT + WIDTH
        )?;
        write!(
            f,
            r#"<text x="{}" y="{}" text-anchor="end">{rate}/s</text>"#,
            LEFT - 8.0,
            y + 4.0
        )?;
    }
    let format = if step * slots > 86_400 {
        "%b %-d %R"
    } else {
        "%T"
    };
    for place in (0..slots).step_by(slots.div_ceil(6) as usize) {
        let (x, label) = (
            LEFT + WIDTH * place as f64 / slots as f64,
            utc(time(start + place * step)).strftime(format),
        );
        write!(
            f,
            r#"<text x="{x:.1}" y="{}">{label}</text>"#,
            TOP + HEIGHT + 18.0
        )?;
    }
    Ok(())
}

/// The next round number whose half is round too.
fn round_up(value: f64) -> f64 {
    let unit = 10_f64.powf(value.log10().floor());
    let mut round = [1.0, 1.2, 1.6, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0]
        .into_iter()
        .map(|digit| digit * unit);
    round.find(|&round| round >= value).unwrap_or(10.0 * unit)
}

fn time(second: u64) -> Timestamp {
    Timestamp::EPOCH + Duration::from_secs(second)
}
