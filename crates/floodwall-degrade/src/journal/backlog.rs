//! Whose turn it is. A lane is the writes that must run in order, and has one turn at a time.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Duration;

use floodwall_core::{Name, Timestamp};

/// A digest of a tier's name and an `order_by` value. A collision only orders more than it need.
pub(crate) type OrderingKey = i64;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(crate) struct Backlog {
    /// The positions, in order, of the writes in each lane that is lined up or having its turn.
    lanes: HashMap<OrderingKey, VecDeque<i64>>,
    tiers: HashMap<Name, TierQueue>,
    tickets: u64,
    /// When a turn last ended. New lanes are due then, and so cannot starve older ones.
    last_turn: Timestamp,
}

/// One tier's lanes. Each tier has its own, so that one that is off holds up no other.
#[derive(Debug, Default)]
struct TierQueue {
    /// By the time they are due, and then first come, first served.
    lanes: BTreeMap<(Timestamp, u64), OrderingKey>,
    paused_until: Timestamp,
    pause: Duration,
}

/// What a turn showed about the service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Health {
    /// It answered the write.
    Good,
    /// It refused the write or failed.
    Poor,
    /// It was not asked.
    Unknown,
}

impl Backlog {
    pub(crate) fn add(&mut self, tier: &Name, lane: OrderingKey, position: i64) {
        if !self.lanes.contains_key(&lane) {
            self.line_up(tier, lane, self.last_turn);
        }
        let waiting = self.lanes.entry(lane).or_default();
        waiting.insert(waiting.partition_point(|&other| other < position), position);
    }

    pub(crate) fn remove(&mut self, lane: OrderingKey, position: i64) {
        if let Some(waiting) = self.lanes.get_mut(&lane)
            && let Ok(at) = waiting.binary_search(&position)
        {
            waiting.remove(at);
        }
    }

    /// The position of the oldest write that waits in `lane`.
    pub(crate) fn first(&self, lane: OrderingKey) -> Option<i64> {
        self.lanes.get(&lane)?.front().copied()
    }

    /// Starts the next turn, or says when one is due. Each must be followed by [`Self::end_turn`].
    pub(crate) fn next_turn(&mut self, now: Timestamp) -> Result<(Name, OrderingKey), Timestamp> {
        let lines = self.tiers.iter_mut().filter_map(|(tier, line)| {
            let first = line.lanes.first_entry()?;
            let &(due, ticket) = first.key();
            Some(((due.max(line.paused_until).max(now), ticket), tier, first))
        });
        match lines.min_by_key(|&(place, ..)| place) {
            Some(((due, _), ..)) if due > now => Err(due),
            Some((_, tier, first)) => Ok((tier.clone(), first.remove())),
            None => Err(Timestamp::MAX),
        }
    }

    /// Lines the lane up again, to be due after `delay`, and pauses a tier that is in poor health.
    pub(crate) fn end_turn(
        &mut self,
        (tier, lane): (&Name, OrderingKey),
        health: Health,
        delay: Duration,
        now: Timestamp,
    ) {
        self.last_turn = now;
        if self.first(lane).is_some() {
            self.line_up(tier, lane, now + delay);
        } else {
            self.lanes.remove(&lane);
        }
        let line = self.tiers.entry(tier.clone()).or_default();
        match health {
            Health::Good => line.pause = Duration::ZERO,
            Health::Poor if now >= line.paused_until => {
                line.pause = (line.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
                line.paused_until = now + line.pause;
            }
            Health::Poor | Health::Unknown => {}
        }
    }

    /// Ends every tier's pause.
    pub(crate) fn resume(&mut self) {
        for line in self.tiers.values_mut() {
            (line.paused_until, line.pause) = (Timestamp::EPOCH, Duration::ZERO);
        }
    }

    fn line_up(&mut self, tier: &Name, lane: OrderingKey, due: Timestamp) {
        self.tickets += 1;
        let line = self.tiers.entry(tier.clone()).or_default();
        line.lanes.insert((due, self.tickets), lane);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Timestamp = Timestamp::from_nanos(1);

    #[test]
    fn a_lane_has_one_turn_at_a_time_and_lanes_take_turns() {
        let (mut backlog, tier) = (Backlog::default(), Name::from("t"));
        for (lane, position) in [(1, 11), (1, 10), (2, 12)] {
            backlog.add(&tier, lane, position);
        }
        assert_eq!(backlog.next_turn(START), Ok((tier.clone(), 1)));
        assert_eq!(backlog.first(1), Some(10));
        backlog.remove(1, 10);
        backlog.end_turn((&tier, 1), Health::Good, Duration::ZERO, START);
        backlog.add(&tier, 3, 13);
        for lane in [2, 1, 3] {
            assert_eq!(backlog.next_turn(START), Ok((tier.clone(), lane)));
        }
        backlog.add(&tier, 1, 14);
        assert_eq!(backlog.next_turn(START), Err(Timestamp::MAX));
    }

    #[test]
    fn a_tier_in_poor_health_pauses_ever_longer_and_holds_up_no_other() {
        let (mut backlog, off, on) = (Backlog::default(), Name::from("off"), Name::from("on"));
        backlog.add(&off, 0, 0);
        let mut now = START;
        for (lane, millis) in (1..).zip([50, 100, 200, 400, 800, 1600, 2000, 2000]) {
            assert_eq!(backlog.next_turn(now), Ok((off.clone(), 0)));
            backlog.end_turn((&off, 0), Health::Poor, Duration::ZERO, now);
            let due = backlog.next_turn(now).unwrap_err();
            assert_eq!(due.since(now), Duration::from_millis(millis));
            backlog.add(&on, lane, lane);
            assert_eq!(backlog.next_turn(now), Ok((on.clone(), lane)));
            now = due;
        }
    }
}
