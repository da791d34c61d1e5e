//! The journeys, each of which ends at its first refusal.

use std::time::Duration;

#[derive(Clone, Copy)]
pub(crate) struct Scenario {
    pub(crate) name: &'static str,
    pub(crate) shape: Shape,
    /// How many times a journey uses the pool.
    pub(crate) steps: u32,
    /// How many servers share the pool.
    pub(crate) replicas: usize,
    /// Whether the front ends have an adaptive limit too. If not they only rank their requests.
    pub(crate) fronts_shed: bool,
    pub(crate) workers: usize,
    pub(crate) work: Duration,
    /// The work that is asked for, over what the pool can do.
    pub(crate) load: f64,
    pub(crate) target_percent: Option<f64>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    /// One of three front ends makes the calls, one after another.
    InARow,
    /// One of three front ends makes the calls, all at once.
    AtOnce,
    /// A user makes the requests, 300 ms apart.
    Purchase,
}

impl Scenario {
    /// The most journeys that the pool can finish in a second.
    pub(crate) fn capacity(&self) -> f64 {
        self.workers as f64 / (self.work * self.steps).as_secs_f64()
    }
}

#[rustfmt::skip]
pub(crate) fn all() -> impl Iterator<Item = Scenario> {
    let chain = Scenario {
        name: "4 calls in a row",
        shape: Shape::InARow,
        steps: 4,
        replicas: 1,
        fronts_shed: false,
        workers: 16,
        work: Duration::from_millis(20),
        load: 3.0,
        target_percent: Some(85.0),
    };
    let purchase = Scenario { name: "a purchase", shape: Shape::Purchase, steps: 5, target_percent: Some(90.0), ..chain };
    let work = Duration::from_millis(50);
    [
        Scenario { name: "1 call", steps: 1, target_percent: Some(95.0), ..chain },
        Scenario { name: "2 calls in a row", steps: 2, ..chain },
        Scenario { name: "2 calls in a row, 4 replicas", steps: 2, replicas: 4, ..chain },
        chain,
        Scenario { name: "4 calls in a row, 4 replicas", replicas: 4, ..chain },
        Scenario { name: "4 calls in a row, adaptive front ends", fronts_shed: true, ..chain },
        Scenario { name: "4 calls in a row, 10×", load: 10.0, ..chain },
        Scenario { name: "4 calls at once", shape: Shape::AtOnce, target_percent: None, ..chain },
        Scenario { name: "4 calls at once, 4 replicas", shape: Shape::AtOnce, replicas: 4, target_percent: None, ..chain },
        purchase,
        Scenario { name: "a purchase, 4 replicas", replicas: 4, ..purchase },
        Scenario { name: "a purchase, 10×", load: 10.0, ..purchase },
        Scenario { name: "a purchase, 16 replicas on 64 × 50 ms", replicas: 16, workers: 64, work, target_percent: None, ..purchase },
    ]
    .into_iter()
}
