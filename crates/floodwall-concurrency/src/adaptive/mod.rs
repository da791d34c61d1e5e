//! Finds how much work a service can have in flight, alone or as one of many replicas.
//!
//! Past a service's capacity, more requests in flight only wait longer. The limit is steered to where
//! latency is about 1.5 times its *baseline*, the latency with no queue: the service is then always
//! busy and the wait is short. It converges for three reasons.
//!
//! 1. Each window moves the limit part of the way to the target ([`steer`]). Replicas on one
//!    bottleneck see the same latency, so together they move as one limit would.
//! 2. A replica that admits less of its demand has a slightly higher [`target`]. It grows while the others
//!    shrink, so there is one resting point, at which all admit about the same share.
//! 3. The baseline cannot take in the queue ([`baseline`]). It rises far only when every replica has
//!    cut its limit at once: in a [`probe`], timed by the wall clock, or in a [`backoff`], which the
//!    shared latency sets off.

mod backing_off;
mod backoff;
mod baseline;
mod demand;
mod probe;
mod probing;
mod rebase;
mod recent;
mod samples;
mod steer;
mod target;
mod window;

use std::time::Duration;

use floodwall_core::{Outcome, Timestamp};

use self::backoff::Backoff;
use self::baseline::Baseline;
use self::demand::Demand;
use self::probe::{Probe, WallClock};
pub use self::rebase::Workload;
use self::recent::{Recent, SlowSpell};
use self::samples::seconds;
use self::window::Window;

const INITIAL_LIMIT: f64 = 64.0;
/// The least that a limit with no `min` can be.
const SMALLEST_LIMIT: f64 = 0.01;
/// A probe or a backoff cuts to this share of what was in flight.
const CUT: f64 = 1.0 / 3.0;
const SHORTEST_WINDOW: Duration = Duration::from_millis(50);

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
    /// The limit between probes.
    limit: f64,
    /// The limit now.
    in_force: f64,
    min: f64,
    max: f64,
    /// A lower limit that something else imposes.
    ceiling: f64,
    target_latency: Option<f64>,
    /// How much of what is admitted the most important callers need.
    first_rank_share: f64,
    journey_share: f64,
    baseline: Option<Baseline>,
    recent: Recent,
    slow: SlowSpell,
    /// The product of the steps that the limit has taken in one direction, since it last turned.
    run: f64,
    demand: Demand,
    window: Window,
    /// Requests that started before this say nothing about the present limit.
    stale_before: Timestamp,
    backoff: Option<Backoff>,
    probe: Option<Probe>,
    /// Whether the baseline has just changed by much, and so should be checked soon.
    is_unsure: bool,
    /// When latency was last under the target with nothing held back.
    calm_at: Option<Timestamp>,
    wall_clock: WallClock,
    /// Until then, [`tick`](Self::tick) has nothing to do.
    next_tick: Timestamp,
}

impl AdaptiveLimit {
    /// A limit that stays from `min` to `max`, and starts as near to 64 as that allows.
    pub fn new(min: usize, max: usize, now: Timestamp) -> Self {
        let mut limit = Self {
            limit: INITIAL_LIMIT,
            in_force: INITIAL_LIMIT,
            min: 1.0,
            max: f64::MAX,
            ceiling: f64::MAX,
            target_latency: None,
            first_rank_share: 0.0,
            journey_share: 0.0,
            baseline: None,
            recent: Recent::new(),
            slow: SlowSpell::default(),
            run: 1.0,
            demand: Demand::new(now),
            window: Window::new(now),
            stale_before: now,
            backoff: None,
            probe: None,
            is_unsure: false,
            calm_at: None,
            wall_clock: WallClock { now, utc: now },
            next_tick: now,
        };
        limit.set_bounds(min, max);
        limit
    }

    /// How many requests may be in flight, to the nearest whole number above zero.
    #[inline]
    pub fn limit(&self) -> usize {
        ((self.in_force + 0.5) as usize).max(1)
    }

    /// How many requests may be in flight on average. Many replicas on a narrow pool each need only
    /// a fraction of a slot.
    #[inline]
    pub fn mean_limit(&self) -> f64 {
        self.in_force
    }

    /// The same as [`limit`](Self::limit), but for a probe's passing cut.
    pub fn limit_between_probes(&self) -> usize {
        ((self.limit + 0.5) as usize).max(1)
    }

    /// The service's latency when nothing queues inside it, once that is known.
    pub fn baseline(&self) -> Option<Duration> {
        self.baseline_seconds().map(seconds)
    }

    /// How long a request may be in flight before it should stop counting against the limit. Hung
    /// requests and long polls would otherwise fill it for good.
    pub fn overdue_after(&self) -> Duration {
        seconds(self.overdue_seconds())
    }

    /// Changes the bounds, and keeps what has been learnt. With a `min` of 0, the
    /// [mean limit](Self::mean_limit) can be less than one slot.
    pub fn set_bounds(&mut self, min: usize, max: usize) {
        self.min = (min as f64).max(SMALLEST_LIMIT);
        self.max = (max.max(1) as f64).max(self.min);
        self.limit = self.limit.clamp(self.min, self.max);
        self.in_force = self.in_force.clamp(self.min, self.max);
    }

