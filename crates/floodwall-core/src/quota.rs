use std::time::Duration;

use crate::Name;

/// How a server tells callers what is left of their quota.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum QuotaHeaders {
    /// It does not.
    #[default]
    None,
    /// `X-RateLimit-Limit`, `X-RateLimit-Remaining` and `X-RateLimit-Reset` (in seconds from now).
    XRateLimit,
    /// `RateLimit-Policy` and `RateLimit`, as in draft 10 of the IETF's RateLimit header fields.
    IetfDraft10,
}

/// What is left of one caller's quota, to be announced with a response.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quota {
    headers: QuotaHeaders,
    rule: Option<Name>,
    limit: u64,
    period: Duration,
    remaining: u64,
    reset: Duration,
}

impl Quota {
    /// An unspent quota of `limit` in each `period`, to be announced as `headers`.
    #[doc(hidden)]
    pub fn new(headers: QuotaHeaders, limit: u64, period: Duration) -> Self {
        Self {
            headers,
            rule: None,
            limit,
            period,
            remaining: limit,
            reset: Duration::ZERO,
        }
    }

    /// Sets what is left, and how long it is until there is more.
    #[must_use]
    #[doc(hidden)]
    pub fn with_remaining(mut self, remaining: u64, reset: Duration) -> Self {
        self.remaining = remaining;
        self.reset = reset;
        self
    }

    /// Names the rule that the quota belongs to.
    #[must_use]
    #[doc(hidden)]
    pub fn with_rule(mut self, rule: impl Into<Option<Name>>) -> Self {
        self.rule = rule.into();
        self
    }

    /// How it is announced.
    #[doc(hidden)]
    pub fn headers(&self) -> QuotaHeaders {
        self.headers
    }

    /// The name of its rule.
    pub fn rule(&self) -> Option<&str> {
        self.rule.as_deref()
    }

    /// How much each period allows.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// The period of [`limit`](Self::limit).
    pub fn period(&self) -> Duration {
        self.period
    }

    /// How much can be spent now.
    pub fn remaining(&self) -> u64 {
        self.remaining
    }

    /// How long it is until there is more.
    pub fn reset(&self) -> Duration {
        self.reset
    }
}
