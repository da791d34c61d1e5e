//! How a permit makes a request's rank, cohort and deadline current while the service works on it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::carried::Carried;
use crate::cohort::Cohort;
use crate::deadline::{Deadline, DeadlineScope};
use crate::journey::JourneyScope;
use crate::{Call, Decision, Permit, Rank, Side};

static SERVES_RANKS: AtomicBool = AtomicBool::new(false);

/// Whether a server in this process has ranked a request, so that a call with no rank may have lost one.
#[inline]
pub fn serves_ranks() -> bool {
    SERVES_RANKS.load(Relaxed)
}

/// Keeps all that a permit carries current until it is dropped.
#[derive(Debug)]
pub(crate) struct PermitScope<'a> {
    _journey: Option<JourneyScope<'a>>,
    _deadline: Option<DeadlineScope<'a>>,
}

impl Decision {
    /// Gives the request this cohort, if it is admitted.
    #[inline]
    #[doc(hidden)]
    pub fn in_cohort(self, cohort: Option<Cohort>) -> Self {
        if cohort.is_none() {
            return self;
        }
        let mut carrier = Permit::empty();
        carrier.set_cohort(cohort);
        self.after(carrier)
    }
}

impl Permit {
    /// Notes that `call` goes to the service now, at `rank`. On a server its deadline starts to run.
    #[inline]
    #[doc(hidden)]
    pub fn start(&mut self, call: Call, rank: Option<Rank>) {
        if call.side() == Side::Server {
            if rank.is_some() && !serves_ranks() {
                SERVES_RANKS.store(true, Relaxed);
            }
            if let Some(timeout) = call.timeout() {
                self.carry().deadline = Deadline::after(timeout);
            }
        }
    }

    /// Gives the request, and so the calls that it makes, a cohort.
    #[inline]
    #[doc(hidden)]
    pub fn set_cohort(&mut self, cohort: Option<Cohort>) {
        if cohort.is_some() {
            self.carry().journey = cohort.into();
        }
    }

    /// The request's deadline.
    #[inline]
    #[doc(hidden)]
    pub fn deadline(&mut self) -> Option<Deadline> {
        self.carried()?.1.deadline
    }

    /// Makes only the request's deadline current, for a layer that keeps the rank itself.
    #[inline]
    #[doc(hidden)]
    pub fn enter_deadline(&mut self) -> Option<DeadlineScope<'_>> {
        self.carried()?.1.deadline.as_mut().map(Deadline::enter)
    }

    #[inline(always)]
    pub(crate) fn enter(&mut self) -> Option<PermitScope<'_>> {
        let (rank, carried) = self.carried()?;
        (rank.is_some() || carried.deadline.is_some()).then(|| PermitScope::enter(rank, carried))
    }
}

impl<'a> PermitScope<'a> {
    fn enter(rank: Option<Rank>, carried: &'a mut Carried) -> Self {
        Self {
            _journey: carried.journey.enter(rank),
            _deadline: carried.deadline.as_mut().map(Deadline::enter),
        }
    }
}
