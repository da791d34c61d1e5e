//! The one entry through which a request is charged to its limits.

mod bill;
mod claim;
mod fleet;
mod line;
mod reservation;
mod ruling;
mod short;

use std::time::Duration;

use floodwall_core::{Call, Decision, Mode, Permit, Reason, Rejection, Timestamp};
use smallvec::SmallVec;

pub use self::bill::Bill;
pub use self::claim::Claim;
pub(crate) use self::claim::Metering;
pub use self::reservation::Reservation;
use crate::RateLimit;
use crate::limit::Stub;
use crate::settings::Terms;

/// This many claims need no allocation.
pub(crate) const INLINE: usize = 8;

/// One request's claims on any number of limits. It is charged to all of them or to none, also
/// when threads race.
///
/// The request waits for the longest of the limits' waits, if each limit allows its own. A refusal
/// names the limit that would keep it out longest, and its retry time is when all would accept it.
/// Limits that only observe change neither. Up to 8 claims allocate nothing.
///
/// ```
/// use floodwall_core::{Call, Side};
/// use floodwall_rate::{Allowance, Charge, Claim, RateLimit, RateLimitConfig};
///
/// let campaign = RateLimit::new("10/s".parse()?);
/// let app = RateLimitConfig::allowing(Allowance::Percent(30.0)).name("app").build()?;
///
/// let mut charge = Charge::new();
/// let parent = charge.add(Claim::new(&campaign, "spring").cost(4));
/// charge.add(Claim::new(&app, "spring").within(parent).cost(4));
///
/// let refusal = charge.reserve(Call::new(Side::Server), campaign.clock().now()).unwrap_err();
/// assert_eq!(refusal.rule(), Some("app"));
/// assert_eq!(campaign.quota_for("spring").unwrap().remaining(), 10);
/// # Ok::<_, floodwall_core::ConfigError>(())
/// ```
#[derive(Debug, Default)]
pub struct Charge<'l, 'k> {
    claims: SmallVec<[Claim<'l, 'k>; INLINE]>,
    /// Whether a limit with no `max_wait` lets the request wait as long as it takes.
    patient: bool,
    /// How long the request has waited already.
    waited: Duration,
    /// Whether fleet limits go by the node's share, because the caller cannot wait for a store.
    alone: bool,
    /// What stores have replied since the last ruling.
    replied: Vec<fleet::Matter>,
}

/// A [`Claim`]'s place in its [`Charge`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClaimId(pub(crate) usize);

/// What one limit by itself says about a request, whether it enforces that or only observes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Nothing: the limit is off, or has not been asked.
    Skipped,
    /// The request can go.
    Admit {
        /// How long this limit makes it wait.
        wait: Duration,
    },
    /// The request cannot go.
    Refuse {
        /// Why not.
        reason: Reason,
        /// When this limit would accept it, unless that is never.
        retry_after: Option<Duration>,
    },
}

impl<'l, 'k> Charge<'l, 'k> {
    /// A charge with no claims, which admits any request.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a claim. A parent must be added before the claims [within](Claim::within) it.
    #[inline]
    pub fn add(&mut self, claim: Claim<'l, 'k>) -> ClaimId {
        self.claims.push(claim);
        ClaimId(self.claims.len() - 1)
    }

    /// Whether it has no claims.
    pub fn is_empty(&self) -> bool {
        self.claims.is_empty()
    }

    /// The mode that a claim is under: the weakest of its limit's for its key, and its parents'.
    ///
    /// # Panics
    ///
    /// If `claim` is from a longer charge.
    pub fn mode(&self, claim: ClaimId) -> Mode {
        self.terms(claim.0).mode
    }

    /// Admits the request, makes it wait, or refuses it. `now` is from the limits' clock.
    #[inline]
    pub fn decide(&mut self, call: Call, now: Timestamp) -> Decision {
        let mut permit = Permit::empty();
        let hold = |claim: &Claim<'_, '_>, stub: Stub| stub.add_to(&mut permit, &claim.limit);
        match short::pay(&mut self.claims, call, now, hold) {
            Some(()) => Decision::Admit(permit),
            None => (self.reserve_in_full(call, now))
                .map_or_else(Decision::Reject, Reservation::into_decision),
        }
    }

    /// Charges the request, and leaves it to the caller to wait, go ahead or cancel.
    ///
    /// If a limit has a [store](crate::RateLimitConfig::store), the charge may be made only by
    /// [`Reservation::ready`], and the [verdicts](Self::verdicts) are then not known.
    ///
    /// # Errors
    ///
    /// If a limit refuses. Nothing is charged then.
    #[inline]
    pub fn reserve(&mut self, call: Call, now: Timestamp) -> Result<Reservation<'l>, Rejection> {
        let mut reservation = Reservation::new(now);
        let book = |claim: &Claim<'l, '_>, stub| reservation.book_plain(claim.limit.clone(), stub);
        match short::pay(&mut self.claims, call, now, book) {
            Some(()) => Ok(reservation),
            None => self.reserve_in_full(call, now),
        }
    }

    /// Each claim's limit, mode and own verdict in the last decision, in the order they were added.
    pub fn verdicts(&self) -> impl Iterator<Item = (&RateLimit, Mode, Verdict)> {
        let claims = self.claims.iter();
        claims.map(|claim| (&*claim.limit, claim.outcome.0, claim.outcome.1))
    }

    pub(crate) fn ask_no_store(&mut self) {
        self.alone = true;
    }

    pub(crate) fn wait_by_default(&mut self) {
        self.patient = true;
    }

    pub(crate) fn len(&self) -> usize {
        self.claims.len()
    }

    /// The key of a claim.
    #[inline]
    pub fn key(&self, claim: ClaimId) -> &floodwall_core::Key<'k> {
        &self.claims[claim.0].key
    }

    fn reserve_in_full(
        &mut self,
        call: Call,
        now: Timestamp,
    ) -> Result<Reservation<'l>, Rejection> {
        let mut reservation = Reservation::new(now);
        loop {
            if let Some(ruling) = ruling::rule(self, call, now, &mut reservation) {
                return ruling.map(|()| reservation);
            }
        }
    }

    fn terms(&self, index: usize) -> Terms {
        let claim = &self.claims[index];
        let parent = claim.parent_before(index).map(|parent| self.terms(parent));
        let settings = claim.limit.0.settings.load();
        settings.terms(&claim.key, &claim.rates, parent.as_ref())
    }

    fn to_owned(&self) -> Charge<'static, 'static> {
        Charge {
            claims: self.claims.iter().map(Claim::to_owned).collect(),
            patient: self.patient,
            waited: self.waited,
            alone: self.alone,
            replied: Vec::new(),
        }
    }
}
