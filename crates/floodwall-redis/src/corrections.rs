//! Changes to what keys have spent, which wait to be sent.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use floodwall_core::Timestamp;
use floodwall_rate::__private::backend::{Address, KeyBound, KeyRequest, OnBan};
use parking_lot::Mutex;

use crate::script::{Action, Booking, Order};

/// Past this many waiting corrections, new ones are lost.
const MAX_WAITING: usize = 100_000;
/// This many are sent though none is urgent.
const PLENTY: usize = 1000;

#[derive(Default)]
pub(crate) struct Corrections {
    waiting: Mutex<Waiting>,
    /// Held while sending, so that corrections stay in order.
    pub(crate) sending: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Waiting {
    in_order: Vec<Correction>,
    /// The place of each key's latest change, which the next may be merged into.
    latest: HashMap<Address, usize>,
    has_sender: bool,
}

pub(crate) enum Correction {
    Change(Change),
    /// Deletes every key of a limit.
    DeleteAll(KeyBound),
}

/// One action on one key.
pub(crate) struct Change {
    pub(crate) action: Action,
    pub(crate) entry: Arc<KeyRequest>,
    units: u64,
    booking: Booking,
    /// What the action takes beside the units: see [`Action`].
    pub(crate) delay: u64,
    pub(crate) given_time: Option<Timestamp>,
    /// Whether it can wait for the heartbeat's next tick, to be merged with those that follow.
    pub(crate) can_wait: bool,
    /// Hears of a ban that it begins.
    pub(crate) on_ban: Option<OnBan>,
}

/// What became of a correction.
#[derive(PartialEq)]
pub(crate) enum Queued {
    Waits,
    NeedsSender,
    Lost,
}

impl Corrections {
    pub(crate) fn push(&self, correction: Correction) -> Queued {
        let waiting = &mut *self.waiting.lock();
        let can_wait = matches!(&correction, Correction::Change(change) if change.can_wait);
        if !waiting.merge(&correction) {
            if waiting.in_order.len() >= MAX_WAITING {
                return Queued::Lost;
            }
            match &correction {
                Correction::Change(change) => {
                    (waiting.latest).insert(change.entry.address.clone(), waiting.in_order.len());
                }
                Correction::DeleteAll(_) => waiting.latest.clear(),
            }
            waiting.in_order.push(correction);
        }
        let is_due = !can_wait || waiting.in_order.len() >= PLENTY;
        match is_due && !mem::replace(&mut waiting.has_sender, true) {
            true => Queued::NeedsSender,
            false => Queued::Waits,
        }
    }

    pub(crate) fn take(&self) -> Vec<Correction> {
        mem::take(&mut *self.waiting.lock()).in_order
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.waiting.lock().in_order.is_empty()
    }
}

impl Waiting {
    fn merge(&mut self, correction: &Correction) -> bool {
        let Correction::Change(next) = correction else {
            return false;
        };
        let latest = self.latest.get(&next.entry.address);
        match latest.map(|&place| &mut self.in_order[place]) {
            Some(Correction::Change(latest)) => latest.absorb(next),
            _ => false,
        }
    }
}

impl Change {
    pub(crate) fn new(action: Action, entry: Arc<KeyRequest>) -> Self {
        Self {
            action,
            entry,
            units: 0,
            booking: Booking::default(),
            delay: 0,
            given_time: None,
            can_wait: false,
            on_ban: None,
        }
    }

    /// Makes it about this many units of `booking`.
    pub(crate) fn of(self, units: u64, booking: Booking) -> Self {
        Self {
            units,
            booking,
            ..self
        }
    }

    pub(crate) fn lasting(self, duration: Duration) -> Self {
        let delay = u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX);
        Self { delay, ..self }
    }

    pub(crate) fn order(&self) -> Order {
        Order::new(self.action, self.given_time, self.delay, 1).with(
            &self.entry,
            self.units,
            &self.booking,
            true,
        )
    }

    /// Takes over the change that follows it, if one action can do what the two would.
    fn absorb(&mut self, next: &Self) -> bool {
        let is_alike = (self.action, self.given_time) == (next.action, next.given_time)
            && self.entry.rates == next.entry.rates;
        let can_merge = match self.action {
            Action::Owe | Action::Pause => is_alike,
            // What these give back depends on when the request ran.
            Action::Lower | Action::Forgive => is_alike && self.booking.runs == next.booking.runs,
            _ => false,
        };
        if can_merge {
            self.units = self.units.saturating_add(next.units);
            self.delay = self.delay.max(next.delay);
        }
        can_merge
    }
}
