//! Who has a slot and who gets the next: a plain state machine that is handed `now`.
//!
//! After each of its methods, no waiter could use a free slot.

mod flight;
mod latency;
mod mix;
mod pacing;
mod shares;
mod waiting;

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use floodwall_concurrency::__private::slots::{WaiterId, Waiters};
use floodwall_concurrency::__private::{AdaptiveLimit, Ceiling};
use floodwall_core::{Call, Outcome, Rank, Reason, Side, Timestamp, Until};

use self::flight::InFlight;
use self::latency::Latency;
use self::mix::Mix;
use self::pacing::Pacing;
use self::shares::Shares;
use crate::arrival::{Arrival, Ask};
use crate::blocking::Blocking;
use crate::queue::Queue;
use crate::record::{Offset, RANKS, SlotRecord, index, rank_at};
use crate::{AdmissionConfig, AdmissionStats, Limit, RankStats};

/// A limit this wide does not fall idle by chance while it is overloaded.
const WIDE: usize = 8;

pub(crate) struct Scheduler {
    config: Arc<AdmissionConfig>,
    /// The latest time it was told. A clock that steps back stands still here.
    now: Timestamp,
    /// The limit in force, and the one that was last logged.
    limit: usize,
    logged_limit: usize,
    /// Whether the service was too slow for `target_latency` at the last upkeep.
    is_too_slow: bool,
    adaptive: AdaptiveLimit,
    pacing: Pacing,
    mix: Mix,
    ceiling: Ceiling,
    in_flight: InFlight,
    idle_since: Option<Timestamp>,
    shares: Shares,
    queue: Queue,
    latency: Latency,
    blocking: Blocking,
    counts: Box<[Counts; RANKS]>,
    delayed: u64,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    in_flight: usize,
    admitted: u64,
    refused: u64,
}

/// What has changed since the last upkeep, to be logged outside the lock.
pub(crate) struct Changes {
    pub(crate) limit: Option<usize>,
    /// The baseline, if it has risen past `target_latency`.
    pub(crate) too_slow: Option<Duration>,
}

/// What became of an arrival.
pub(crate) enum Placement {
    Started(SlotRecord),
    /// It waits, until this time at the latest.
    Queued(WaiterId, Timestamp),
    Refused(Reason),
}

impl Scheduler {
    pub(crate) fn new(config: Arc<AdmissionConfig>, now: Timestamp) -> Self {
        let mut scheduler = Self {
            config,
            now,
            limit: 0,
            logged_limit: 0,
            is_too_slow: false,
            adaptive: AdaptiveLimit::new(0, usize::MAX, now),
            pacing: Pacing::default(),
            mix: Mix::default(),
            ceiling: Ceiling::new(now),
            in_flight: InFlight::new(),
            idle_since: None,
            shares: Shares::default(),
            queue: Queue::default(),
            latency: Latency::default(),
            blocking: Blocking::default(),
            counts: Box::new([Counts::default(); RANKS]),
            delayed: 0,
        };
        scheduler.configure();
        scheduler.apply_limit();
        scheduler
    }

    pub(crate) fn config(&self) -> &Arc<AdmissionConfig> {
        &self.config
    }

    /// Returns the old settings.
    pub(crate) fn reconfigure(
        &mut self,
        config: Arc<AdmissionConfig>,
        now: Timestamp,
        waiters: &mut Waiters,
    ) -> Arc<AdmissionConfig> {
        let old = mem::replace(&mut self.config, config);
        self.configure();
        if old.limit != self.config.limit {
            self.ceiling.rebase(self.unpressed_limit());
        }
        self.apply_limit();
        self.advance(now, waiters);
        self.trim_queue(waiters);
        old
    }

    #[inline]
    pub(crate) fn arrive(
        &mut self,
        arrival: Arrival,
        now: Timestamp,
        waiters: &mut Waiters,
    ) -> Placement {
        self.advance(now, waiters);
        if let Some(since) = self.idle_since.take() {
            self.end_idle_spell(since);
        }
        self.mix.arrived(arrival.rank);
        if self.pauses(arrival.rank) {
            self.adaptive.arrived(false);
            return Placement::Refused(self.refuse(arrival.rank, Reason::Overloaded));
        }
        let has_room = self.has_room_for(arrival.rank);
        if self.is_adaptive() {
            self.adaptive.arrived(has_room);
        }
        if !has_room {
            return self.enqueue(arrival, waiters);
        }
        let timeout = arrival.ask.call().and_then(Call::timeout);
        if timeout.is_some_and(|timeout| self.latency.rules_out(timeout)) {
            return Placement::Refused(self.refuse(arrival.rank, Reason::DeadlineTooShort));
        }
        Placement::Started(self.start(arrival))
    }

