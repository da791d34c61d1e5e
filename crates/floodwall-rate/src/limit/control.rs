//! Looking at one key, and changing it by hand.

use std::time::Duration;

use floodwall_core::{Key, Quota, Timestamp};

use super::{KeyId, RateLimit};
use crate::settings::fold_case;
use crate::store::Account;

impl RateLimit {
    /// What is left of the shared budget. See [`quota_for`](Self::quota_for).
    pub fn quota(&self) -> Option<Quota> {
        self.quota_for(Key::new())
    }

    /// What `key` has left of the rate with least left, or `None` if it is unlimited. Looking
    /// spends nothing.
    ///
    /// A rate that comes from the app or a parent is known only while the key is remembered.
    pub fn quota_for<'k>(&self, key: impl Into<Key<'k>>) -> Option<Quota> {
        let (key, settings) = (key.into(), self.0.settings.load());
        let terms = settings.terms(&key, &[], None);
        let plans = settings.plans_for(&terms);
        self.0.with_account(self.key_id(key).0, |account, now| {
            let mut copy = account.clone();
            if !terms.orphaned && (copy.follows(&settings.plans) || *plans != settings.plans) {
                copy.follow(&plans, now);
            }
            settings.quota(&copy, now)
        })
    }

    /// What stands for `key` in this limit, as in [`HotKey::id`](super::HotKey::id).
    pub fn key_id<'k>(&self, key: impl Into<Key<'k>>) -> KeyId {
        let mut key = key.into();
        if self.0.settings.load().config.ignore_case {
            fold_case(&mut key, usize::MAX);
        }
        KeyId(self.0.store.fingerprint(key.parts()))
    }

    /// Gives `key` its whole quota back, and ends its ban or pause.
    pub fn reset<'k>(&self, key: impl Into<Key<'k>>) {
        self.reset_id(self.key_id(key));
    }

    /// As [`reset`](Self::reset), for a key whose text is masked or cut short.
    pub fn reset_id(&self, key: KeyId) {
        self.0.with_account(key.0, |account, now| {
            let plans: Vec<_> = account.meters.iter().map(|meter| meter.plan).collect();
            *account = Account {
                open: account.open,
                ..Account::default()
            };
            account.follow(&plans, now);
        });
        tracing::info!(limit = self.name().as_deref(), "rate limit key reset");
    }

    /// Gives every key its whole quota back, and ends all bans and pauses.
    pub fn reset_all(&self) {
        self.0.store.shards().for_each(|shard| shard.lock().clear());
        tracing::info!(limit = self.name().as_deref(), "rate limit reset");
    }

    /// Ends the ban of `key`, and tells whether it had one. What it has spent stays spent.
    pub fn unban<'k>(&self, key: impl Into<Key<'k>>) -> bool {
        self.unban_id(self.key_id(key))
    }

    /// As [`unban`](Self::unban), for a key whose text is masked or cut short.
    pub fn unban_id(&self, key: KeyId) -> bool {
        let was_banned = self.0.with_account(key.0, |account, now| {
            std::mem::take(&mut account.banned_until) > now.steady
        });
        if was_banned {
            tracing::info!(limit = self.name().as_deref(), "rate limit key unbanned");
        }
        was_banned
    }

    /// Lets nothing through for `key` during this time, as an upstream's `Retry-After` does.
    pub fn pause<'k>(&self, key: impl Into<Key<'k>>, duration: Duration) {
        self.0.pause(self.key_id(key).0, duration);
    }
}

impl super::Inner {
    pub(super) fn pause(&self, fingerprint: u64, duration: Duration) {
        self.with_account(fingerprint, |account, now| {
            let until = Timestamp::from_nanos(now.steady) + duration;
            account.paused_until = account.paused_until.max(until.as_nanos());
        });
    }
}
