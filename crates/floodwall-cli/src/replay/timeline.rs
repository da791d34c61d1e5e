//! Counts over time, in a bounded number of steps however long the traffic lasts.

use std::ops::AddAssign;

use serde::Serialize;

const MAX_STEPS: u64 = 240;
/// Lengths of a step in seconds, each a multiple of the one before. Past these they double.
const LENGTHS: [u64; 12] = [
    5, 10, 30, 60, 300, 600, 1800, 3600, 10_800, 21_600, 43_200, 86_400,
];

/// What became of some requests. Each is in exactly one count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Counts {
    /// Let through at once.
    pub(crate) admitted: u64,
    /// Let through after a wait.
    pub(crate) delayed: u64,
    pub(crate) refused: u64,
    /// Within a limit's quota, but refused by another limit.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) refused_elsewhere: u64,
}

impl Counts {
    pub(crate) fn total(&self) -> u64 {
        self.admitted + self.delayed + self.refused + self.refused_elsewhere
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.admitted += other.admitted;
        self.delayed += other.delayed;
        self.refused += other.refused;
        self.refused_elsewhere += other.refused_elsewhere;
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct Timeline {
    pub(crate) step_seconds: u64,
    /// In order of time. Steps without requests are left out.
    pub(crate) steps: Vec<Step>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Step {
    /// Its start, in seconds since the Unix epoch.
    pub(crate) at: u64,
    #[serde(flatten)]
    pub(crate) counts: Counts,
}

impl Default for Timeline {
    fn default() -> Self {
        Self {
            step_seconds: 1,
            steps: Vec::new(),
        }
    }
}

impl Timeline {
    /// Adds to `second`, which is no earlier than any before it.
    pub(super) fn add(&mut self, second: u64, counts: Counts) {
        while self
            .steps
            .first()
            .is_some_and(|first| second - first.at >= MAX_STEPS * self.step_seconds)
        {
            let longer = LENGTHS
                .into_iter()
                .find(|&length| length > self.step_seconds);
            self.coarsen(longer.unwrap_or(2 * self.step_seconds));
        }
        self.push(second, counts);
    }

    /// Merges the steps into longer ones.
    pub(super) fn coarsen(&mut self, step_seconds: u64) {
        self.step_seconds = step_seconds;
        for step in std::mem::take(&mut self.steps) {
            self.push(step.at, step.counts);
        }
    }

    fn push(&mut self, second: u64, counts: Counts) {
        match self.steps.last_mut() {
            Some(last) if second < last.at + self.step_seconds => last.counts += counts,
            _ => self.steps.push(Step {
                at: second - second % self.step_seconds,
                counts,
            }),
        }
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_traffic_takes_longer_steps_and_loses_nothing() {
        let mut timeline = Timeline::default();
        for hour in 0..50_000 {
            timeline.add(
                7 + hour * 3600,
                Counts {
                    refused: 1,
                    ..Counts::default()
                },
            );
            assert!(timeline.steps.len() as u64 <= MAX_STEPS);
        }
        assert_eq!(
            timeline
                .steps
                .iter()
                .map(|step| step.counts.refused)
                .sum::<u64>(),
            50_000
        );
        assert!(
            timeline
                .steps
                .iter()
                .all(|step| step.at % timeline.step_seconds == 0)
        );
    }
}
