use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use floodwall_core::Timestamp;
use floodwall_rate::backend::{Entry, Gauge, Statement, Tab};

use crate::engine::Engine;
use crate::script::{Action, Booking, MICRO};

/// A stream's bytes are sent this often, and not chunk by chunk.
const METERING_INTERVAL: Duration = Duration::from_millis(100);

/// One request's charge under one key of the store.
pub(crate) struct StoreTab {
    engine: Arc<Engine>,
    entry: Arc<Entry>,
    booking: Booking,
    /// When the store decided, in its microseconds.
    decided: u64,
    /// The batch that paid for it, if one did.
    lease: Option<u64>,
    /// The cost that the store is to end up with, once the request has gone ahead.
    cost: Option<u64>,
    /// The units that were charged after that.
    owed: u64,
    next_metering: Timestamp,
}

impl StoreTab {
    pub(crate) fn new(
        engine: Arc<Engine>,
        entry: Arc<Entry>,
        booking: Booking,
        statement: &Statement,
    ) -> Self {
        Self {
            engine,
            entry,
            booking,
            decided: statement.now / MICRO,
            lease: None,
            cost: None,
            owed: 0,
            next_metering: Timestamp::EPOCH,
        }
    }

    pub(crate) fn paid_from(mut self, lease: u64) -> Self {
        self.lease = Some(lease);
        self
    }

    fn send(&mut self, cost: u64) {
        let booked = self.booking.units;
        let (more, less) = (cost.saturating_sub(booked), booked.saturating_sub(cost));
        let forgiven = less.min(self.owed);
        let give_back = match self.cost {
            Some(_) => Action::Lower,
            None => Action::Refund,
        };
        for (action, units) in [
            (Action::Owe, more),
            (Action::Forgive, forgiven),
            (give_back, less - forgiven),
        ] {
            if units > 0 {
                self.engine
                    .correct(action, &self.entry, units, &self.booking, booked);
            }
        }
        (self.booking.units, self.owed) = (cost, self.owed - forgiven + more);
    }
}

impl Tab for StoreTab {
    fn delay(&mut self, wait: u64) {
        let later = (self.decided + wait / MICRO).saturating_sub(self.booking.runs);
        if later > 0 && self.entry.gauges.iter().any(Gauge::is_window) {
            let booking = &self.booking;
            self.engine.correct(
                Action::Postpone,
                &self.entry,
                booking.units,
                booking,
                later * MICRO,
            );
            self.booking.runs += later;
            self.lease = None;
        }
    }

    fn keep(&mut self) {
        self.booking.turns.clear();
        self.cost = Some(self.booking.units);
    }

    fn settle(&mut self, cost: u64) {
        self.cost = Some(cost);
        self.send(cost);
    }

    fn meter(&mut self, cost: u64) {
        self.cost = Some(cost);
        let now = self.engine.clock.now();
        if now >= self.next_metering && cost != self.booking.units {
            self.next_metering = now + METERING_INTERVAL;
            self.send(cost);
        }
    }
}

impl Drop for StoreTab {
    fn drop(&mut self) {
        let put_back = |lease| self.engine.memos.put_back(&self.entry, lease);
        if self.cost.is_some() || !self.lease.is_some_and(put_back) {
            self.send(self.cost.unwrap_or(0));
        }
    }
}

impl fmt::Debug for StoreTab {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreTab")
            .field("units", &self.booking.units)
            .finish_non_exhaustive()
    }
}
