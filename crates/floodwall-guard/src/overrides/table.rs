//! The overrides that a node keeps track of, and what puts them in force.
//!
//! A new override of the fleet's replaces a node's own. One that the node makes later stands in front
//! of the fleet's, which comes back when that ends. An override whose rule is missing, or which does
//! not fit the policy, waits for a reload that changes that.

use std::time::Duration;

use floodwall_core::__private::Expiring;
use floodwall_core::Timestamp;

use super::entry::{Target, Value};
use super::rules::AllRules;

/// How long before the end of a node's own override the fleet's is put in its place, so that no
/// request falls between the two.
const HANDOVER: Duration = Duration::from_millis(300);

#[derive(Default)]
pub(super) struct Table {
    pub(super) rules: AllRules,
    /// In the order in which they were made.
    pub(super) overrides: Vec<Kept>,
}

/// One override that is kept track of.
#[derive(Clone, Debug, PartialEq)]
pub struct Kept {
    pub(super) id: u32,
    /// What it is of.
    pub target: Target,
    /// What it sets, and until when.
    pub setting: Expiring<Value>,
    /// Who set it.
    pub by: String,
    /// Whether it is the fleet's, or else this node's own.
    pub is_fleet: bool,
    /// When it was made, in milliseconds since 1970.
    pub(super) at: u64,
    pub(super) state: State,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum State {
    /// It is to replace whatever is set.
    New,
    /// It is to be set as soon as nothing else is.
    Behind,
    InForce,
    /// Whoever set it on this node also ends it.
    SetElsewhere,
    /// It could not be set, and is tried again when something has changed.
    Unfit,
    /// The fleet has it, and an operator has cleared it on this node.
    Dismissed,
}

impl Kept {
    pub(super) fn is_in_force(&self) -> bool {
        matches!(self.state, State::InForce | State::SetElsewhere)
    }
}

impl Table {
    /// Brings the rules in line with the overrides. `has_changed` says that the rules have.
    pub(super) fn enforce(&mut self, now: Timestamp, mut has_changed: bool) {
        self.remove(|kept| kept.setting.has_expired(now));
        self.hand_over(now + HANDOVER);
        // One override can rest on another, as a percentage does on its parent's rate.
        loop {
            let (rules, mut has_set) = (&self.rules, false);
            self.overrides.retain_mut(|kept| {
                let Some(present) = rules.get(&kept.target) else {
                    let was_in_force = kept.is_in_force();
                    kept.state = if was_in_force {
                        State::Behind
                    } else {
                        kept.state
                    };
                    return kept.is_fleet || !was_in_force;
                };
                if kept.is_in_force() && present.as_ref() != Some(&kept.setting.value) {
                    kept.state = State::Behind;
                    if !kept.is_fleet {
                        return false;
                    }
                }
                let is_due = match kept.state {
                    State::New => true,
                    State::Behind => present.is_none(),
                    State::Unfit => present.is_none() && has_changed,
                    _ => false,
                };
                has_set |= is_due && set(rules, kept, now);
                true
            });
            if !has_set {
                return;
            }
            has_changed = true;
        }
    }

    /// Has the fleet's overrides replace those of the node's own that end by `soon`.
    fn hand_over(&mut self, soon: Timestamp) {
        let ending =
            (self.overrides.iter()).filter(|own| !own.is_fleet && own.setting.has_expired(soon));
        for target in ending.map(|own| own.target.clone()).collect::<Vec<_>>() {
            let is_next = |kept: &Kept| {
                kept.is_fleet
                    && kept.state == State::Behind
                    && kept.target == target
                    && !kept.setting.has_expired(soon)
            };
            if self.overrides.iter().any(is_next) {
                self.make_way(&target, State::New);
            }
        }
    }

    /// Forgets the overrides for which `goes` holds, and ends those that this table has set.
    pub(super) fn remove(&mut self, goes: impl Fn(&Kept) -> bool) {
        for kept in self.overrides.extract_if(.., |kept| goes(kept)) {
            let is_still_set =
                || self.rules.get(&kept.target) == Some(Some(kept.setting.value.clone()));
            if kept.state == State::InForce && is_still_set() {
                self.rules.clear(&kept.target);
            }
        }
    }

    /// Takes account of `target` being set or cleared by other means. The node's own overrides of it
    /// are over, and the fleet's come to be in `state`.
    pub(super) fn make_way(&mut self, target: &Target, state: State) {
        self.overrides.retain_mut(|kept| {
            if !target.covers(&kept.target) {
                return true;
            }
            kept.state = state;
            kept.is_fleet
        });
    }

    /// Whether anything can become due as time passes.
    pub(super) fn needs_watching(&self) -> bool {
        (self.overrides.iter()).any(|kept| kept.state != State::SetElsewhere)
    }
}

fn set(rules: &AllRules, kept: &mut Kept, now: Timestamp) -> bool {
    let Kept {
        target,
        setting,
        by,
        is_fleet,
        ..
    } = &*kept;
    let (result, value) = (
        rules.set(target, &setting.value, setting.expires_in(now)),
        &setting.value,
    );
    // A circuit's key can be a credential.
    let target = match target {
        Target::Circuit(breaker, _) => &Target::Circuit(breaker.clone(), Vec::new()),
        other => other,
    };
    match &result {
        Ok(()) => tracing::warn!(?target, ?value, ?by, is_fleet, "an override is in force"),
        Err(_) if kept.state == State::Unfit => {}
        Err(error) => tracing::error!(
            ?target,
            ?value,
            ?by,
            error,
            "an override does not fit this node"
        ),
    }
    if result.is_err() && kept.state == State::New {
        // What it was to replace is no longer kept track of, and so would never end.
        rules.clear(&kept.target);
    }
    kept.state = if result.is_ok() {
        State::InForce
    } else {
        State::Unfit
    };
    result.is_ok()
}
