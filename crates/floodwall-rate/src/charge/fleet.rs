//! The part of a decision that a shared store has a say in.
//!
//! A request with fleet limits is ruled on twice. The first ruling charges nothing: it refuses if
//! the node alone can tell that it must, and otherwise leaves the reservation pending. The store is
//! then charged, and the second ruling judges the state that it found beside the node's own limits.
//! If that refuses, the store's tabs are dropped, which gives their charges back.

use std::mem;

use floodwall_core::{Call, Reason};
use smallvec::SmallVec;

use super::claims::SavedCharge;
use super::line::{Line, Refusal};
use super::store_request::Matter;
use super::{Charge, Claim, Metering};
use crate::algorithm::{Meter, Now};
use crate::backend::Reply;
use crate::store::Account;

/// The retry time if the store refuses what its statement seems to allow, by a rounding.
const MOMENT: u64 = 1_000_000;

/// A charge's fleet claims, during one ruling.
pub(super) struct Fleet {
    matters: Vec<Matter>,
    /// The node's own accounts, by line, while the store's stand in for them.
    set_aside: SmallVec<[(usize, Account); 1]>,
}

/// A charge that waits for a store's replies.
#[derive(Debug)]
pub(super) struct Pending {
    pub(super) charge: SavedCharge,
    pub(super) matters: Vec<Matter>,
    pub(super) call: Call,
    /// The wait that the other limits demand.
    pub(super) after: u64,
}

impl Fleet {
    /// Gives each fleet line the account that is known so far. `replied` is from an earlier ruling.
    #[inline(never)]
    pub(super) fn open(
        charge: &Charge<'_, '_>,
        mut replied: Vec<Matter>,
        lines: &mut [Line],
        now: Now,
        timeout: u64,
    ) -> Box<Self> {
        let mut fleet = Box::new(Self {
            matters: Vec::new(),
            set_aside: SmallVec::new(),
        });
        let patient_lines = lines.iter().filter(|line| line.max_wait > 0).count();
        for (index, line) in lines.iter_mut().enumerate() {
            let others_delay = patient_lines > usize::from(line.max_wait > 0);
            let is_limited = !line.account.meters.is_empty();
            let Some(store) = line.settings.config.store.clone().filter(|_| is_limited) else {
                continue;
            };
            let known = replied.iter().position(|matter| matter.line == index);
            let known = known.map(|place| replied.swap_remove(place));
            if !known
                .as_ref()
                .is_some_and(|matter| matches!(matter.reply, Some(Reply::Local)))
            {
                let (own, plans) = (
                    mem::take(&mut line.account),
                    line.settings.fleet_plans(&line.terms),
                );
                line.account.meters = plans.iter().copied().map(Meter::new).collect();
                line.account.paused_until = own.paused_until;
                line.allow_wait(charge.patient, charge.waited);
                fleet.set_aside.push((index, own));
            }
            let matter = known.unwrap_or_else(|| {
                Matter::new(
                    store,
                    &charge.claims,
                    index,
                    line,
                    now,
                    timeout,
                    others_delay,
                )
            });
            matter.inform(line, now);
            fleet.matters.push(matter);
        }
        fleet
    }

    /// Whether the store must be asked, given the request's wait on what is known.
    pub(super) fn must_ask(&self, lines: &[Line], wait: Option<u64>, now: Now) -> bool {
        let mut open = self.matters.iter().filter(|matter| matter.is_open());
        open.any(|matter| wait.is_some() || lines[matter.line].begins_ban(now))
    }

    /// Hands the tabs to their lines, and gives the wait unless the store has refused after all.
    pub(super) fn conclude(&mut self, lines: &mut [Line], mut wait: Option<u64>) -> Option<u64> {
        for matter in &mut self.matters {
            let line = &mut lines[matter.line];
            match matter.reply.take() {
                Some(Reply::Charged(_, tab)) => line.tab = Some(tab),
                // The store was not asked, so there is no quota to announce.
                None => line.account.meters.clear(),
                Some(Reply::Uncharged(statement)) if statement.balances.is_empty() => {
                    line.account.meters.clear()
                }
                Some(Reply::Uncharged(_)) if wait.is_some() && line.is_enforced() => {
                    line.answer = Err(Refusal::by_store(Reason::RateLimited, Some(MOMENT)));
                    wait = None;
                }
                _ => {}
            }
        }
        wait
    }

    /// Gives the lines the node's own accounts back.
    pub(super) fn restore(&mut self, lines: &mut [Line]) {
        for (index, account) in self.set_aside.drain(..) {
            lines[index].account = account;
        }
    }

    /// Lets an operator reset a refused key by its id.
    pub(super) fn locate_refused(&self, claims: &[Claim<'_, '_>], lines: &[Line]) {
        for Matter { line, entry, .. } in &self.matters {
            if lines[*line].answer.is_err() {
                let hot_keys = &claims[*line].limit.0.hot_keys;
                hot_keys.locate(lines[*line].fingerprint, &entry.address);
            }
        }
    }

    pub(super) fn into_pending(
        self,
        charge: &Charge<'_, '_>,
        lines: &[Line],
        call: Call,
    ) -> Box<Pending> {
        let is_open = |index| {
            self.matters
                .iter()
                .any(|matter| matter.line == index && matter.is_open())
        };
        let others = lines
            .iter()
            .enumerate()
            .filter(|&(index, line)| line.is_enforced() && !is_open(index));
        let after = others
            .filter_map(|(_, line)| line.answer.ok())
            .max()
            .unwrap_or(0);
        Box::new(Pending {
            charge: charge.save(),
            matters: self.matters,
            call,
            after,
        })
    }
}

impl Pending {
    /// How each claim is metered, and whether it is enforced.
    pub(super) fn meterings(&self) -> impl Iterator<Item = (Metering, bool)> {
        let claims = self.charge.claims.iter();
        claims.map(|claim| {
            (
                claim.metering,
                claim.outcome.0 == floodwall_core::Mode::Enforce,
            )
        })
    }
}
