//! The waiters of one rank.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::time::Duration;

use floodwall_concurrency::__private::slots::WaiterId;
use floodwall_core::Timestamp;

use super::cohorts::CohortOrder;
use super::trend::{Snapshot, Tally, Trend};
use super::{Pace, Waiting};
use crate::usage::Usage;

/// How many flows are compared for a turn, and for a refusal. It bounds what either costs.
const RIVALS: usize = 32;
const LONGEST_FLOWS: usize = 8;
/// A flow that wants this share of the most is greedy too.
const GREEDY: f64 = 0.6;

/// A calm queue is first come, first served, and absorbs bursts. A *standing* queue, one that has not
/// been draining, cannot serve everyone: it serves the newest first and keeps nobody long, so those
/// who are served are served quickly and the others hear early.
///
/// Either way the turn goes to the flow, or value of `fair_by`, that has used least of the service.
#[derive(Debug, Default)]
pub(super) struct RankQueue {
    waiters: BTreeMap<WaiterId, Waiting>,
    flows: BTreeMap<u64, BTreeSet<WaiterId>>,
    /// Each flow's length and name, to find the longest.
    lengths: BTreeSet<(usize, u64)>,
    /// While it has waiters, it takes the place of "newest first".
    pub(super) cohorts: CohortOrder,
    last_served: u64,
    state: State,
    last_shed: Option<Timestamp>,
    last_shed_flow: Option<u64>,
    /// How many of its waiters have had their turn.
    served: u64,
    trend: Trend,
}

#[derive(Clone, Copy, Debug)]
enum State {
    /// It has not been empty since before `checked`, when it had `length` waiters if that is known.
    Calm {
        checked: Timestamp,
        length: Option<usize>,
    },
    Standing {
        since: Timestamp,
    },
}

impl Default for State {
    fn default() -> Self {
        Self::calm(Timestamp::EPOCH)
    }
}

impl State {
    fn calm(now: Timestamp) -> Self {
        Self::Calm {
            checked: now,
            length: None,
        }
    }
}

impl RankQueue {
    pub(super) fn len(&self) -> usize {
        self.waiters.len()
    }

    pub(super) fn waiters(&self) -> impl Iterator<Item = (&WaiterId, &Waiting)> {
        self.waiters.iter()
    }

    fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    fn is_standing(&self) -> bool {
        matches!(self.state, State::Standing { .. })
    }

    pub(super) fn blocks_later_ranks(&self) -> bool {
        self.is_standing() && !self.is_empty()
    }

    pub(super) fn push(&mut self, id: WaiterId, waiting: Waiting) {
        if self.is_empty() && !self.is_standing() {
            self.calm_down(waiting.arrived);
        }
        self.waiters.insert(id, waiting);
        if !self.cohorts.is_empty() {
            self.cohorts.insert(id, &waiting.arrival, waiting.arrived);
        } else if waiting.arrival.cohort.is_some() {
            (self.waiters.iter())
                .for_each(|(id, it)| self.cohorts.insert(*id, &it.arrival, it.arrived));
        }
        let flow = self.flows.entry(waiting.arrival.flow).or_default();
        self.lengths.remove(&(flow.len(), waiting.arrival.flow));
        flow.insert(id);
        self.lengths.insert((flow.len(), waiting.arrival.flow));
    }

    pub(super) fn remove(&mut self, id: WaiterId) -> Option<Waiting> {
        let waiting = self.waiters.remove(&id)?;
        self.cohorts.remove(id, &waiting.arrival, waiting.arrived);
        let name = waiting.arrival.flow;
        let flow = self.flows.get_mut(&name)?;
        self.lengths.remove(&(flow.len(), name));
        flow.remove(&id);
        if flow.is_empty() {
            self.flows.remove(&name);
        } else {
            self.lengths.insert((flow.len(), name));
        }
        Some(waiting)
    }

    /// Moves the turn on, and returns whose it is. Flows that have used the same take turns.
    pub(super) fn next(&mut self, usage: &Usage, now: Timestamp) -> Option<WaiterId> {
        let later = self.flows.range((Excluded(self.last_served), Unbounded));
        let rivals = later.chain(&self.flows).take(self.flows.len().min(RIVALS));
        let (&name, flow) = rivals.min_by_key(|(name, _)| usage.of(**name, now).to_bits())?;
        self.last_served = name;
        self.served += 1;
        match self.is_standing() {
            true => self.cohorts.first(name).or(flow.last().copied()),
            false => flow.first().copied(),
        }
    }

    /// Whom to drop for room: the one that the longest greedy flow would serve last.
    pub(super) fn victim(&self, usage: &Usage, now: Timestamp) -> Option<WaiterId> {
        let greedy = self.greedy(usage, now).find(|flow| flow.len() > 1);
        let flow = greedy.or_else(|| self.flows.get(&self.lengths.last()?.1))?;
        let by_age = match self.is_standing() {
            true => flow.first().copied(),
            false => flow.last().copied(),
        }?;
        Some((self.cohorts.last(self.waiters[&by_age].arrival.flow)).unwrap_or(by_age))
    }

