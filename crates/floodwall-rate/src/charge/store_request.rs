use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Claim;
use super::claim_state::ClaimState;
use crate::SharedStore;
use crate::algorithm::{Meter, Now, Plan, saturate};
use crate::backend::{KeyRequest, RemoteRate, RemoteState, Reply};
use crate::store::Account;

/// What one claim asks of a store, and the reply.
#[derive(Debug)]
pub(super) struct StoreRequest {
    pub(super) claim: usize,
    pub(super) store: SharedStore,
    pub(super) entry: Arc<KeyRequest>,
    pub(super) reply: Option<Reply>,
}

impl StoreRequest {
    /// `state` has a new account under the fleet's plans.
    pub(super) fn new(
        store: SharedStore,
        claims: &[Claim<'_, '_>],
        index: usize,
        state: &ClaimState,
        now: Now,
        timeout: u64,
        others_delay: bool,
    ) -> Self {
        let (limit, key, config) = (
            &claims[index].limit.0,
            claims[index].key.parts(),
            &state.settings.config,
        );
        let root_parts = root(claims, index).key.parts().len();
        let name = config.name.as_deref().unwrap_or_default();
        let entry = Arc::new(KeyRequest {
            address: store.0.address(name, key, root_parts),
            rates: state
                .account
                .meters
                .iter()
                .map(|meter| RemoteRate(meter.plan))
                .collect(),
            // As in memory, a key with a rate of its own changes over with its next request.
            rates_age: match state.terms.has_own_rate {
                true => 0,
                false => now.steady.saturating_sub(limit.rate_since.load(Relaxed)),
            },
            cost: state.cost,
            enforced: state.is_enforced(),
            max_wait: state.max_wait,
            timeout,
            others_delay,
            ban: saturate(config.ban.as_nanos()),
            bans_by_answers: state.settings.bans_by_answers(),
            pause: state.account.pause(now),
            on_error: config.on_error,
            bound: state.settings.key_bound(),
        });
        let reply = match entry
            .rates
            .iter()
            .all(|rate| rate.0.fits(entry.cost.max(1)))
        {
            true => Arc::clone(&store.0).recall(&entry),
            false => Some(Reply::Uncharged(RemoteState::default())),
        };
        Self {
            claim: index,
            store,
            entry,
            reply,
        }
    }

    pub(super) fn is_open(&self) -> bool {
        matches!(self.reply, None | Some(Reply::Remembered(_)))
    }

    pub(super) fn inform(&self, state: &mut ClaimState, now: Now) {
        let remote = match &self.reply {
            None | Some(Reply::Local) => return,
            Some(reply @ (Reply::Allow | Reply::Reject)) => {
                state.is_unavailable = matches!(reply, Reply::Reject);
                return state.account.meters.clear();
            }
            Some(
                Reply::Charged(remote, _) | Reply::Uncharged(remote) | Reply::Remembered(remote),
            ) => remote,
        };
        let plans = self.entry.rates.iter().map(|rate| rate.0);
        let meter =
            |(index, plan): (usize, Plan)| Meter::with_balance(plan, remote.balances.get(index));
        state.account = Account {
            meters: plans.enumerate().map(meter).collect(),
            banned_until: remote.banned_until,
            paused_until: (remote.now.saturating_add(state.account.pause(now)))
                .max(remote.paused_until),
            ..Account::default()
        };
        state.is_counted_out = remote.begins_ban;
        state.skew = Some(remote.now.wrapping_sub(now.steady));
    }
}

/// The outermost fleet claim that the one at `index` is within.
pub(super) fn root<'a, 'l, 'k>(claims: &'a [Claim<'l, 'k>], index: usize) -> &'a Claim<'l, 'k> {
    let parent = claims[index].parent_before(index);
    let shared = parent.filter(|&parent| {
        claims[parent]
            .limit
            .0
            .settings
            .load()
            .config
            .store
            .is_some()
    });
    shared.map_or(&claims[index], |parent| root(claims, parent))
}
