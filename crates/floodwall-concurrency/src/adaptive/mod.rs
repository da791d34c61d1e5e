//! Finds how much work a service can have in flight.
//!
//! Past a service's capacity, more requests in flight only wait longer, so latency rises in step
//! with them. The limit is steered to where latency is 1.5 times its *baseline*, the latency with no
//! queue: the service is then always busy and the wait is short.
//!
//! Controllers that trust their baseline drift upward when it takes in queueing, and collapse when
//! the service gets slower. This one checks it with a *probe*, which halves the limit for one
//! window. If latency halves too, that was queue, and it halves again. If not, that latency is the
//! baseline. It probes when it has no baseline, when latency is far above it, and now and then for
//! as long as the limit binds. While the limit does not bind, it is left alone.

mod steer;
mod window;

use std::time::Duration;

use floodwall_core::{Outcome, Timestamp};

use self::window::{Reading, Window};

const INITIAL_LIMIT: f64 = 64.0;
/// The latency to steer to, as a multiple of the baseline.
const HEADROOM: f64 = 1.5;
/// Binding windows between probes: few after a surprise, more each time the baseline is confirmed.
const PROBE_SOON: u32 = 6;
const PROBE_RARELY: u32 = 24;
const SHORTEST_WINDOW: f64 = 0.05;

/// A limit on work in flight that finds its own value. It is a plain state machine: it is told what
/// requests do and when, and holds no slots itself.
///
/// ```
/// use std::time::Duration;
/// use floodwall_concurrency::__private::AdaptiveLimit;
/// use floodwall_core::{Outcome, Timestamp};
///
/// // Sixteen workers take 10 ms each, and there is always more to do.
/// let mut now = Timestamp::EPOCH;
/// let mut limit = AdaptiveLimit::new(1, 1000, now);
/// for _ in 0..3000 {
///     let in_flight = limit.limit();
///     let latency = Duration::from_millis(10) * in_flight.max(16) as u32 / 16;
///     now += latency / in_flight as u32;
///     limit.arrived(false);
///     limit.ended(Outcome::Success, latency, in_flight, now);
/// }
/// assert_eq!(limit.baseline().map(|baseline| baseline.as_millis()), Some(10));
/// assert!(limit.limit() <= 26);
/// ```
#[derive(Clone, Debug)]
pub struct AdaptiveLimit {
    limit: f64,
    /// How far the limit in force is still above `limit`. After a cut, every second slot that is
    /// freed is still passed on, so that the first ranks of a slow service are not shut out meanwhile.
    excess: f64,
    min: f64,
    max: f64,
    /// The limit does not grow past this.
    ceiling: f64,
    baseline: Option<f64>,
    latency: Option<f64>,
    /// The variance of latency over its squared mean, across windows.
    spread: f64,
    window: Window,
    /// How many more ends to skip, because they started under a much different limit.
    settling: usize,
    phase: Phase,
    until_probe: u32,
    probe_interval: u32,
    /// How many probes in a row have found the expected latency, but also looked like queue.
    doubts: u32,
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    Steady,
    /// The last window found no queue, and raised the limit.
    Growing,
    /// The limit has been easing down since this reading.
    Easing(Reading),
    /// Most requests timed out, so the limit was cut from `limit`. The last `prompt` were normal.
    Drowned {
        limit: f64,
        prompt: u32,
    },
    /// The limit was halved from `limit`, at which it gave `before`. It is `deep` if that was a probe too.
    Probing {
        before: Reading,
        limit: f64,
        deep: bool,
    },
}

impl AdaptiveLimit {
    /// A limit that stays from `min` to `max`, and starts as near to 64 as that allows.
    pub fn new(min: usize, max: usize, now: Timestamp) -> Self {
        let mut limit = Self {
            limit: INITIAL_LIMIT,
            excess: 0.0,
            min: 1.0,
            max: f64::MAX,
            ceiling: f64::MAX,
            baseline: None,
            latency: None,
            spread: 0.5,
            window: Window::new(now),
            settling: 0,
            phase: Phase::Steady,
            until_probe: PROBE_SOON,
            probe_interval: PROBE_SOON,
            doubts: 0,
        };
        limit.set_bounds(min, max);
        limit
    }