    /// Tells of a lower limit that something else imposes, past which growing would mean nothing.
    pub fn set_ceiling(&mut self, ceiling: Option<usize>) {
        self.ceiling = ceiling.map_or(f64::MAX, |ceiling| ceiling as f64);
    }

    /// Steers to this mean latency instead of a multiple of the baseline.
    pub fn set_target_latency(&mut self, latency: Option<Duration>) {
        self.target_latency = latency.map(|latency| latency.as_secs_f64());
    }

    /// Whether there is a target latency, and the service is too slow for it even with no queue.
    pub fn is_target_out_of_reach(&self) -> bool {
        self.target_latency.is_some() && self.operators_target().is_none()
    }

    /// Whether the limit is falling because of a queue that is known to be there.
    pub fn is_draining_queue(&self) -> bool {
        (self.backoff.is_some() || self.run < 0.9) && self.probes_show_queue()
    }

    /// Whether an outage seems to be over, so that the next request should not be kept from showing it.
    #[inline]
    pub fn is_recovering(&self) -> bool {
        self.backoff.as_ref().is_some_and(Backoff::is_recovering)
    }

    /// Tells it that the wall clock reads `utc` at `now`. Until then it takes the two to be the same.
    pub fn set_wall_clock(&mut self, now: Timestamp, utc: Timestamp) {
        self.wall_clock = WallClock { now, utc };
    }

    /// A request has arrived, and did or did not find a free slot.
    #[inline]
    pub fn arrived(&mut self, found_slot: bool) {
        self.demand.arrived(found_slot);
    }

    /// A request was refused for lack of a slot.
    #[inline]
    pub fn refused(&mut self) {
        self.demand.refused();
    }

    /// The service has had nothing to do for a while, and not because the limit is narrow.
    #[inline]
    pub fn idled(&mut self, now: Timestamp) {
        self.demand.idled(now);
    }

    /// Tells it how much of what is served the most important callers need, from 0 upward.
    pub fn set_first_rank_share(&mut self, share: f64) {
        self.first_rank_share = share;
    }

    /// Tells it what share of the waiting requests may be part-way through a journey.
    #[doc(hidden)]
    pub fn set_journey_share(&mut self, share: f64) {
        self.journey_share = share;
    }

    /// A request has ended after `latency`. It was one of `in_flight` when it started.
    pub fn ended(&mut self, outcome: Outcome, latency: Duration, in_flight: usize, now: Timestamp) {
        self.ended_as(
            outcome,
            (now - latency, latency.as_secs_f64()),
            in_flight,
            now,
        );
    }

    /// The same, given when it started and how many seconds it is to count as having taken.
    #[doc(hidden)]
    #[inline]
    pub fn ended_as(
        &mut self,
        outcome: Outcome,
        (started, time): (Timestamp, f64),
        in_flight: usize,
        now: Timestamp,
    ) {
        if outcome == Outcome::Ignored {
            return;
        }
        // Capped, a few long polls barely move the mean. If more than one request in thirty is
        // overdue, they raise the mean and so the cap, until they count in full.
        let time = time.min(self.overdue_seconds());
        let succeeded = outcome == Outcome::Success;
        self.demand.ended();
        if succeeded && let Some(probe) = &mut self.probe {
            probe.sample(started, time);
        }
        if self.backoff.is_some() {
            self.watch_for_recovery(succeeded.then_some(time), now);
        }
        if now >= self.window.opens && succeeded {
            self.window.succeeded(time, in_flight);
        } else if now >= self.window.opens
            && started >= self.stale_before
            && time > self.slow_failure()
        {
            self.window.timed_out(time, in_flight);
        }
        self.tick(now);
    }

    /// Lets time pass. Call this as requests arrive, so that windows end and probes start on time.
    #[inline]
    pub fn tick(&mut self, now: Timestamp) {
        if now >= self.next_tick {
            self.advance(now);
        }
    }

    fn advance(&mut self, now: Timestamp) {
        self.advance_probe(now);
        if now < self.window.opens {
            self.demand.skip(now);
        } else if now >= self.window.opens + SHORTEST_WINDOW {
            self.review_window(now);
        }
        let cut = self.probe.as_ref().and_then(|probe| probe.limit_at(now));
        self.in_force = cut.map_or(self.limit, |cut| cut.max(self.min).min(self.limit));
        let probe_edge = self.probe.as_ref().map(|probe| probe.next_edge(now));
        let review = match now < self.window.opens {
            true => self.window.opens,
            false => (self.window.opens + SHORTEST_WINDOW).max(now + SHORTEST_WINDOW / 10),
        };
        self.next_tick = probe_edge.map_or(review, |edge| edge.min(review));
    }

    fn probes_show_queue(&self) -> bool {
        self.baseline.as_ref().is_some_and(Baseline::shows_queue)
    }

    #[inline]
    fn baseline_seconds(&self) -> Option<f64> {
        self.baseline.as_ref().map(Baseline::latency)
    }

    #[inline]
    fn overdue_seconds(&self) -> f64 {
        self.recent
            .latency
            .map_or(2.0, |latency| (30.0 * latency).max(0.5))
    }

    /// A request that fails or is given up after longer than this has timed out.
    fn slow_failure(&self) -> f64 {
        let shortest = SHORTEST_WINDOW.as_secs_f64();
        self.baseline_seconds()
            .map_or(shortest, |baseline| 1.2 * baseline)
    }
}
