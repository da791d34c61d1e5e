//! Plots of goodput, as SVG.

use floodwall::priority::{AdmissionConfig, Limit};

use crate::figures::Figures;
use crate::run::run;
use crate::scenario::{Phase, Scenario};
use crate::scenarios;

const LOADS: [f64; 12] = [
    0.25, 0.5, 0.75, 0.9, 1.0, 1.1, 1.25, 1.5, 2.0, 3.0, 4.0, 5.0,
];
const REPLICAS: [usize; 7] = [1, 2, 4, 8, 16, 32, 64];
const COLOURS: [&str; 3] = ["#d55e00", "#999999", "#0072b2"];
const PANEL_WIDTH: f64 = 380.0;

/// One chart. Both of its axes run from 0 to 1.
struct Panel {
    title: String,
    axis: &'static str,
    /// Evenly spaced along the axis.
    ticks: Vec<String>,
    lines: [Vec<(f64, f64)>; 3],
}

pub(crate) fn against_load() -> String {
    let panel = |(workers, mean_millis): (usize, f64)| {
        let point = |limit, load: f64| {
            let phase = Phase::new(40.0, workers, mean_millis, load);
            let figures = measure(&Scenario::new("plot", &[phase], 10.0, 0.0), limit);
            (load / 5.0, figures.goodput * load.min(1.0))
        };
        Panel {
            title: format!("Goodput, {workers} workers × {mean_millis} ms"),
            axis: "offered load, as a multiple of capacity",
            ticks: (0..=5).map(|load| format!("{load}×")).collect(),
            lines: limits(24).map(|limit| LOADS.map(|load| point(limit, load)).into()),
        }
    };
    let panels = [(16, 10.0), (200, 100.0)].map(panel);
    draw(
        "Simulated goodput against offered load",
        "fixed at 24",
        panels,
    )
}

pub(crate) fn against_replicas() -> String {
    let surges = REPLICAS.map(|replicas| scenarios::shared_pool("plot", replicas, 3.0));
    let runs = limits(96).map(|limit| surges.each_ref().map(|surge| measure(surge, limit)));
    let panel = |title: &str, share: fn(&Figures) -> f64| {
        let places = || (0..).map(|place| f64::from(place) / (REPLICAS.len() - 1) as f64);
        Panel {
            title: title.into(),
            axis: "replicas on one pool of 64 workers × 40 ms, at 3×",
            ticks: REPLICAS.map(|replicas| replicas.to_string()).into(),
            lines: runs.map(|runs| places().zip(runs.iter().map(share)).collect()),
        }
    };
    let panels = [
        panel("Goodput", |figures| figures.goodput),
        panel("Top class answered", |figures| figures.top),
    ];
    let title = "Simulated goodput against the number of replicas";
    draw(title, "fixed at 96 each", panels)
}

fn limits(fixed: usize) -> [Limit; 3] {
    [
        Limit::Fixed(usize::MAX),
        Limit::Fixed(fixed),
        Limit::Adaptive,
    ]
}

fn measure(scenario: &Scenario, limit: Limit) -> Figures {
    run(scenario, AdmissionConfig::default().limit(limit), 1, false)
}

fn draw(title: &str, fixed: &str, [left, right]: [Panel; 2]) -> String {
    let names = ["no limit", fixed, "adaptive"].into_iter().zip(COLOURS);
    let legend = (0..).zip(names).map(|(index, (name, colour))| {
        let x = 190 + 150 * index;
        format!(r#"<path d="M{x} 312h22" stroke="{colour}" stroke-width="3"/>"#)
            + &text(f64::from(x + 28), 316.0, "start", name)
    });
    [
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 770 330" font-family="sans-serif" font-size="13" role="img">"#.into(),
        format!("<title>{title}</title>"),
        r##"<rect width="770" height="330" fill="#fff"/>"##.into(),
        left.draw(0.0),
        right.draw(PANEL_WIDTH),
        legend.collect(),
        "</svg>\n".into(),
    ]
    .join("\n")
}

impl Panel {
    fn draw(&self, left: f64) -> String {
        let x = |place: f64| (left + 55.0 + 310.0 * place).round();
        let y = |share: f64| 250.0 - 200.0 * share;
        let mut parts = vec![
            text(x(0.5), 28.0, "middle", &self.title),
            text(x(0.5), 288.0, "middle", self.axis),
        ];
        for share in [0.0, 0.25, 0.5, 0.75, 1.0] {
            let (from, to, y) = (x(0.0), x(1.0), y(share));
            parts.push(format!(r##"<path d="M{from} {y}H{to}" stroke="#ddd"/>"##));
            parts.push(text(
                from - 6.0,
                y + 4.0,
                "end",
                &format!("{}%", 100.0 * share),
            ));
        }
        for (index, tick) in self.ticks.iter().enumerate() {
            let place = index as f64 / (self.ticks.len() - 1) as f64;
            parts.push(text(x(place), 268.0, "middle", tick));
        }
        for (line, colour) in self.lines.iter().zip(COLOURS) {
            let point = |&(place, share): &(f64, f64)| format!("{},{:.1}", x(place), y(share));
            let points = line.iter().map(point).collect::<Vec<_>>().join(" ");
            parts.push(format!(
                r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2.5"/>"#
            ));
        }
        parts.join("\n")
    }
}

fn text(x: f64, y: f64, anchor: &str, text: &str) -> String {
    format!(r#"<text x="{x}" y="{y}" text-anchor="{anchor}">{text}</text>"#)
}
