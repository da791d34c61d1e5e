//! How much of what arrives the limit holds back.

use std::mem;
use std::time::Duration;

use floodwall_core::Timestamp;

use super::samples::seconds;

/// The shares follow about this many arrivals, or one window's if those are more.
const MEMORY: f64 = 30.0;
/// In seconds.
const SHARE_FOLLOWS_WITHIN: f64 = 0.7;
/// In a slight overload, a replica refuses nothing for seconds at a time. An overload is over after
/// this many arrivals with no refusal, but lasts for a time in this range of seconds.
const CALM_ARRIVALS: f64 = 500.0;
const OVERLOAD_LASTS: [f64; 2] = [1.0, 5.0];
const BURSTS_RECUR_WITHIN: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default)]
pub(super) struct Demand {
    counts: Counts,
    counted_from: Timestamp,
    /// Arrivals a second.
    rate: f64,
    held_back_share: f64,
    refused_share: f64,
    /// The share of arrivals that reach the service, over a longer time.
    admitted_share: f64,
    /// How many arrivals the shares stand on, up to [`MEMORY`].
    known: f64,
    is_piling_up: bool,
    overload_until: Timestamp,
    /// Whether the limit has been full since the service was last idle.
    was_full: bool,
    bursty_until: Timestamp,
}

#[derive(Clone, Debug, Default)]
struct Counts {
    arrived: u64,
    held_back: u64,
    refused: u64,
    ended: u64,
}

impl Demand {
    pub(super) fn new(now: Timestamp) -> Self {
        Self {
            counted_from: now,
            admitted_share: 1.0,
            ..Self::default()
        }
    }

    #[inline]
    pub(super) fn arrived(&mut self, found_slot: bool) {
        self.counts.arrived += 1;
        self.counts.held_back += u64::from(!found_slot);
        self.was_full |= !found_slot;
    }

    #[inline]
    pub(super) fn refused(&mut self) {
        self.counts.refused += 1;
    }

    #[inline]
    pub(super) fn ended(&mut self) {
        self.counts.ended += 1;
    }

    /// The service has fallen idle. If the limit was full before, that was a burst, and demand
    /// counts as bursty for as long as it keeps falling idle.
    #[inline]
    pub(super) fn idled(&mut self, now: Timestamp) {
        if mem::take(&mut self.was_full) || self.is_bursty(now) {
            (self.overload_until, self.bursty_until) = (now, now + BURSTS_RECUR_WITHIN);
        }
    }

    /// Takes in the counts since the last call.
    pub(super) fn update(&mut self, now: Timestamp) {
        let (counts, arrived) = (&self.counts, self.counts.arrived as f64);
        self.is_piling_up = (counts.ended as f64) < 0.75 * arrived;
        if arrived > 0.0 {
            let weight = arrived / (arrived + self.known);
            let span = now.since(self.counted_from).as_secs_f64().max(1e-9);
            let share = |count: u64| (count as f64 / arrived).min(1.0);
            self.rate += weight * (arrived / span - self.rate);
            self.held_back_share += weight * (share(counts.held_back) - self.held_back_share);
            self.refused_share += weight * (share(counts.refused) - self.refused_share);
            let slowly = weight.min(span / (span + SHARE_FOLLOWS_WITHIN));
            self.admitted_share += slowly * (counts.ended as f64 / arrived - self.admitted_share);
            self.known = (self.known + arrived).min(MEMORY);
        }
        if self.is_refused() {
            let [least, most] = OVERLOAD_LASTS;
            self.overload_until = now + seconds((CALM_ARRIVALS / self.rate).clamp(least, most));
        }
        self.skip(now);
    }

    /// Leaves out the counts since the last call.
    pub(super) fn skip(&mut self, now: Timestamp) {
        (self.counts, self.counted_from) = (Counts::default(), now);
    }

    pub(super) fn rate(&self) -> f64 {
        self.rate
    }

    pub(super) fn admitted_share(&self) -> f64 {
        self.admitted_share.min(1.0)
    }

    /// Whether far fewer requests ended in the last window than arrived.
    pub(super) fn is_piling_up(&self) -> bool {
        self.is_piling_up
    }

    pub(super) fn touches_limit(&self) -> bool {
        self.held_back_share > 0.005
    }

    /// Whether the limit, rather than demand, sets how much is in flight.
    pub(super) fn fills_limit(&self) -> bool {
        self.held_back_share > 0.25 || self.is_refused()
    }

    pub(super) fn is_refused(&self) -> bool {
        self.refused_share > 0.005
    }

    /// Whether more arrives than the service can take: requests are refused, or nearly all wait.
    pub(super) fn is_overload(&self, now: Timestamp) -> bool {
        self.held_back_share > 0.95 || now < self.overload_until
    }

    /// Whether the limit has lately gone from full to idle. The queue behind a burst clears by itself.
    pub(super) fn is_bursty(&self, now: Timestamp) -> bool {
        now < self.bursty_until
    }
}