    /// How many requests may be in flight.
    #[inline]
    pub fn limit(&self) -> usize {
        (self.limit + self.excess + 0.5) as usize
    }

    /// The service's latency when nothing queues inside it, once that is known.
    pub fn baseline(&self) -> Option<Duration> {
        self.baseline.map(seconds)
    }

    /// How long a request may be in flight before it should stop counting against the limit. Hung
    /// requests and long polls would otherwise fill it for good.
    pub fn overdue_after(&self) -> Duration {
        seconds(self.overdue_seconds())
    }

    /// Changes the bounds, and keeps what has been learnt. The limit is never below 1.
    pub fn set_bounds(&mut self, min: usize, max: usize) {
        self.min = min.max(1) as f64;
        self.max = (max as f64).max(self.min);
        self.limit = self.limit.clamp(self.min, self.max);
        self.excess = self.excess.min(self.max - self.limit);
    }

    /// Tells of a lower limit that something else imposes, past which growing would mean nothing.
    pub fn set_ceiling(&mut self, ceiling: Option<usize>) {
        self.ceiling = ceiling.map_or(f64::MAX, |ceiling| ceiling as f64);
    }

    /// A request has arrived, and did or did not find a free slot.
    #[inline]
    pub fn arrived(&mut self, found_slot: bool) {
        self.window.arrived(found_slot);
    }

    /// A request was refused for lack of a slot.
    #[inline]
    pub fn refused(&mut self) {
        self.window.refused();
    }

    /// A request has ended after `latency`. It was one of `in_flight` when it started.
    pub fn ended(&mut self, outcome: Outcome, latency: Duration, in_flight: usize, now: Timestamp) {
        if outcome == Outcome::Ignored {
            return;
        }
        self.watch_for_recovery(outcome, latency, now);
        if self.excess > 0.0 || self.settling > 0 {
            self.settling = self
                .settling
                .saturating_sub(usize::from(self.excess == 0.0));
            self.excess = (self.excess - 0.5).max(0.0);
            self.window = Window::new(now);
            return;
        }
        // Capped, a few long polls barely move the mean. If more than one request in thirty is
        // overdue, they raise the mean and so the cap, until they count in full.
        let time = latency.as_secs_f64().min(self.overdue_seconds());
        if outcome == Outcome::Success {
            self.window.succeeded(time, in_flight);
        } else {
            self.window.failed(time, in_flight, self.normal());
        }
        self.tick(now);
    }

    /// Lets time pass. Call this as requests arrive, so that a window ends even if none of them do.
    pub fn tick(&mut self, now: Timestamp) {
        let span = now.since(self.window.opened).as_secs_f64();
        if span < SHORTEST_WINDOW {
            return;
        }
        let reading = self.window.reading(self.spread);
        let timed_out = span > (20.0 * self.latency.unwrap_or(0.0)).max(5.0);
        // When most requests time out, their latency says nothing, but there are too many.
        let (old, drowning) = (self.limit, self.is_losing(1.0));
        if drowning {
            if !matches!(self.phase, Phase::Drowned { .. }) {
                self.phase = Phase::Drowned {
                    limit: old,
                    prompt: 0,
                };
            }
            self.limit = old.min(self.window.lost_among()) / 2.0;
        } else if let Some(reading) = reading.filter(|reading| self.is_enough(reading, span)) {
            let weight = (self.window.successes / 1000.0).min(0.3);
            self.spread += weight * (self.window.spread() - self.spread);
            self.latency = Some(reading.latency);
            self.step(reading);
        } else if let (Phase::Probing { limit, .. }, true) = (self.phase, timed_out) {
            self.phase = Phase::Steady;
            self.limit = limit;
        } else {
            return;
        }
        let most = old.max(self.most_under_ceiling(span));
        self.limit = self.limit.min(most).clamp(self.min, self.max);
        self.window = Window::new(now);
        if self.limit == old && !drowning {
            return;
        }
        // Slots far beyond those in use need not be taken away gently.
        let in_use = reading.map_or(old, |reading| 2.0 * reading.in_flight);
        self.settle(
            old.min(self.ceiling).min(in_use.max(self.limit / 2.0)),
            drowning,
        );
    }

