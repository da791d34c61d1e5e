use std::time::Duration;

use crate::Timestamp;

/// A setting that an operator has overridden, for a time or until it is cleared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expiring<T> {
    /// What is set.
    pub value: T,
    /// When it ends, which is [`Timestamp::MAX`] if it must be cleared.
    pub until: Timestamp,
}

impl<T> Expiring<T> {
    /// An override that lasts for `ttl` from `now`, or with `None` until it is cleared.
    pub fn new(value: T, ttl: Option<Duration>, now: Timestamp) -> Self {
        let until = ttl.map_or(Timestamp::MAX, |ttl| now + ttl);
        Self { value, until }
    }

    /// Whether its time is up.
    #[inline]
    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.until <= now
    }

    /// How long it still lasts, unless that is until it is cleared.
    pub fn expires_in(&self, now: Timestamp) -> Option<Duration> {
        (self.until != Timestamp::MAX).then(|| self.until.since(now))
    }
}
