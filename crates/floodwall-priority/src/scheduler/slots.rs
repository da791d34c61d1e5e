//! Taking a slot and giving it back.

use std::time::Duration;

use floodwall_core::{Outcome, Rank, Side};

use super::Scheduler;
use super::limiter::Limiter;
use super::pacing::Pacing;
use crate::arrival::Arrival;
use crate::record::{NO_FLOW, Offset, SlotRecord, index};
use crate::routes::Ending;

impl Scheduler {
    /// Admits a request. One that is not `counted` uses nobody's share.
    #[inline]
    pub(super) fn start(&mut self, arrival: &Arrival, counted: bool) -> SlotRecord {
        self.counts[index(arrival.rank)].admitted += 1;
        self.routes.admitted(arrival.route);
        self.sessions.served(arrival.cohort, self.now);
        let flow = match counted {
            true => self.usage.start(arrival.flow, arrival.tenant, self.now),
            false => NO_FLOW,
        };
        let call = arrival.ask.call();
        self.occupy(SlotRecord {
            granted: self.now,
            rank: arrival.rank,
            route: arrival.route,
            flow,
            in_flight: 0,
            layered: call.is_some(),
            served: call.is_some_and(|call| call.side() == Side::Server),
            counted,
            unwatched: false,
            called: Offset::ZERO,
            first_polled: Offset::NOT_YET,
            answered: Offset::NOT_YET,
        })
    }

    /// Puts a request in flight from now on.
    #[inline]
    pub(super) fn occupy(&mut self, mut record: SlotRecord) -> SlotRecord {
        record.granted = self.now;
        self.in_flight.start(&record);
        self.routes.start(record.route, self.now);
        self.counts[index(record.rank)].in_flight += 1;
        let occupied = self.occupied();
        if record.counted {
            self.shares.start(record.rank);
            if let Some(adaptive) = self.limiter.adaptive_mut() {
                adaptive.mix.started(occupied);
            }
        }
        record.in_flight = occupied.try_into().unwrap_or(u16::MAX);
        record
    }

    /// Takes a request out of flight. Returns whether it was overdue, and how its route saw it end.
    #[inline]
    pub(super) fn release(
        &mut self,
        record: &SlotRecord,
        verdict: (Outcome, bool),
        latency: Duration,
    ) -> (bool, Option<Ending>) {
        let (is_overdue, time) = (self.in_flight.end(record), latency.as_secs_f64());
        if record.counted && !is_overdue {
            self.shares.end(record.rank);
        }
        self.counts[index(record.rank)].in_flight -= 1;
        let waited = || match verdict.0 {
            Outcome::Success | Outcome::Abandoned => self.routes.usual_wait(record.route),
            _ => 0.0,
        };
        self.usage.end(record.flow, waited, self.now);
        (
            is_overdue,
            self.routes.end(record, verdict, time, is_overdue),
        )
    }

    #[inline]
    pub(super) fn has_room_for(&self, rank: Rank) -> bool {
        let occupied = self.occupied();
        let slots = match &self.limiter {
            Limiter::Observing(_) => return true,
            Limiter::Adaptive(_) if self.in_flight.total() >= self.most => 0,
            Limiter::Adaptive(adaptive)
                if occupied + Pacing::MOST_TAKEN >= self.limit || self.shares.has_reserve() =>
            {
                // A waiter always has a slot to wait for, since nothing would wake it after a pause.
                let slots = adaptive.allowance(rank).ceil() as usize;
                slots
                    .max(self.config.bounds().0)
                    .min(self.most_under_pressure())
            }
            _ => self.limit,
        };
        slots.saturating_sub(occupied) > self.shares.kept_from(rank, self.limit.min(slots))
    }

    /// How many requests count against the limit.
    #[inline]
    pub(super) fn occupied(&self) -> usize {
        match self.limiter {
            Limiter::Fixed(_) => self.in_flight.total(),
            _ => self.in_flight.total() - self.in_flight.overdue() - self.routes.released(),
        }
    }

    pub(super) fn apply_limit(&mut self) {
        self.limit = match self.limiter {
            Limiter::Observing(_) => usize::MAX,
            _ => self.limiter.slots().0.min(self.most_under_pressure()),
        };
    }

    fn most_under_pressure(&self) -> usize {
        let ceiling = self.ceiling.slots();
        ceiling.map_or(usize::MAX, |slots| slots.max(self.config.bounds().0))
    }
}