    /// A ceiling is a share of this limit, so the limit must be able to follow demand past it, or
    /// slight pressure would freeze both. A share under a half does freeze them.
    fn most_under_ceiling(&self, span: f64) -> f64 {
        let (Phase::Growing, Some(latency)) = (self.phase, self.latency) else {
            return self.ceiling;
        };
        let demand = self.window.arrival_rate(span) * latency;
        self.ceiling.max(demand.min(2.0 * self.ceiling))
    }

    /// After a big change from `old`, leaves out of the next window what started before it.
    fn settle(&mut self, old: f64, at_once: bool) {
        let new = self.limit.min(self.ceiling);
        let is_big = !(0.8..1.25).contains(&(new / old));
        self.settling = if is_big { old.min(new) as usize } else { 0 };
        self.excess = if is_big && !at_once {
            (old - new).max(0.0)
        } else {
            0.0
        };
    }

    /// A limit that an outage has cut to almost nothing gathers samples too slowly to grow back by
    /// itself. So a few prompt answers in a row restore enough of it to double quickly.
    fn watch_for_recovery(&mut self, outcome: Outcome, latency: Duration, now: Timestamp) {
        let (Phase::Drowned { limit, prompt }, Some(baseline)) = (&mut self.phase, self.baseline)
        else {
            return;
        };
        let is_prompt = outcome == Outcome::Success && latency.as_secs_f64() < 3.0 * baseline;
        *prompt = if is_prompt { *prompt + 1 } else { 0 };
        if *prompt == 5 {
            self.limit = self.limit.max((*limit / 2.0).min(8.0)).min(self.max);
            self.phase = Phase::Growing;
            self.window = Window::new(now);
        }
    }

    fn overdue_seconds(&self) -> f64 {
        self.latency
            .map_or(2.0, |latency| (30.0 * latency).max(0.5))
    }

    /// A request that fails or is given up after longer than this is lost.
    fn normal(&self) -> f64 {
        self.baseline
            .map_or(SHORTEST_WINDOW, |baseline| 2.0 * baseline)
    }

    /// Whether more than `lost_per_success` requests time out in what may be a queue.
    ///
    /// The limit need not bind for that: callers who give up keep the number in flight down, while
    /// the work that they left behind piles up.
    fn is_losing(&self, lost_per_success: f64) -> bool {
        let window = &self.window;
        window.lost > lost_per_success * window.successes
            && window.lost >= (window.lost_among() / 4.0).clamp(2.0, 50.0)
            && window.all_are_slow(self.normal())
            && (window.binds() || window.lost_among() >= 8.0)
            && self.limit > self.min
    }

    /// Whether a window that has been open for `span` seconds can end. The longer it has taken, the
    /// less certain it has to be, and a reading far from the target need not be exact.
    fn is_enough(&self, reading: &Reading, span: f64) -> bool {
        let samples = self.window.successes;
        let turnovers = span / reading.latency.max(self.baseline.unwrap_or(0.0));
        let is_far_from =
            |latency: f64| (reading.latency / latency).ln().abs() > (3.0 * reading.error).max(0.3);
        let is_clear = match self.phase {
            // A deep probe can leave most of the service idle, so it ends as soon as latency has
            // clearly not followed. The probe before it has already measured the baseline.
            Phase::Probing { before, deep, .. } => {
                let if_queue = before.latency * reading.in_flight / before.in_flight;
                deep && reading.latency > if_queue && is_far_from(if_queue)
            }
            // Growing on a rough reading is cheap. Cutting is not, and a few slow requests can fake
            // the case for it.
            _ => self.baseline.is_some_and(|baseline| {
                self.window.binds()
                    && is_far_from(HEADROOM * baseline)
                    && (reading.latency < HEADROOM * baseline || !reading.is_rough())
            }),
        };
        let is_exact = samples >= 1000.0 || (samples >= 100.0 && reading.error < 0.06);
        let is_fair = samples >= 20.0 && reading.error < 0.12;
        (turnovers >= 1.0 && is_clear && samples >= 16.0)
            || (turnovers >= 1.5 && is_exact)
            || (turnovers >= 3.0 && ((span > 1.0 && is_fair) || (span > 4.0 && samples >= 10.0)))
    }
}

fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
}
