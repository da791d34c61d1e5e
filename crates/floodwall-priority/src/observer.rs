//! Reckons whom admission would refuse, while it refuses nobody. Times are in seconds.
//!
//! An observer cannot cut the limit to see what that does. It sees that a queue has formed, and how
//! many answers a second the service gives meanwhile. Enforcing would hand those to the first ranks.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use floodwall_core::{Rank, Timestamp};

use crate::record::{RANKS, index};
use crate::routes::Ending;
use crate::{Confidence, Overload};

const KEPT_OVERLOADS: usize = 16;
/// Rates are means over up to this long.
const MEMORY: f64 = 2.0;
/// An overload has ended once there has been no sign of it for this long.
const LINGERS: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(crate) struct Observer {
    arrivals: [u32; RANKS],
    answers: u32,
    timeouts: u32,
    reviewed: Timestamp,
    /// Arrivals a second, and the time that those are a mean over.
    demand: [f64; RANKS],
    demand_time: f64,
    /// Answers a second, from before callers began to time out.
    capacity: f64,
    capacity_time: f64,
    /// The share of each rank that would be refused, and how much of a refusal is owed.
    refusing: [f64; RANKS],
    owed: [f64; RANKS],
    overloads: VecDeque<Overload>,
    last_sign: Timestamp,
    refusals: u64,
}

/// What the scheduler knows of the service.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Signs {
    /// The limit is fixed, and allows this many answers a second.
    Fixed(f64),
    /// Whether a queue has formed, and whether it is longer than admission would put up with.
    Queue { has_formed: bool, is_long: bool },
}

impl Observer {
    pub(crate) fn new(now: Timestamp) -> Self {
        Self {
            arrivals: [0; RANKS],
            answers: 0,
            timeouts: 0,
            reviewed: now,
            demand: [0.0; RANKS],
            demand_time: 0.0,
            capacity: 0.0,
            capacity_time: 0.0,
            refusing: [0.0; RANKS],
            owed: [0.0; RANKS],
            overloads: VecDeque::with_capacity(KEPT_OVERLOADS),
            last_sign: now,
            refusals: 0,
        }
    }

    /// Whether an arrival behind the bottleneck would be refused. It would if the queue `is_full`.
    pub(crate) fn would_refuse(&mut self, rank: Rank, is_full: bool) -> bool {
        let at = index(rank);
        self.arrivals[at] = self.arrivals[at].saturating_add(1);
        self.owed[at] += self.refusing[at];
        let would_refuse = is_full || self.owed[at] >= 1.0;
        if would_refuse {
            self.owed[at] = (self.owed[at] - 1.0).max(0.0);
            self.refusals += 1;
        }
        would_refuse
    }

    pub(crate) fn ended(&mut self, ending: Ending) {
        let count = match ending {
            Ending::Answered => &mut self.answers,
            Ending::TimedOut => &mut self.timeouts,
        };
        *count = count.saturating_add(1);
    }

    /// Whether it takes more to be arriving than can be served.
    pub(crate) fn is_shedding(&self) -> bool {
        self.refusing.iter().any(|share| *share > 0.0)
    }

    /// Answers a second, while there is a queue to show that.
    pub(crate) fn capacity(&self) -> Option<f64> {
        self.is_shedding().then_some(self.capacity)
    }

    pub(crate) fn overloads(&self) -> Vec<Overload> {
        self.overloads.iter().copied().collect()
    }

    /// Takes in the time since the last review. Returns the overload if it is new or surer than before.
    pub(crate) fn review(
        &mut self,
        signs: Signs,
        now: Timestamp,
        utc: Timestamp,
    ) -> Option<Overload> {
        let elapsed = now
            .since(mem::replace(&mut self.reviewed, now))
            .as_secs_f64();
        let (answers, timeouts) = (mem::take(&mut self.answers), mem::take(&mut self.timeouts));
        let is_timing_out = timeouts >= 3 && timeouts > answers / 10;
        for (demand, arrivals) in self
            .demand
            .iter_mut()
            .zip(mem::replace(&mut self.arrivals, [0; RANKS]))
        {
            *demand = mean(*demand, self.demand_time, arrivals, elapsed);
        }
        self.demand_time = (self.demand_time + elapsed).min(MEMORY);
        let confidence = match signs {
            Signs::Fixed(capacity) => {
                self.capacity = capacity;
                self.share_out();
                (self.refusals > 0).then_some(Confidence::High)
            }
            Signs::Queue {
                has_formed,
                is_long,
            } => {
                if !has_formed {
                    (self.demand_time, self.capacity_time) = (0.0, 0.0);
                } else if timeouts <= answers / 10 || self.capacity_time == 0.0 {
                    self.capacity = mean(self.capacity, self.capacity_time, answers, elapsed);
                    self.capacity_time = (self.capacity_time + elapsed).min(MEMORY);
                }
                self.refusing = [0.0; RANKS];
                is_long.then(|| {
                    self.share_out();
                    match self.is_shedding() {
                        true if is_timing_out => Confidence::High,
                        true => Confidence::Medium,
                        false => Confidence::Low,
                    }
                })
            }
        };
        self.record(confidence, now, utc)
    }

    /// Gives the capacity to the first ranks, if demand is over it by more than chance.
    fn share_out(&mut self) {
        let demand: f64 = self.demand.iter().sum();
        let chance = 2.0 * (demand / self.demand_time.max(1e-3)).sqrt();
        let mut left = match demand > self.capacity + chance {
            true => self.capacity,
            false => f64::INFINITY,
        };
        for (refusing, demand) in self.refusing.iter_mut().zip(self.demand) {
            *refusing = if demand > left {
                1.0 - left / demand
            } else {
                0.0
            };
            left = (left - demand).max(0.0);
        }
    }

    fn record(
        &mut self,
        confidence: Option<Confidence>,
        now: Timestamp,
        utc: Timestamp,
    ) -> Option<Overload> {
        let is_open = !self.overloads.is_empty() && now < self.last_sign + LINGERS;
        let refusals = mem::take(&mut self.refusals);
        let Some(confidence) = confidence else {
            self.overloads.back_mut()?.would_have_refused += refusals;
            return None;
        };
        if !is_open {
            if self.overloads.len() == KEPT_OVERLOADS {
                self.overloads.pop_front();
            }
            self.overloads.push_back(Overload {
                began: utc.into(),
                last_seen: utc.into(),
                confidence,
                would_have_refused: 0,
            });
        }
        self.last_sign = now;
        let overload = self.overloads.back_mut()?;
        let is_news = !is_open || confidence > overload.confidence;
        overload.confidence = overload.confidence.max(confidence);
        overload.last_seen = utc.into();
        overload.would_have_refused += refusals;
        is_news.then_some(*overload)
    }
}

/// A `rate` over some `time`, and then `count` more in `elapsed`.
fn mean(rate: f64, time: f64, count: u32, elapsed: f64) -> f64 {
    (rate * time + f64::from(count)) / (time + elapsed).max(1e-9)
}
