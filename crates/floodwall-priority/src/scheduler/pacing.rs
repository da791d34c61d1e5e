//! Holds the mean number in flight to an adaptive limit, which need not be a whole number.
//!
//! It keeps a debt: the slot time that has been used beyond the limit. Slots are taken away while
//! there is debt, so a limit of 1.5 gives one slot or two, and a limit of 0.2 leaves pauses.
//!
//! Earlier ranks may run further into debt, which later ranks repay. With a limit of one or two slots,
//! they would otherwise wait behind a request of no importance for as long as it takes.

use std::time::Duration;

use floodwall_core::Timestamp;

/// How many more slots the first rank may use than the last.
const FIRST_RANK_LEAD: f64 = 1.5;
/// A little credit makes up for the time between a pause's end and the next arrival.
const MOST_CREDIT: f64 = 0.25;
const MOST_DEBT: f64 = FIRST_RANK_LEAD + 1.5;

#[derive(Debug, Default)]
pub(super) struct Pacing {
    /// In slots. It grows by one when a slot too many is in use for two latencies.
    debt: f64,
    debt_per_nanosecond: f64,
    updated: Timestamp,
    paused_since: Option<Timestamp>,
}

impl Pacing {
    /// A pause ends after this long whatever the debt, so that a recovery is noticed.
    pub(super) const LONGEST_PAUSE: Duration = Duration::from_secs(10);
    /// The most slots that debt and rounding can take off the limit.
    pub(super) const MOST_TAKEN: usize = MOST_DEBT as usize + 1;

    /// Accounts for the time up to `now`, for all of which `occupied` were in flight.
    #[inline]
    pub(super) fn advance(&mut self, occupied: usize, limit: f64, now: Timestamp) {
        let elapsed = now.as_nanos().saturating_sub(self.updated.as_nanos());
        self.updated = now;
        let excess = (occupied as f64 - limit) * elapsed as f64 * self.debt_per_nanosecond;
        self.debt = (self.debt + excess).clamp(-MOST_CREDIT, MOST_DEBT);
    }

    pub(super) fn set_latency(&mut self, latency: Duration) {
        self.debt_per_nanosecond = 0.5 / latency.as_nanos().max(1) as f64;
    }

    /// How many may be in flight now, for a rank at `place` from 0 for the last to 1 for the first.
    pub(super) fn allowance(&self, limit: f64, place: f64) -> f64 {
        (limit - self.debt).min(limit.ceil()) + FIRST_RANK_LEAD * place
    }

    /// Whether to refuse an arrival, if a pause `is_due` for it.
    pub(super) fn pause(&mut self, is_due: bool, now: Timestamp) -> bool {
        let began = self.paused_since.unwrap_or(now);
        self.paused_since = Some(began).filter(|_| is_due && now < began + Self::LONGEST_PAUSE);
        self.paused_since.is_some()
    }
}
