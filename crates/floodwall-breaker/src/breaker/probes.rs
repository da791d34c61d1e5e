//! The places of a half-open circuit. None is held for ever: each has a time at which it resolves.

use std::time::Duration;

use floodwall_core::Timestamp;

use super::{BreakerConfig, Cause};

/// The most calls that are passed over before a place is given out again.
const MAX_PASSED_OVER: u32 = 7;
/// A probe that ends sooner leaves its place free for most of the time.
const MIN_WASTED: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(super) struct Probes {
    places: Vec<(u64, Stage)>,
    next_id: u64,
    /// Probes that kept a place for a good while, and then told nothing.
    wasted: u32,
    /// How many more calls that find a free place are refused.
    to_pass_over: u32,
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    Sent {
        at: Timestamp,
    },
    /// A good head has come. The body or the trailers can still fail, or never end.
    Answered {
        at: Timestamp,
        slow: bool,
    },
    Passed {
        slow: bool,
    },
}

impl Probes {
    /// Takes a place if one is free, and returns the probe's id.
    pub(super) fn start(&mut self, config: &BreakerConfig, now: Timestamp) -> Option<u64> {
        if self.places.len() >= config.probes as usize {
            return None;
        }
        if self.to_pass_over > 0 {
            self.to_pass_over -= 1;
            return None;
        }
        self.next_id += 1;
        self.places.push((self.next_id, Stage::Sent { at: now }));
        Some(self.next_id)
    }

    pub(super) fn answered(&mut self, id: u64, slow: bool, now: Timestamp) {
        self.set(id, Stage::Answered { at: now, slow });
    }

    pub(super) fn passed(&mut self, id: u64, slow: bool) {
        self.set(id, Stage::Passed { slow });
    }

    /// Frees the place of a probe that told nothing.
    ///
    /// Callers who give up and ask again at once would always be first in line. Once each place has
    /// been wasted twice, it goes to one of the next few calls at random.
    pub(super) fn gave_up(&mut self, id: u64, config: &BreakerConfig, now: Timestamp) {
        let is_wasted = |&(place, stage): &(u64, Stage)| {
            place == id && matches!(stage, Stage::Sent { at } if now.since(at) >= MIN_WASTED)
        };
        if self.places.iter().any(is_wasted) {
            self.wasted = self.wasted.saturating_add(1);
            if self.wasted > 2 * config.probes {
                self.to_pass_over = fastrand::u32(..=MAX_PASSED_OVER);
            }
        }
        self.free(id);
    }

    /// Frees the places of overdue probes, and passes those whose answer has streamed for a while.
    pub(super) fn expire(&mut self, config: &BreakerConfig, now: Timestamp) {
        let proven_after = config.shortest_hang().min(config.probe_timeout);
        self.places.retain_mut(|(_, stage)| match *stage {
            Stage::Sent { at } => now.since(at) < config.probe_timeout,
            Stage::Answered { at, slow } if now.since(at) >= proven_after => {
                *stage = Stage::Passed { slow };
                true
            }
            Stage::Answered { .. } | Stage::Passed { .. } => true,
        });
    }

    /// What the probes found, once enough have passed.
    pub(super) fn verdict(&self, config: &BreakerConfig) -> Option<Cause> {
        let passed = self.passed_count();
        let slow = self.count(|stage| matches!(stage, Stage::Passed { slow: true }));
        let too_slow = config.is_too_slow(f64::from(slow) / f64::from(passed));
        (passed >= config.probes).then_some(match too_slow {
            true => Cause::SlowCalls,
            false => Cause::ProbesSucceeded,
        })
    }

    pub(super) fn passed_count(&self) -> u32 {
        self.count(|stage| matches!(stage, Stage::Passed { .. }))
    }

    pub(super) fn in_flight(&self) -> u32 {
        self.count(|stage| !matches!(stage, Stage::Passed { .. }))
    }

    fn count(&self, counts: impl Fn(Stage) -> bool) -> u32 {
        self.places.iter().filter(|place| counts(place.1)).count() as u32
    }

    fn free(&mut self, id: u64) {
        self.places.retain(|place| place.0 != id);
    }

    // An overdue probe has lost its place, but its answer still counts. Otherwise a service whose
    // healthy calls outlast `probe_timeout` could never close the circuit.
    fn set(&mut self, id: u64, stage: Stage) {
        self.free(id);
        self.places.push((id, stage));
    }
}
