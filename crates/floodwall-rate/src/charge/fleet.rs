//! The part of a decision that a shared store has a say in.
//!
//! A request with fleet limits is ruled on twice. The first ruling charges nothing: it refuses if
//! the node alone can tell that it must, and otherwise leaves the reservation pending. The store is
//! then charged, and the second ruling judges the state that it found beside the node's own limits.
//! If that refuses, the store's tabs are dropped, which gives their charges back.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use floodwall_core::{Call, Reason, Rejection};
use smallvec::SmallVec;

use super::line::{Line, Refusal};
use super::{Charge, Claim, Metering, Reservation};
use crate::SharedStore;
use crate::algorithm::{Meter, Now, Plan, saturate};
use crate::backend::{KeyRequest, RemoteRate, RemoteState, Reply};
use crate::store::Account;

/// The retry time if the store refuses what its statement seems to allow, by a rounding.
const MOMENT: u64 = 1_000_000;

/// A charge's fleet claims, during one ruling.
pub(super) struct Fleet {
    matters: Vec<Matter>,
    /// The node's own accounts, by line, while the store's stand in for them.
    set_aside: SmallVec<[(usize, Account); 1]>,
}

/// One claim's business with a store.
#[derive(Debug)]
pub(super) struct Matter {
    line: usize,
    store: SharedStore,
    entry: Arc<KeyRequest>,
    reply: Option<Reply>,
}

/// A charge that waits for a store's replies.
#[derive(Debug)]
pub(super) struct Pending {
    charge: Charge<'static, 'static>,
    call: Call,
    /// The wait that the other limits demand.
    after: u64,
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
        let mut pending = Box::new(Pending {
            charge: charge.to_owned(),
            call,
            after,
        });
        pending.charge.replied = self.matters;
        pending
    }
}

impl Matter {
    /// `line` has a new account under the fleet's plans.
    fn new(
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

    fn is_open(&self) -> bool {
        matches!(self.reply, None | Some(Reply::Remembered(_)))
    }

    fn inform(&self, line: &mut Line, now: Now) {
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

    /// Asks the stores, and rules again.
    pub(super) async fn resolve(mut self: Box<Self>) -> Result<Reservation<'static>, Rejection> {
        let matters = &mut self.charge.replied;
        while let Some(first) = matters.iter().find(|matter| matter.is_open()) {
            let store = first.store.clone();
            let is_asked = |matter: &Matter| matter.is_open() && matter.store == store;
            let asked = matters.iter().filter(|matter| is_asked(matter));
            let entries = asked.map(|matter| Arc::clone(&matter.entry)).collect();
            let mut replies = Arc::clone(&store.0)
                .charge(entries, self.after)
                .await
                .into_iter();
            for matter in matters.iter_mut().filter(|matter| is_asked(matter)) {
                matter.reply = replies.next().or(Some(Reply::Local));
            }
        }
        let now = self.charge.claims[0].limit.clock().now();
        self.charge.reserve(self.call, now)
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
