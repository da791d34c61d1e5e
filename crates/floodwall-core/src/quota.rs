use std::cmp::Reverse;
use std::mem;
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
    is_bytes: bool,
    /// What the request costs.
    cost: u64,
    /// How long it is until another of that cost can pass.
    wait: Duration,
    /// What the request was charged, and `remaining` lacks.
    charged: u64,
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
            is_bytes: false,
            cost: 1,
            wait: Duration::ZERO,
            charged: 0,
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

    /// Sets what the request costs, and how long it is until another like it can pass.
    #[must_use]
    #[doc(hidden)]
    pub fn with_cost(mut self, cost: u64, wait: Duration) -> Self {
        (self.cost, self.wait) = (cost.max(1), wait);
        self
    }

    /// Sets what the request has taken from it.
    #[must_use]
    #[doc(hidden)]
    pub fn with_charge(mut self, charged: u64) -> Self {
        self.charged = charged;
        self
    }

    /// Sets whether it counts the bytes of bodies.
    #[must_use]
    #[doc(hidden)]
    pub fn in_bytes(mut self, is_bytes: bool) -> Self {
        self.is_bytes = is_bytes;
        self
    }

    /// Whether it counts the bytes of bodies.
    #[doc(hidden)]
    pub fn is_bytes(&self) -> bool {
        self.is_bytes
    }

    /// Least for the quota that keeps the caller out longest, or else has room for the fewest
    /// further requests.
    #[doc(hidden)]
    pub fn tightness(&self) -> impl Ord + use<> {
        let requests = (self.remaining / self.cost).max(1);
        (Reverse(self.wait), requests, Reverse(self.reset))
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

    /// The request's charge has been given back.
    pub(crate) fn refund(&mut self) {
        let remaining = self.remaining.saturating_add(mem::take(&mut self.charged));
        self.remaining = remaining.min(self.limit);
        if self.remaining == self.limit {
            self.reset = Duration::ZERO;
        }
    }
}
