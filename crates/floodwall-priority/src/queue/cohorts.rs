//! The order in which an overloaded rank serves requests that have cohorts.
//!
//! Each waiter has a draw, and low draws are served. Every replica therefore serves the same sessions
//! and the same requests' calls, with no word to the others.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use floodwall_concurrency::__private::slots::WaiterId;
use floodwall_core::Timestamp;

use super::cutoff::Cutoff;
use crate::arrival::Arrival;

/// How many flows can have a cutoff. The others' sessions wait for as long as they may.
const MOST_CUTOFFS: usize = 16;

/// It costs nothing until a waiter has a cohort. From then on it has all of the rank's waiters, until
/// none is left.
#[derive(Debug, Default)]
pub(super) struct CohortOrder {
    flows: BTreeMap<u64, Flow>,
    /// These outlast their flows' waiters.
    cutoffs: BTreeMap<u64, Cutoff>,
}

#[derive(Debug, Default)]
struct Flow {
    by_draw: BTreeMap<(u8, WaiterId), Kind>,
    newcomers: BTreeSet<WaiterId>,
    /// With the time at which each arrived.
    sessions: BTreeMap<WaiterId, Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    /// Refusing it wastes no earlier work, so it waits only briefly, as with no cohorts.
    Newcomer,
    /// It may be at any step of a journey. If it is within the cutoff, it waits its turn.
    Session,
    /// It is a request's later call, and outwaits a probe or a run of bad luck.
    UnderWay,
}

impl CohortOrder {
    pub(super) fn is_empty(&self) -> bool {
        self.flows.is_empty()
    }

    pub(super) fn insert(&mut self, id: WaiterId, arrival: &Arrival, arrived: Timestamp) {
        let (flow, kind) = (
            self.flows.entry(arrival.flow).or_default(),
            Kind::of(arrival),
        );
        flow.by_draw.insert((draw(arrival, arrived), id), kind);
        match kind {
            Kind::Newcomer => _ = flow.newcomers.insert(id),
            Kind::Session => _ = flow.sessions.insert(id, arrived),
            Kind::UnderWay => {}
        }
    }

    pub(super) fn remove(&mut self, id: WaiterId, arrival: &Arrival, arrived: Timestamp) {
        if let Entry::Occupied(mut entry) = self.flows.entry(arrival.flow) {
            let flow = entry.get_mut();
            flow.by_draw.remove(&(draw(arrival, arrived), id));
            flow.newcomers.remove(&id);
            flow.sessions.remove(&id);
            if flow.by_draw.is_empty() {
                entry.remove();
            }
        }
    }

    /// The waiter of `flow` to serve first.
    pub(super) fn first(&self, flow: u64) -> Option<WaiterId> {
        let flow = self.flows.get(&flow)?;
        match flow.by_draw.first_key_value()? {
            // Served by their draws, those near the cutoff would take all of the wait, and time out.
            (_, Kind::Session) => flow.sessions.keys().next().copied(),
            (&(_, id), _) => Some(id),
        }
    }

    /// The waiter of `flow` with the worst draw.
    pub(super) fn last(&self, flow: u64) -> Option<WaiterId> {
        Some(self.flows.get(&flow)?.by_draw.last_key_value()?.0.1)
    }

    pub(super) fn oldest_newcomer(&self, flow: u64) -> Option<WaiterId> {
        self.flows.get(&flow)?.newcomers.first().copied()
    }

    /// A waiter whose draw is past its flow's cutoff, unless it is alone and might fill an idle slot.
    pub(super) fn past_cutoff(&self) -> Option<WaiterId> {
        self.cutoffs.iter().find_map(|(name, cutoff)| {
            let flow = self.flows.get(name).filter(|flow| flow.by_draw.len() > 1)?;
            let (&(draw, id), _) = flow.by_draw.last_key_value()?;
            cutoff.excludes(draw).then_some(id)
        })
    }

    /// Moves each flow's cutoff by how long its sessions have waited, of the `max_wait` that they may.
    pub(super) fn steer(&mut self, max_wait: Duration, now: Timestamp) {
        let waited = |flow: &Flow| {
            let oldest = flow.sessions.values().next();
            oldest.map_or(Duration::ZERO, |arrived| now.since(*arrived))
        };
        self.cutoffs.retain(|name, cutoff| {
            cutoff.steer(
                self.flows.get(name).map_or(Duration::ZERO, waited),
                max_wait,
                now,
            );
            !cutoff.is_open()
        });
        for (name, flow) in self.flows.iter().take(4 * MOST_CUTOFFS) {
            if self.cutoffs.len() < MOST_CUTOFFS && Cutoff::is_needed(waited(flow), max_wait) {
                self.cutoffs
                    .entry(*name)
                    .or_insert_with(|| Cutoff::new(now));
            }
        }
    }
}

impl Kind {
    fn of(arrival: &Arrival) -> Self {
        match arrival.cohort {
            Some(cohort) if cohort.is_under_way => Self::UnderWay,
            Some(cohort) if cohort.is_session => Self::Session,
            _ => Self::Newcomer,
        }
    }
}

/// Whether refusing it may waste the work of earlier requests.
pub(super) fn may_be_under_way(arrival: &Arrival) -> bool {
    Kind::of(arrival) != Kind::Newcomer
}

fn draw(arrival: &Arrival, arrived: Timestamp) -> u8 {
    const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
    match arrival.cohort {
        // It is not put first outright, or requests that make many calls would starve those that make one.
        Some(cohort) if cohort.is_under_way => cohort.number / 2,
        Some(cohort) => cohort.number,
        // The time of its arrival is as good as chance.
        None => arrived.as_nanos().wrapping_mul(GOLDEN_RATIO).to_be_bytes()[0],
    }
}