    /// A waiter of a standing queue that has been there for more than a brief while.
    ///
    /// Flows that want much less than the others are spared, and so is a flow's only waiter while
    /// another flow has several. Their turn is coming, and the queue stands through no fault of their
    /// own. That ends when there are too many flows for a turn to come soon.
    pub(super) fn stale(&self, pace: Pace, usage: &Usage, now: Timestamp) -> Option<WaiterId> {
        if !self.is_standing() {
            return None;
        }
        let is_stale = |id: &WaiterId| now.since(self.waiters[id].arrived) > pace.brief;
        let has_several = self.lengths.last()?.0 > 1;
        let greedy = self
            .greedy(usage, now)
            .filter(|flow| flow.len() > 1 || !has_several);
        let is_crowded =
            self.flows.len() > pace.turns || (!has_several && self.flows.len() > LONGEST_FLOWS);
        let of_all = self.waiters.keys().next().filter(|_| is_crowded);
        let oldest = |flow: &BTreeSet<WaiterId>| match self.cohorts.is_empty() {
            true => flow.first().copied(),
            false => (self.cohorts).oldest_newcomer(self.waiters[flow.first()?].arrival.flow),
        };
        let stale = greedy
            .filter_map(oldest)
            .chain(of_all.copied())
            .find(is_stale);
        stale.or_else(|| self.cohorts.past_cutoff())
    }

    /// The longest flows that want about as much as any that is short of slots, longest first.
    fn greedy(&self, usage: &Usage, now: Timestamp) -> impl Iterator<Item = &BTreeSet<WaiterId>> {
        let longest = self
            .lengths
            .iter()
            .rev()
            .take(LONGEST_FLOWS)
            .map(|(_, name)| *name);
        let wanted = longest
            .clone()
            .chain(self.last_shed_flow)
            .map(|name| usage.wanted_by(name, now));
        let least = GREEDY * wanted.fold(0.0, f64::max);
        let greedy = longest.filter(move |name| usage.wanted_by(*name, now) >= least);
        greedy.filter_map(|name| self.flows.get(&name))
    }

    /// Whether a calm queue is filling too fast to be served. `all` includes the earlier by_rank.
    pub(super) fn is_hopeless(&mut self, all: Tally, pace: Pace, at: Timestamp) -> bool {
        if self.is_standing() || self.is_empty() {
            return false;
        }
        let own = Tally {
            waiting: self.len(),
            served: self.served,
        };
        self.trend.is_hopeless(Snapshot { at, own, all }, pace)
    }

    /// Whether a calm queue is keeping its waiters long, in an overload that is already known.
    pub(super) fn has_relapsed(&self, pace: Pace, now: Timestamp) -> bool {
        let shed_lately = self
            .last_shed
            .is_some_and(|shed| now.since(shed) / 8 <= pace.patience);
        let is_long = |oldest: &Waiting| now.since(oldest.arrived) / 4 > pace.brief;
        !self.is_standing()
            && (pace.is_overload || shed_lately)
            && self.waiters.values().next().is_some_and(is_long)
    }

    pub(super) fn stand(&mut self, now: Timestamp) {
        self.state = State::Standing { since: now };
    }

    fn calm_down(&mut self, now: Timestamp) {
        self.state = State::calm(now);
        self.trend = Trend::default();
    }

    pub(super) fn forget_overload(&mut self, now: Timestamp) {
        self.calm_down(now);
        self.last_shed = None;
    }

    pub(super) fn note_shed(&mut self, id: WaiterId, now: Timestamp) {
        self.last_shed_flow = self.waiters.get(&id).map(|waiting| waiting.arrival.flow);
        self.last_shed = Some(now);
    }

    /// It stands once it is not getting shorter and someone has waited for `patience`, and is calm
    /// again once it has shed nobody for as long. If it shed someone lately, the overload is known to
    /// be there, and nobody has to wait that long to prove it.
    pub(super) fn review(&mut self, patience: Duration, now: Timestamp) {
        let oldest = self.waiters.values().next().map(|waiting| waiting.arrived);
        let shed_within = |periods| {
            self.last_shed
                .is_some_and(|shed| now.since(shed) / periods <= patience)
        };
        match (self.state, oldest) {
            (State::Standing { since }, _) if now.since(since) > patience && !shed_within(1) => {
                self.calm_down(now);
            }
            (State::Calm { checked, length }, Some(oldest))
                if now.since(checked) > patience / 2 =>
            {
                let is_stuck = length.is_some_and(|before| 10 * self.len() >= 9 * before);
                let is_proven = shed_within(20) || now.since(oldest) >= patience;
                self.state = match is_stuck && is_proven {
                    true => State::Standing { since: now },
                    false => State::Calm {
                        checked: now,
                        length: Some(self.len()),
                    },
                };
            }
            _ => {}
        }
    }
}
