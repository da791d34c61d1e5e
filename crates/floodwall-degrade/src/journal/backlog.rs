//! Whose turn it is. A lane is the writes that must run in order, and has one turn at a time.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use floodwall_core::{Name, Timestamp};

/// A digest of a tier's name and an `order_by` value. A collision only orders more than it need.
pub(super) type Lane = i64;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(super) struct Backlog {
    /// How many writes wait in each lane that is lined up or having its turn.
    lanes: HashMap<Lane, u32>,
    tiers: HashMap<Name, Line>,
    tickets: u64,
    /// When a turn last ended. New lanes are due then, and so cannot starve older ones.
    last_turn: Timestamp,
}

/// One tier's lanes. Each tier has its own, so that one that is off holds up no other.
#[derive(Debug, Default)]
struct Line {
    /// By the time they are due, and then first come, first served.
    lanes: BTreeMap<(Timestamp, u64), Lane>,
    paused_until: Timestamp,
    pause: Duration,
}

/// What a turn showed about the service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Health {
    /// It answered the write.
    Good,
    /// It refused the write or failed.
    Poor,
    /// It was not asked.
    Unknown,
}

impl Backlog {
    pub(super) fn add(&mut self, tier: &Name, lane: Lane) {
        match self.lanes.get_mut(&lane) {
            Some(waiting) => *waiting += 1,
            None => {
                self.lanes.insert(lane, 1);
                self.line_up(tier, lane, self.last_turn);
            }
        }
    }

    pub(super) fn remove(&mut self, lane: Lane) {
        if let Some(waiting) = self.lanes.get_mut(&lane) {
            *waiting = waiting.saturating_sub(1);
        }
    }

    pub(super) fn has_waiting(&self, lane: Lane) -> bool {
        self.lanes.get(&lane).is_some_and(|&waiting| waiting > 0)
    }

    /// Starts the next turn, or says when one is due. Each must be followed by [`Self::end_turn`].
    pub(super) fn next_turn(&mut self, now: Timestamp) -> Result<(Name, Lane), Timestamp> {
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
    pub(super) fn end_turn(
        &mut self,
        (tier, lane): (&Name, Lane),
        health: Health,
        delay: Duration,
        now: Timestamp,
    ) {
        self.last_turn = now;
        if self.has_waiting(lane) {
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
    pub(super) fn resume(&mut self) {
        for line in self.tiers.values_mut() {
            (line.paused_until, line.pause) = (Timestamp::EPOCH, Duration::ZERO);
        }
    }

    fn line_up(&mut self, tier: &Name, lane: Lane, due: Timestamp) {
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
        [1, 1, 2]
            .into_iter()
            .for_each(|lane| backlog.add(&tier, lane));
        assert_eq!(backlog.next_turn(START), Ok((tier.clone(), 1)));
        backlog.remove(1);
        backlog.end_turn((&tier, 1), Health::Good, Duration::ZERO, START);
        backlog.add(&tier, 3);
        for lane in [2, 1, 3] {
            assert_eq!(backlog.next_turn(START), Ok((tier.clone(), lane)));
        }
        backlog.add(&tier, 1);
        assert_eq!(backlog.next_turn(START), Err(Timestamp::MAX));
    }

    #[test]
    fn a_tier_in_poor_health_pauses_ever_longer_and_holds_up_no_other() {
        let (mut backlog, off, on) = (Backlog::default(), Name::from("off"), Name::from("on"));
        backlog.add(&off, 0);
        let mut now = START;
        for (lane, millis) in (1..).zip([50, 100, 200, 400, 800, 1600, 2000, 2000]) {
            assert_eq!(backlog.next_turn(now), Ok((off.clone(), 0)));
            backlog.end_turn((&off, 0), Health::Poor, Duration::ZERO, now);
            let due = backlog.next_turn(now).unwrap_err();
            assert_eq!(due.since(now), Duration::from_millis(millis));
            backlog.add(&on, lane);
            assert_eq!(backlog.next_turn(now), Ok((on.clone(), lane)));
            now = due;
        }
    }
}
