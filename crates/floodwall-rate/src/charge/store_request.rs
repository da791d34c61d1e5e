use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Claim;
use super::line::Line;
use crate::SharedStore;
use crate::algorithm::{Meter, Now, Plan, saturate};
use crate::backend::{KeyRequest, RemoteRate, RemoteState, Reply};
use crate::store::Account;

/// What one claim asks of a store, and the reply.
#[derive(Debug)]
pub(super) struct Matter {
    pub(super) line: usize,
    pub(super) store: SharedStore,
    pub(super) entry: Arc<KeyRequest>,
    pub(super) reply: Option<Reply>,
}

impl Matter {
    /// `line` has a new account under the fleet's plans.
    pub(super) fn new(
        store: SharedStore,
        claims: &[Claim<'_, '_>],
        index: usize,
        line: &Line,
        now: Now,
        timeout: u64,
        others_delay: bool,
    ) -> Self {
        let (limit, key, config) = (
            &claims[index].limit.0,
            claims[index].key.parts(),
            &line.settings.config,
        );
        let root_parts = root(claims, index).key.parts().len();
        let name = config.name.as_deref().unwrap_or_default();
        let entry = Arc::new(KeyRequest {
            address: store.0.address(name, key, root_parts),
            gauges: line
                .account
                .meters
                .iter()
                .map(|meter| RemoteRate(meter.plan))
                .collect(),
            // As in memory, a key with a rate of its own changes over with its next request.
            gauges_age: match line.terms.has_own_rate {
                true => 0,
                false => now.steady.saturating_sub(limit.rate_since.load(Relaxed)),
            },
            cost: line.cost,
            enforced: line.is_enforced(),
            max_wait: line.max_wait,
            timeout,
            others_delay,
            ban: saturate(config.ban.as_nanos()),
            bans_by_answers: line.settings.bans_by_answers(),
            pause: line.account.pause(now),
        });
        let reply = match entry
            .gauges
            .iter()
            .all(|gauge| gauge.0.fits(entry.cost.max(1)))
        {
            true => Arc::clone(&store.0).recall(&entry),
            false => Some(Reply::Uncharged(RemoteState::default())),
        };
        Self {
            line: index,
            store,
            entry,
            reply,
        }
    }

    pub(super) fn is_open(&self) -> bool {
        matches!(self.reply, None | Some(Reply::Remembered(_)))
    }

    pub(super) fn inform(&self, line: &mut Line, now: Now) {
        let statement = match &self.reply {
            None | Some(Reply::Local) => return,
            Some(reply @ (Reply::Allow | Reply::Reject)) => {
                line.is_unavailable = matches!(reply, Reply::Reject);
                return line.account.meters.clear();
            }
            Some(
                Reply::Charged(statement, _)
                | Reply::Uncharged(statement)
                | Reply::Remembered(statement),
            ) => statement,
        };
        let plans = self.entry.gauges.iter().map(|gauge| gauge.0);
        let meter =
            |(index, plan): (usize, Plan)| Meter::with_balance(plan, statement.balances.get(index));
        line.account = Account {
            meters: plans.enumerate().map(meter).collect(),
            banned_until: statement.banned_until,
            paused_until: statement.now.saturating_add(line.account.pause(now)),
            ..Account::default()
        };
        line.is_counted_out = statement.begins_ban;
        line.skew = Some(statement.now.wrapping_sub(now.steady));
    }
}

/// The outermost fleet claim that the one at `index` is within.
fn root<'a, 'l, 'k>(claims: &'a [Claim<'l, 'k>], index: usize) -> &'a Claim<'l, 'k> {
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