    #[inline]
    pub(crate) fn finish(
        &mut self,
        record: SlotRecord,
        outcome: Outcome,
        now: Timestamp,
        waiters: &mut Waiters,
    ) {
        self.pass_time(now);
        let overdue = self.in_flight.end(record.rank, record.granted);
        if !overdue {
            self.shares.end(record.rank);
        }
        self.counts[index(record.rank)].in_flight -= 1;

        let latency = record.answered.get().unwrap_or(now.since(record.granted));
        if outcome == Outcome::Success && !overdue {
            self.latency.record(latency, now);
        }
        if self.is_adaptive() {
            let in_flight = record.in_flight.into();
            self.adaptive.ended(outcome, latency, in_flight, self.now);
            self.apply_limit();
        }
        if !self.queue.is_empty() {
            self.serve_queue(waiters);
        } else if self.occupied() == 0 {
            self.idle_since = Some(self.now);
        }
    }

    /// Does what goes by time, given the worst excess of pressure and the wall clock's reading.
    pub(crate) fn upkeep(
        &mut self,
        excess: f64,
        now: Timestamp,
        utc: Timestamp,
        waiters: &mut Waiters,
    ) -> Changes {
        self.adaptive.set_wall_clock(now, utc);
        self.pass_time(now);
        self.pacing.set_latency(self.usual_latency());
        self.mix.review(self.now);
        self.adaptive
            .set_first_rank_share(self.mix.first_rank_share());
        let overdue_after = match self.is_adaptive() {
            true => self.adaptive.overdue_after(),
            false => Duration::MAX,
        };
        let overdue = self.in_flight.age(overdue_after, self.now);
        self.shares.became_overdue(overdue);
        self.latency.age(self.now);
        self.ceiling
            .update(excess, self.unpressed_limit(), self.now);
        self.adaptive.set_ceiling(self.ceiling.slots());
        self.apply_limit();
        self.advance(now, waiters);
        let is_too_slow = self.is_adaptive() && self.adaptive.is_target_out_of_reach();
        let was_too_slow = mem::replace(&mut self.is_too_slow, is_too_slow);
        Changes {
            limit: (mem::replace(&mut self.logged_limit, self.limit) != self.limit)
                .then_some(self.limit),
            too_slow: self.baseline().filter(|_| is_too_slow && !was_too_slow),
        }
    }

    #[inline]
    pub(crate) fn hold(&self, ask: Ask) -> Until {
        match (self.is_adaptive(), ask.call()) {
            (false, Some(call)) => self.config.hold.unwrap_or(call.side().default_hold()),
            _ => Until::Head,
        }
    }

    #[inline]
    pub(crate) fn should_yield(&self) -> bool {
        self.blocking.should_yield()
    }

    #[inline]
    pub(crate) fn kept_thread(&mut self, time: Duration) {
        self.blocking.record(time);
    }

    /// All but what the shell round it knows: strain, and the signals of pressure.
    pub(crate) fn stats(&self) -> AdmissionStats {
        let mut queued = [0; RANKS];
        for (rank, length) in self.queue.ranks() {
            queued[index(rank)] = length;
        }
        let ranks = self
            .counts
            .iter()
            .enumerate()
            .map(|(at, counts)| RankStats {
                rank: rank_at(at),
                in_flight: counts.in_flight,
                queued: queued[at],
                admitted: counts.admitted,
                refused: counts.refused,
            });
        let was_seen = |rank: &RankStats| rank.admitted > 0 || rank.refused > 0 || rank.queued > 0;
        AdmissionStats {
            name: self.config.name.clone(),
            limit: self.limit,
            adaptive: self.is_adaptive(),
            in_flight: self.in_flight.total(),
            overdue: self.in_flight.total() - self.occupied(),
            queued: self.queue.len(),
            admitted: self.counts.iter().map(|counts| counts.admitted).sum(),
            delayed: self.delayed,
            refused: self.counts.iter().map(|counts| counts.refused).sum(),
            latency: self.latency.mean(),
            baseline: self.baseline(),
            strained: false,
            yielding: self.should_yield(),
            pressure_share: self.ceiling.share(),
            pressures: Vec::new(),
            ranks: ranks.filter(was_seen).collect(),
        }
    }

    #[inline]
    fn advance(&mut self, now: Timestamp, waiters: &mut Waiters) {
        self.pass_time(now);
        if !self.queue.is_empty() {
            self.serve_queue(waiters);
        }
    }

