//! Goodput against offered load, as SVG.

use floodwall::priority::{AdmissionConfig, Limit};

use crate::run::run;
use crate::scenario::{Phase, Scenario};

const LOADS: [f64; 12] = [
    0.25, 0.5, 0.75, 0.9, 1.0, 1.1, 1.25, 1.5, 2.0, 3.0, 4.0, 5.0,
];
const SERIES: [(&str, &str, Limit); 3] = [
    ("no limit", "#d55e00", Limit::Fixed(usize::MAX)),
    ("fixed at 24", "#999999", Limit::Fixed(24)),
    ("adaptive", "#0072b2", Limit::Adaptive),
];
const PANEL_WIDTH: f64 = 380.0;

pub(crate) fn draw() -> String {
    let legend = (0..).zip(SERIES).map(|(index, (name, colour, _))| {
        let x = 230 + 120 * index;
        format!(r#"<path d="M{x} 312h22" stroke="{colour}" stroke-width="3"/>"#)
            + &text(f64::from(x + 28), 316.0, "start", name)
    });
    [
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 770 330" font-family="sans-serif" font-size="13" role="img">"#.into(),
        "<title>Simulated goodput against offered load</title>".into(),
        r##"<rect width="770" height="330" fill="#fff"/>"##.into(),
        panel(0.0, 16, 10.0),
        panel(PANEL_WIDTH, 200, 100.0),
        legend.collect(),
        "</svg>\n".into(),
    ]
    .join("\n")
}

fn panel(left: f64, workers: usize, mean_millis: f64) -> String {
    let x = |load: f64| left + 55.0 + 62.0 * load;
    let y = |share: f64| 250.0 - 200.0 * share;
    let title = format!("Goodput, {workers} workers × {mean_millis} ms");
    let mut parts = vec![
        text(x(2.5), 28.0, "middle", &title),
        text(
            x(2.5),
            288.0,
            "middle",
            "offered load, as a multiple of capacity",
        ),
    ];
    for share in [0.0, 0.25, 0.5, 0.75, 1.0] {
        parts.push(format!(
            r##"<path d="M{} {}H{}" stroke="#ddd"/>"##,
            x(0.0),
            y(share),
            x(5.0)
        ));
        parts.push(text(
            x(0.0) - 6.0,
            y(share) + 4.0,
            "end",
            &format!("{}%", 100.0 * share),
        ));
    }
    parts.extend((0..=5).map(|load| text(x(load.into()), 268.0, "middle", &format!("{load}×"))));
    for (_, colour, limit) in SERIES {
        let points = LOADS.map(|load| {
            let phase = Phase::new(40.0, workers, mean_millis, load);
            let scenario = Scenario::new("plot", &[phase], 10.0, 0.0);
            let figures = run(&scenario, AdmissionConfig::default().limit(limit), 1, false);
            format!("{:.1},{:.1}", x(load), y(figures.goodput * load.min(1.0)))
        });
        let points = points.join(" ");
        parts.push(format!(
            r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2.5"/>"#
        ));
    }
    parts.join("\n")
}

fn text(x: f64, y: f64, anchor: &str, text: &str) -> String {
    format!(r#"<text x="{x}" y="{y}" text-anchor="{anchor}">{text}</text>"#)
}
