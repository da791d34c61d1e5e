//! Gathers samples until they say something about latency.

use std::time::Duration;

use floodwall_core::{Outcome, Timestamp};

/// One request that has ended, as an [`AdaptiveLimit`](super::AdaptiveLimit) sees it.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    latency: Duration,
    in_flight: usize,
    outcome: Outcome,
    overdue: bool,
}

impl Sample {
    /// A request that took `latency`, and was one of `in_flight` when it started.
    pub fn new(latency: Duration, in_flight: usize, outcome: Outcome) -> Self {
        Self {
            latency,
            in_flight,
            outcome,
            overdue: false,
        }
    }

    /// Says whether it had stopped counting as in flight, for being
    /// [overdue](super::AdaptiveLimit::overdue_after).
    #[must_use]
    pub fn overdue(mut self, overdue: bool) -> Self {
        self.overdue = overdue;
        self
    }

    pub(super) fn outcome(self) -> Outcome {
        self.outcome
    }
}

/// What one window found. Times are in seconds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    /// The time that requests spent in flight, for each one that succeeded.
    pub(super) latency: f64,
    /// How many were in flight when a typical one started.
    pub(super) in_flight: f64,
    /// The standard error of `latency`, as a share of it.
    pub(super) error: f64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Window {
    pub(super) opened: Timestamp,
    timely: Tally,
    overdue: Tally,
    arrived: u64,
    held_back: u64,
    refused: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub(super) successes: f64,
    /// Requests that failed or were given up after longer than is normal.
    pub(super) lost: f64,
    success_time: f64,
    success_time_squared: f64,
    wasted_time: f64,
    in_flight: f64,
}

impl Window {
    pub(super) fn new(opened: Timestamp) -> Self {
        Self {
            opened,
            ..Self::default()
        }
    }

    pub(super) fn arrived(&mut self, found_slot: bool) {
        self.arrived += 1;
        self.held_back += u64::from(!found_slot);
    }

    pub(super) fn refused(&mut self) {
        self.refused += 1;
    }

    /// Adds a request. One that did not succeed is lost if it took more than `normal` seconds.
    pub(super) fn ended(&mut self, sample: Sample, normal: f64) {
        let tally = match sample.overdue {
            true => &mut self.overdue,
            false => &mut self.timely,
        };
        let time = sample.latency.as_secs_f64();
        if sample.outcome == Outcome::Success {
            tally.successes += 1.0;
            tally.success_time += time;
            tally.success_time_squared += time * time;
            tally.in_flight += sample.in_flight as f64;
        } else {
            // Only its time counts, so an instant error changes nothing.
            tally.wasted_time += time;
            tally.lost += f64::from(time > normal);
        }
    }

    /// Whether the limit, rather than demand, set how much was in flight.
    pub(super) fn binds(&self) -> bool {
        4 * self.held_back > self.arrived || 200 * self.refused > self.arrived
    }

    pub(super) fn held_any_back(&self) -> bool {
        self.held_back > 0
    }

    /// The requests that speak for the service. Overdue ones do only when they are the majority:
    /// then the service is slow, and otherwise they are long polls or hung.
    pub(super) fn tally(&self) -> Tally {
        let (timely, overdue) = (self.timely, self.overdue);
        match overdue.ended() > timely.ended() {
            true => overdue,
            false => timely,
        }
    }
}

impl Tally {
    pub(super) fn ended(&self) -> f64 {
        self.successes + self.lost
    }

    /// The variance of latency over its squared mean.
    pub(super) fn spread(&self) -> Option<f64> {
        let squared_mean = self.success_time.powi(2) / self.successes;
        (self.success_time > 0.0).then(|| (self.success_time_squared / squared_mean - 1.0).max(0.0))
    }

    pub(super) fn reading(&self, spread: f64) -> Option<Reading> {
        (self.successes > 0.0).then(|| Reading {
            latency: ((self.success_time + self.wasted_time) / self.successes).max(1e-9),
            in_flight: (self.in_flight / self.successes).max(1.0),
            error: (spread / self.successes).sqrt(),
        })
    }
}
