//! Uploads that want their slots back, and how many may be under way while those wait.
//!
//! An upload passes the limit in an instant and does its work later, when it can no longer be
//! refused. So in an overload only as many may be under way as the service can take in turn.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Bound::{Excluded, Unbounded};
use std::time::Duration;

use floodwall_concurrency::__private::slots::WaiterId;
use floodwall_core::{Rank, Timestamp};

use crate::record::SlotRecord;

/// The rate follows this many seconds.
const RATE_FOLLOWS: f64 = 0.5;
/// With no backlog, the cap grows by this share each second. It ends once it has long barred nobody.
const GROWTH: f64 = 0.2;
const CAP_LASTS: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct Returns {
    /// No rank stays with no waiters.
    waiting: BTreeMap<Rank, BTreeMap<WaiterId, SlotRecord>>,
    /// How long an upload is away for, in seconds, and how many get their slots back in a second.
    away: f64,
    rate: f64,
    served: u32,
    reviewed: Timestamp,
    is_crowded: bool,
    cap: Option<Cap>,
}

#[derive(Clone, Copy, Debug)]
struct Cap {
    uploads: f64,
    /// It does not hold for ranks before this one.
    rank: Rank,
    until: Timestamp,
}

impl Returns {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// More of the body has come for a request whose last slot was `record`.
    pub(super) fn came_back(&mut self, record: &SlotRecord, now: Timestamp) {
        self.away += (now.since(record.granted).as_secs_f64() - self.away) / 16.0;
    }

    pub(super) fn served(&mut self) {
        self.served = self.served.saturating_add(1);
    }

    pub(super) fn push(&mut self, id: WaiterId, record: SlotRecord) {
        self.waiting
            .entry(record.rank)
            .or_default()
            .insert(id, record);
    }

    pub(super) fn remove(&mut self, id: WaiterId) {
        self.waiting.retain(|_, line| {
            line.remove(&id);
            !line.is_empty()
        });
    }

    /// The next waiter of the first rank after `rank`, or of all. Of a backlog that is the newest,
    /// whose caller is the least likely to give up while it is being served.
    pub(super) fn next_after(&self, rank: Option<Rank>) -> Option<(WaiterId, SlotRecord)> {
        let (_, line) = self
            .waiting
            .range((rank.map_or(Unbounded, Excluded), Unbounded))
            .next()?;
        let next = match self.is_crowded {
            true => line.last_key_value(),
            false => line.first_key_value(),
        };
        next.map(|(id, record)| (*id, *record))
    }

    /// Whether to refuse a request with a body while this many `uploads` are under way.
    #[inline]
    pub(super) fn bars(&mut self, rank: Rank, uploads: usize, now: Timestamp) -> bool {
        let is_reached = |cap: &&mut Cap| rank >= cap.rank && uploads as f64 >= cap.uploads;
        let cap = self.cap.as_mut().filter(is_reached);
        cap.map(|cap| cap.until = now + CAP_LASTS).is_some()
    }

    /// Caps the uploads if more than `limit` of them wait for a slot.
    pub(super) fn review(&mut self, limit: usize, now: Timestamp) {
        let elapsed = now
            .since(mem::replace(&mut self.reviewed, now))
            .as_secs_f64();
        let served = f64::from(mem::take(&mut self.served));
        self.rate = (RATE_FOLLOWS * self.rate + served) / (RATE_FOLLOWS + elapsed);
        let mut backlog = 0;
        let crowded = self.waiting.iter().find(|(_, line)| {
            backlog += line.len();
            backlog > limit
        });
        self.is_crowded = crowded.is_some();
        let grown = |cap: Cap| Cap {
            uploads: cap.uploads * (1.0 + GROWTH * elapsed.min(1.0)),
            ..cap
        };
        self.cap = match crowded {
            Some((&rank, _)) => Some(Cap {
                uploads: self.rate * self.away + limit.max(1) as f64,
                rank,
                until: now + CAP_LASTS,
            }),
            None => self.cap.filter(|cap| now < cap.until).map(grown),
        };
    }
}
