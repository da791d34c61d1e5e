//! Whose turn it is. A lane has one claim at a time.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::iter;

use floodwall_core::{Name, Timestamp};

use super::store::RowSummary;
use crate::journal::storage::{Oldest, TierBacklog};
use crate::journal::write::{OrderingKey, State};

#[derive(Debug, Default)]
pub(super) struct Backlog {
    /// Each waiting write under its key and its caller, and each set-aside one that is not
    /// overtaken under its key.
    order: BTreeSet<Oldest>,
    /// The lanes that are lined up or claimed.
    lanes: HashMap<OrderingKey, Place>,
    /// Each tier has its own line, so that one that is off holds up no other.
    tiers: HashMap<Name, TierQueue>,
    sequence: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    /// Under this key in its tier's line.
    LinedUp((Timestamp, u64)),
    /// With this token.
    Claimed(u64),
}

#[derive(Debug, Default)]
struct TierQueue {
    /// By the time they are due, and then first come, first served.
    lanes: BTreeMap<(Timestamp, u64), OrderingKey>,
    waiting: u64,
}

/// A lane that is claimed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct KeyClaim {
    pub(super) tier: Name,
    pub(super) lane: OrderingKey,
    pub(super) token: u64,
}

impl Backlog {
    /// A new lane is due at `due`.
    pub(super) fn add(&mut self, row: &RowSummary, due: Timestamp) {
        self.order.extend(entries(row));
        if row.state == State::Waiting {
            self.tiers.entry(row.tier.clone()).or_default().waiting += 1;
            if !self.lanes.contains_key(&row.lane) {
                self.line_up(&row.tier, row.lane, due);
            }
        }
    }

    /// The write that was behind this one is due at `now`, unless the lane is claimed.
    pub(super) fn remove(&mut self, row: &RowSummary, now: Timestamp) {
        let was_first = self.first(row.lane) == Some(row.position);
        for entry in entries(row) {
            self.order.remove(&entry);
        }
        if row.state == State::Waiting {
            self.tiers.entry(row.tier.clone()).or_default().waiting -= 1;
            if was_first && !matches!(self.lanes.get(&row.lane), Some(Place::Claimed(_))) {
                self.line_up(&row.tier, row.lane, now);
            }
        }
    }

    /// The first entry of each kind that `subject` has.
    pub(super) fn oldest(&self, subject: u64) -> impl Iterator<Item = Oldest> {
        let from = move |scheme, is_set_aside, position| {
            let start = Oldest {
                subject,
                scheme,
                is_set_aside,
                position,
            };
            (self.order.range(start..).next().copied()).filter(|next| next.subject == subject)
        };
        iter::successors(from(0, false, 0), move |last| {
            from(last.scheme, last.is_set_aside, u64::MAX)
        })
    }

    /// The positions from `oldest` on, of its kind, that are below `before`.
    pub(super) fn positions(&self, oldest: Oldest, before: u64) -> Vec<u64> {
        let end = Oldest {
            position: before.max(oldest.position),
            ..oldest
        };
        (self.order.range(oldest..end).map(|entry| entry.position)).collect()
    }

    pub(super) fn waiting_by_tier(&self) -> Vec<TierBacklog> {
        let tiers = self.tiers.iter().filter(|(_, queue)| queue.waiting > 0);
        (tiers.map(|(name, queue)| TierBacklog {
            tier: name.clone(),
            waiting: queue.waiting,
            is_attended: false,
        }))
        .collect()
    }

    /// Claims the tier's next lane and gives its first position, or says when one is due.
    pub(super) fn claim(
        &mut self,
        tier: &Name,
        now: Timestamp,
    ) -> Result<(KeyClaim, u64), Option<Timestamp>> {
        let queue = self.tiers.get_mut(tier).ok_or(None)?;
        let next = queue.lanes.first_entry().ok_or(None)?;
        let &(due, token) = next.key();
        if due > now {
            return Err(Some(due));
        }
        let (tier, lane) = (tier.clone(), next.remove());
        let position = self.first(lane).ok_or(Some(now))?;
        self.lanes.insert(lane, Place::Claimed(token));
        Ok((KeyClaim { tier, lane, token }, position))
    }

    /// Has the lane be due at `due`, and says whether the claim was still held.
    pub(super) fn release(&mut self, claim: &KeyClaim, due: Timestamp) -> bool {
        let is_held = self.lanes.get(&claim.lane) == Some(&Place::Claimed(claim.token));
        if is_held {
            self.line_up(&claim.tier, claim.lane, due);
        }
        is_held
    }

    fn first(&self, lane: OrderingKey) -> Option<u64> {
        let mut kinds = self.oldest(lane.key);
        let first = kinds.find(|kind| kind.scheme == lane.scheme && !kind.is_set_aside)?;
        Some(first.position)
    }

    /// Gives the lane a new place, or forgets it if it is empty.
    fn line_up(&mut self, tier: &Name, lane: OrderingKey, due: Timestamp) {
        let is_empty = self.first(lane).is_none();
        let queue = self.tiers.entry(tier.clone()).or_default();
        if let Some(Place::LinedUp(place)) = self.lanes.remove(&lane) {
            queue.lanes.remove(&place);
        }
        if !is_empty {
            self.sequence += 1;
            queue.lanes.insert((due, self.sequence), lane);
            (self.lanes).insert(lane, Place::LinedUp((due, self.sequence)));
        }
    }
}

fn entries(row: &RowSummary) -> impl Iterator<Item = Oldest> {
    row.subjects().map(|subject| Oldest {
        subject,
        scheme: row.lane.scheme,
        is_set_aside: row.state != State::Waiting,
        position: row.position,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::from_nanos(1);

    fn row(key: u64, position: u64) -> RowSummary {
        RowSummary {
            position,
            tier: "t".into(),
            lane: OrderingKey { key, scheme: 7 },
            caller: 9,
            size: 0,
            state: State::Waiting,
        }
    }

    #[test]
    fn a_lane_has_one_claim_at_a_time_and_lanes_take_turns() {
        let (mut backlog, tier) = (Backlog::default(), Name::from("t"));
        for (key, position) in [(1, 11), (1, 10), (2, 12)] {
            backlog.add(&row(key, position), NOW);
        }
        let (claim, position) = backlog.claim(&tier, NOW).unwrap();
        assert_eq!(position, 10);
        backlog.remove(&row(1, 10), NOW);
        assert!(backlog.release(&claim, NOW));
        backlog.add(&row(3, 13), NOW);
        for position in [12, 11, 13] {
            assert_eq!(backlog.claim(&tier, NOW).unwrap().1, position);
        }
        assert!(!backlog.release(&claim, NOW));
        backlog.add(&row(1, 14), NOW);
        assert_eq!(backlog.claim(&tier, NOW), Err(None));
        assert!(backlog.oldest(9).map(|first| first.position).eq([11]));
    }
}
