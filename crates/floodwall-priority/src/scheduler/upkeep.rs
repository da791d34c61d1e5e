//! What the scheduler does by the passing of time.

use std::mem;
use std::time::Duration;

use floodwall_concurrency::__private::slots::Waiters;
use floodwall_core::{Mode, Timestamp};

use super::Scheduler;
use super::limiter::Limiter;
use crate::observer::Signs;
use crate::{Limit, Overload, RouteStats};

/// An observer has no limit to say when a request is overdue.
const OVERDUE_LATENCIES: u32 = 30;
const SOONEST_OVERDUE: Duration = Duration::from_millis(500);

/// What has changed since the last upkeep, to be logged outside the lock.
pub(crate) struct Changes {
    pub(crate) mode: Mode,
    pub(crate) has_override_expired: bool,
    pub(crate) limit: Option<usize>,
    /// The baseline, if it has risen past `target_latency`.
    pub(crate) too_slow: Option<Duration>,
    /// All routes, if there is a change in which of them are held.
    pub(crate) routes: Option<Vec<RouteStats>>,
    pub(crate) overload: Option<Overload>,
}

impl Scheduler {
    /// Does what goes by time, given the worst excess of pressure and the wall clock's reading.
    pub(crate) fn upkeep(
        &mut self,
        excess: f64,
        now: Timestamp,
        utc: Timestamp,
        waiters: &mut Waiters,
    ) -> Changes {
        let has_override_expired = self
            .manual_mode
            .is_some_and(|manual| manual.has_expired(now));
        if has_override_expired {
            self.set_manual_mode(None, now, waiters);
        }
        if let Some(adaptive) = self.limiter.adaptive_mut() {
            adaptive.limit.set_wall_clock(now, utc);
        }
        self.pass_time(now);
        let latency = self.usual_latency();
        self.usage.set_latency(latency);
        let overdue_after = match &mut self.limiter {
            Limiter::Adaptive(adaptive) => {
                adaptive.pacing.set_latency(latency);
                adaptive.mix.review(self.now);
                adaptive
                    .limit
                    .set_first_rank_share(adaptive.mix.first_rank_share());
                adaptive.limit.set_journey_share(self.queue.journey_share());
                adaptive.limit.overdue_after()
            }
            _ if self.config.limit != Limit::Adaptive => Duration::MAX,
            _ => latency
                .saturating_mul(OVERDUE_LATENCIES)
                .max(SOONEST_OVERDUE),
        };
        while let Some(overdue) = self.in_flight.next_overdue(overdue_after, self.now) {
            self.shares.became_overdue(&overdue.by_priority);
            self.routes.became_overdue(&overdue.by_route);
        }
        self.latency.age(self.now);
        self.returning.review(self.limiter.slots().1, self.now);
        self.latency.fade_counts(self.now);
        if self.mode == Mode::Enforce {
            self.ceiling
                .update(excess, self.limiter.slots().1, self.now);
        }
        if let Some(adaptive) = self.limiter.adaptive_mut() {
            adaptive.limit.set_ceiling(self.ceiling.slots());
        }
        self.apply_limit();
        self.advance(now, waiters);

        let is_too_slow =
            (self.limiter.adaptive()).is_some_and(|it| it.limit.is_target_out_of_reach());
        let was_too_slow = mem::replace(&mut self.is_too_slow, is_too_slow);
        let has_moved = mem::replace(&mut self.logged_limit, self.limit) != self.limit;
        Changes {
            mode: self.mode,
            has_override_expired,
            limit: (has_moved && self.mode == Mode::Enforce).then_some(self.limit),
            too_slow: self.baseline().filter(|_| is_too_slow && !was_too_slow),
            routes: self.routes.upkeep(self.now).then(|| self.routes.stats()),
            overload: self.review_observer(utc),
        }
    }

    #[cold]
    pub(super) fn review_routes(&mut self) {
        let drained = self
            .limiter
            .adaptive()
            .and_then(|it| it.limit.drained_times());
        self.routes.review(drained, self.now);
        self.regroup_routes();
    }

    /// A fixed limit is the user's own bound on all routes, and pressure is on the whole machine.
    pub(super) fn regroup_routes(&mut self) {
        let may_release = self.config.limit == Limit::Adaptive && self.ceiling.slots().is_none();
        let workload = self.routes.regroup(may_release, self.now);
        if let Some(adaptive) = self.limiter.adaptive_mut() {
            if let Some(workload) = workload {
                adaptive.limit.rebase(workload, self.now);
                self.latency.rebase(workload.latency);
            }
            // The operator's figure is for all routes together.
            let scaled = |target: Duration| {
                let seconds = target.as_secs_f64() * self.routes.baseline_ratio();
                Duration::try_from_secs_f64(seconds).unwrap_or(target)
            };
            adaptive
                .limit
                .set_target_latency(self.config.target_latency.map(scaled));
        }
        self.apply_limit();
    }

    fn review_observer(&mut self, utc: Timestamp) -> Option<Overload> {
        let Limiter::Observing(observer) = &mut self.limiter else {
            return None;
        };
        let signs = match (self.config.limit, self.latency.mean()) {
            (Limit::Fixed(limit), Some(latency)) => {
                Signs::Fixed(limit as f64 / latency.as_secs_f64().max(1e-9))
            }
            (Limit::Fixed(_), None) => Signs::Fixed(f64::INFINITY),
            (Limit::Adaptive, _) => {
                let baseline = self.routes.held_workload().baseline.unwrap_or(0.0);
                let tolerated = (self.config.max_wait.as_secs_f64() / 4.0)
                    .min(1.0)
                    .max(baseline);
                let delay = self.routes.queue_delay();
                Signs::Queue {
                    has_formed: delay.is_some(),
                    is_long: delay > Some(tolerated),
                }
            }
        };
        let overload = observer.review(signs, self.now, utc);
        if observer.is_shedding() {
            self.routes.contend(self.now);
        }
        overload
    }
}