    #[inline]
    fn pass_time(&mut self, now: Timestamp) {
        self.now = self.now.max(now);
        if self.is_adaptive() {
            let limit = self.adaptive.mean_limit();
            self.pacing.advance(self.occupied(), limit, self.now);
            self.adaptive.tick(self.now);
            self.apply_limit();
        }
    }

    /// A service that has had nothing to do for a few latencies was not overloaded. Whatever filled
    /// it before was a burst.
    #[inline]
    fn end_idle_spell(&mut self, since: Timestamp) {
        if self.limit >= WIDE && self.usual_latency() < self.now.since(since) / 4 {
            self.queue.forget_overload(self.now);
            self.adaptive.idled(self.now);
        }
    }

    fn configure(&mut self) {
        let config = &self.config;
        self.adaptive
            .set_bounds(config.min.unwrap_or(0), config.bounds().1);
        self.adaptive.set_target_latency(config.target_latency);
        self.shares.configure(config);
    }

    #[inline]
    fn start(&mut self, arrival: Arrival) -> SlotRecord {
        self.in_flight.start(arrival.rank, self.now);
        self.shares.start(arrival.rank);
        self.mix.started(self.occupied());
        let counts = &mut self.counts[index(arrival.rank)];
        counts.in_flight += 1;
        counts.admitted += 1;
        let call = arrival.ask.call();
        SlotRecord {
            granted: self.now,
            rank: arrival.rank,
            in_flight: self.occupied().try_into().unwrap_or(u16::MAX),
            layered: call.is_some(),
            served: call.is_some_and(|call| call.side() == Side::Server),
            called: Offset::ZERO,
            first_polled: Offset::NOT_YET,
            answered: Offset::NOT_YET,
        }
    }

    fn refuse(&mut self, rank: Rank, reason: Reason) -> Reason {
        self.counts[index(rank)].refused += 1;
        if reason == Reason::Overloaded && self.is_adaptive() {
            self.adaptive.refused();
        }
        reason
    }

    #[inline]
    fn has_room_for(&self, rank: Rank) -> bool {
        let slots = match self.is_adaptive() {
            true if self.in_flight.total() >= self.config.bounds().1 => 0,
            true if self.occupied() + Pacing::MOST_TAKEN >= self.limit
                || self.shares.has_reserve() =>
            {
                // A waiter always has a slot to wait for, since nothing would wake it after a pause.
                let slots = self.allowance(rank).ceil() as usize;
                slots
                    .max(self.config.bounds().0)
                    .min(self.most_under_pressure())
            }
            _ => self.limit,
        };
        slots.saturating_sub(self.occupied()) > self.shares.kept_from(rank, self.limit.min(slots))
    }

    /// Whether an arrival of `rank` is refused to keep to a limit of less than one slot. Where
    /// requests may outwait any pause, none is.
    #[inline]
    fn pauses(&mut self, rank: Rank) -> bool {
        if self.adaptive.mean_limit() >= 1.0 || !self.is_adaptive() {
            return false;
        }
        let is_due = self.allowance(rank) <= 0.0
            && !self.adaptive.is_recovering()
            && self.config.max_wait <= Pacing::LONGEST_PAUSE;
        self.pacing.pause(is_due, self.now)
    }

    /// How many may be in flight under the adaptive limit once a request of `rank` has started.
    fn allowance(&self, rank: Rank) -> f64 {
        let paced = self
            .pacing
            .allowance(self.adaptive.mean_limit(), self.mix.place(rank));
        self.mix
            .spared_slots(rank)
            .map_or(paced, |slots| slots.max(paced))
    }

    /// How many requests count against the limit.
    #[inline]
    fn occupied(&self) -> usize {
        match self.is_adaptive() {
            true => self.in_flight.total() - self.in_flight.overdue(),
            false => self.in_flight.total(),
        }
    }

    fn baseline(&self) -> Option<Duration> {
        self.adaptive.baseline().filter(|_| self.is_adaptive())
    }

    #[inline]
    fn is_adaptive(&self) -> bool {
        self.config.limit == Limit::Adaptive
    }

    #[inline]
    fn unpressed_limit(&self) -> usize {
        match self.config.limit {
            Limit::Adaptive => self.adaptive.limit_between_probes(),
            Limit::Fixed(limit) => limit,
        }
    }

    #[inline]
    fn apply_limit(&mut self) {
        let limit = match self.config.limit {
            Limit::Adaptive => self.adaptive.limit(),
            Limit::Fixed(limit) => limit,
        };
        self.limit = limit.min(self.most_under_pressure());
    }

    #[inline]
    fn most_under_pressure(&self) -> usize {
        let ceiling = self.ceiling.slots();
        ceiling.map_or(usize::MAX, |slots| slots.max(self.config.bounds().0))
    }
}
