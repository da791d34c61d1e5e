//! The part of a decision that a shared store has a say in.
//!
//! A request with fleet limits is ruled on twice. The first ruling charges nothing: it refuses if
//! the node alone can tell that it must, and otherwise leaves the reservation pending. The store is
//! then charged, and the second ruling judges the state that it found beside the node's own limits.
//! If that refuses, the remote charges are dropped, which gives them back.

use std::mem;

use floodwall_core::{Call, Reason};
use smallvec::SmallVec;

use super::claim_state::{ClaimState, Refusal};
use super::claims::SavedCharge;
use super::store_request::StoreRequest;
use super::{Charge, Claim, Metering};
use crate::algorithm::{Meter, Now};
use crate::backend::Reply;
use crate::store::Account;

/// The retry time if the store refuses what its state seems to allow, by a rounding.
const MOMENT: u64 = 1_000_000;

/// A charge's fleet claims, during one ruling.
pub(super) struct Fleet {
    requests: Vec<StoreRequest>,
    /// The node's own accounts, by claim, while the store's stand in for them.
    set_aside: SmallVec<[(usize, Account); 1]>,
}

/// A charge that waits for a store's replies.
#[derive(Debug)]
pub(super) struct Pending {
    pub(super) charge: SavedCharge,
    pub(super) requests: Vec<StoreRequest>,
    pub(super) call: Call,
    /// The wait that the other limits demand.
    pub(super) after: u64,
}

impl Fleet {
    /// Gives each fleet claim the account that is known so far. `replied` is from an earlier ruling.
    #[inline(never)]
    pub(super) fn open(
        charge: &Charge<'_, '_>,
        mut replied: Vec<StoreRequest>,
        states: &mut [ClaimState],
        now: Now,
        timeout: u64,
    ) -> Box<Self> {
        let mut fleet = Box::new(Self {
            requests: Vec::new(),
            set_aside: SmallVec::new(),
        });
        let patient_claims = states.iter().filter(|state| state.max_wait > 0).count();
        for (index, state) in states.iter_mut().enumerate() {
            let others_delay = patient_claims > usize::from(state.max_wait > 0);
            let is_limited = !state.account.meters.is_empty();
            let Some(store) = state.settings.config.store.clone().filter(|_| is_limited) else {
                continue;
            };
            let known = replied.iter().position(|request| request.claim == index);
            let known = known.map(|place| replied.swap_remove(place));
            if !known
                .as_ref()
                .is_some_and(|request| matches!(request.reply, Some(Reply::Local)))
            {
                let (own, plans) = (
                    mem::take(&mut state.account),
                    state.settings.fleet_plans(&state.terms),
                );
                state.account.meters = plans.iter().copied().map(Meter::new).collect();
                state.account.paused_until = own.paused_until;
                state.allow_wait(charge.patient, charge.waited);
                fleet.set_aside.push((index, own));
            }
            let request = known.unwrap_or_else(|| {
                StoreRequest::new(
                    store,
                    &charge.claims,
                    index,
                    state,
                    now,
                    timeout,
                    others_delay,
                )
            });
            request.inform(state, now);
            fleet.requests.push(request);
        }
        fleet
    }

    /// Whether the store must be asked, given the request's wait on what is known.
    pub(super) fn must_ask(&self, states: &[ClaimState], wait: Option<u64>, now: Now) -> bool {
        let mut open = self.requests.iter().filter(|request| request.is_open());
        open.any(|request| wait.is_some() || states[request.claim].begins_ban(now))
    }

    /// Hands the remote charges to their claims, and gives the wait unless the store has refused after all.
    pub(super) fn conclude(
        &mut self,
        states: &mut [ClaimState],
        mut wait: Option<u64>,
    ) -> Option<u64> {
        for request in &mut self.requests {
            let state = &mut states[request.claim];
            match request.reply.take() {
                Some(Reply::Charged(_, remote)) => state.remote = Some(remote),
                // The store was not asked, so there is no quota to announce.
                None => state.account.meters.clear(),
                Some(Reply::Uncharged(remote)) if remote.balances.is_empty() => {
                    state.account.meters.clear()
                }
                Some(Reply::Uncharged(_)) if wait.is_some() && state.is_enforced() => {
                    state.answer = Err(Refusal::by_store(Reason::RateLimited, Some(MOMENT)));
                    wait = None;
                }
                _ => {}
            }
        }
        wait
    }

    /// Gives the claims the node's own accounts back.
    pub(super) fn restore(&mut self, states: &mut [ClaimState]) {
        for (index, account) in self.set_aside.drain(..) {
            states[index].account = account;
        }
    }

    /// Lets an operator reset a refused key by its id.
    pub(super) fn locate_refused(&self, claims: &[Claim<'_, '_>], states: &[ClaimState]) {
        for StoreRequest { claim, entry, .. } in &self.requests {
            if states[*claim].answer.is_err() {
                let hot_keys = &claims[*claim].limit.0.hot_keys;
                hot_keys.locate(states[*claim].fingerprint, &entry.address);
            }
        }
    }

    pub(super) fn into_pending(
        self,
        charge: &Charge<'_, '_>,
        states: &[ClaimState],
        call: Call,
    ) -> Box<Pending> {
        let is_open = |index| {
            self.requests
                .iter()
                .any(|request| request.claim == index && request.is_open())
        };
        let others = states
            .iter()
            .enumerate()
            .filter(|&(index, state)| state.is_enforced() && !is_open(index));
        let after = others
            .filter_map(|(_, state)| state.answer.ok())
            .max()
            .unwrap_or(0);
        Box::new(Pending {
            charge: charge.save(),
            requests: self.requests,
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
