//! Who has a slot and who gets the next: a plain state machine that is handed `now`.
//!
//! After each of its methods, no waiter could use a free slot.

mod flight;
mod latency;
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
use self::shares::Shares;
use crate::blocking::Blocking;
use crate::queue::Queue;
use crate::stub::{Offset, RANKS, Stub, index, rank_at};
use crate::{AdmissionConfig, AdmissionStats, Limit, RankStats};

pub(crate) struct Scheduler {
    config: Arc<AdmissionConfig>,
    /// The latest time it was told. A clock that steps back stands still here.
    now: Timestamp,
    /// The limit in force, and the one that was last logged.
    limit: usize,
    logged_limit: usize,
    adaptive: AdaptiveLimit,
    ceiling: Ceiling,
    in_flight: InFlight,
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

/// A request that wants a slot.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Arrival {
    pub(crate) rank: Rank,
    /// The fingerprint of its value of `fair_by`.
    pub(crate) flow: u64,
    pub(crate) ask: Ask,
}

/// How it asks.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Ask {
    Layer(Call),
    /// With `try_acquire`.
    Now,
    /// With `acquire`.
    Patiently,
}

impl Ask {
    fn call(self) -> Option<Call> {
        match self {
            Self::Layer(call) => Some(call),
            Self::Now | Self::Patiently => None,
        }
    }
}

/// What became of an arrival.
pub(crate) enum Entry {
    Started(Stub),
    /// It waits, until this time at the latest.
    Seated(WaiterId, Timestamp),
    Refused(Reason),
}

impl Scheduler {
    pub(crate) fn new(config: Arc<AdmissionConfig>, now: Timestamp) -> Self {
        let (min, max) = config.bounds();
        let mut scheduler = Self {
            config,
            now,
            limit: 0,
            logged_limit: 0,
            adaptive: AdaptiveLimit::new(min, max, now),
            ceiling: Ceiling::new(now),
            in_flight: InFlight::new(),
            shares: Shares::default(),
            queue: Queue::default(),
            latency: Latency::default(),
            blocking: Blocking::default(),
            counts: Box::new([Counts::default(); RANKS]),
            delayed: 0,
        };
        scheduler.shares.configure(&scheduler.config);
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
        room: &mut Waiters,
    ) -> Arc<AdmissionConfig> {
        let (min, max) = config.bounds();
        self.adaptive.set_bounds(min, max);
        self.shares.configure(&config);
        let old = mem::replace(&mut self.config, config);
        if old.limit != self.config.limit {
            self.ceiling.rebase(self.unpressed_limit());
        }
        self.apply_limit();
        self.advance(now, room);
        self.trim_queue(room);
        old
    }

    #[inline]
    pub(crate) fn arrive(&mut self, arrival: Arrival, now: Timestamp, room: &mut Waiters) -> Entry {
        self.advance(now, room);
        let has_room = self.has_room_for(arrival.rank);
        self.adaptive.arrived(has_room);
        if !has_room {
            return self.enqueue(arrival, room);
        }
        let timeout = arrival.ask.call().and_then(Call::timeout);
        if timeout.is_some_and(|timeout| self.latency.rules_out(timeout)) {
            return Entry::Refused(self.refuse(arrival.rank, Reason::DeadlineTooShort));
        }
        Entry::Started(self.start(arrival))
    }

    #[inline]
    pub(crate) fn finish(
        &mut self,
        stub: Stub,
        outcome: Outcome,
        now: Timestamp,
        room: &mut Waiters,
    ) {
        let overdue = self.in_flight.end(stub.rank, stub.granted);
        if !overdue {
            self.shares.end(stub.rank);
        }
        self.counts[index(stub.rank)].in_flight -= 1;

        let latency = stub.answered.get().unwrap_or(now.since(stub.granted));
        if outcome == Outcome::Success && !overdue {
            self.latency.record(latency, now);
        }
        if self.is_adaptive() {
            let in_flight = stub.in_flight.into();
            self.adaptive
                .ended(outcome, latency, in_flight, self.now.max(now));
            self.apply_limit();
        }
        self.advance(now, room);
    }

    /// Does what goes by time, given the worst excess of pressure. Returns the limit if it has moved.
    pub(crate) fn upkeep(
        &mut self,
        excess: f64,
        now: Timestamp,
        room: &mut Waiters,
    ) -> Option<usize> {
        self.now = self.now.max(now);
        let overdue_after = match self.is_adaptive() {
            true => self.adaptive.overdue_after(),
            false => Duration::MAX,
        };
        let overdue = self.in_flight.age(overdue_after, self.now);
        self.shares.became_overdue(overdue);
        self.latency.age(self.now);
        self.adaptive.tick(self.now);
        self.ceiling
            .update(excess, self.unpressed_limit(), self.now);
        self.adaptive.set_ceiling(self.ceiling.slots());
        self.apply_limit();
        self.advance(now, room);
        (mem::replace(&mut self.logged_limit, self.limit) != self.limit).then_some(self.limit)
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

    /// All but what the engine knows: strain, and the signals of pressure.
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
            baseline: self.adaptive.baseline().filter(|_| self.is_adaptive()),
            strained: false,
            yielding: self.should_yield(),
            pressure_share: self.ceiling.share(),
            pressures: Vec::new(),
            ranks: ranks.filter(was_seen).collect(),
        }
    }

    #[inline]
    fn advance(&mut self, now: Timestamp, room: &mut Waiters) {
        self.now = self.now.max(now);
        if !self.queue.is_empty() {
            self.serve_queue(room);
        }
    }

    #[inline]
    fn start(&mut self, arrival: Arrival) -> Stub {
        self.in_flight.start(arrival.rank, self.now);
        self.shares.start(arrival.rank);
        let counts = &mut self.counts[index(arrival.rank)];
        counts.in_flight += 1;
        counts.admitted += 1;
        let call = arrival.ask.call();
        Stub {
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
        if reason == Reason::Overloaded {
            self.adaptive.refused();
        }
        reason
    }

    #[inline]
    fn has_room_for(&self, rank: Rank) -> bool {
        self.limit.saturating_sub(self.occupied()) > self.shares.kept_from(rank, self.limit)
            && (!self.is_adaptive() || self.in_flight.total() < self.config.bounds().1)
    }

    /// How many requests count against the limit.
    #[inline]
    fn occupied(&self) -> usize {
        match self.is_adaptive() {
            true => self.in_flight.total() - self.in_flight.overdue(),
            false => self.in_flight.total(),
        }
    }

    #[inline]
    fn is_adaptive(&self) -> bool {
        self.config.limit == Limit::Adaptive
    }

    #[inline]
    fn unpressed_limit(&self) -> usize {
        match self.config.limit {
            Limit::Adaptive => self.adaptive.limit(),
            Limit::Fixed(limit) => limit,
        }
    }

    #[inline]
    fn apply_limit(&mut self) {
        let ceiling = self.ceiling.slots().unwrap_or(usize::MAX);
        self.limit = self
            .unpressed_limit()
            .min(ceiling.max(self.config.bounds().0));
    }
}
