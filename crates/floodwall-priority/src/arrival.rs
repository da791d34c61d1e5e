//! A request that wants a slot.

use floodwall_core::__private::{Cohort, RouteName, Upload};
use floodwall_core::{Call, KeyPart, Rank};

use crate::record::RouteId;

/// A request as its caller describes it.
#[derive(Clone, Copy, Debug)]
pub struct Applicant<'a> {
    /// Its rank.
    pub rank: Rank,
    /// Its cohort, if that is not the current request's.
    pub cohort: Option<Cohort>,
    /// Its value of `fair_by`.
    pub fair_key: &'a [KeyPart<'a>],
    /// Its route.
    pub route: RouteName<'a>,
    /// What its caller may still have to send.
    pub upload: Upload,
}

impl<'a> Applicant<'a> {
    /// Work with no route and no body.
    pub fn new(rank: Rank, fair_key: &'a [KeyPart<'a>]) -> Self {
        Self {
            rank,
            cohort: None,
            fair_key,
            route: RouteName::NONE,
            upload: Upload::None,
        }
    }
}

/// The same, as the scheduler knows it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Arrival {
    pub(crate) rank: Rank,
    pub(crate) cohort: Option<Cohort>,
    /// The fingerprint of its value of `fair_by`, and that of the value's first part.
    pub(crate) flow: u64,
    pub(crate) tenant: u64,
    pub(crate) route: RouteId,
    /// How many uploads are under way, or 0 if it has no body.
    pub(crate) uploads: usize,
    pub(crate) ask: Ask,
}

/// How it asks.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Ask {
    Layer(Call),
    /// With `try_acquire`.
    Now,
    /// With `acquire`.
    Patiently,
}

impl Ask {
    pub(crate) fn call(self) -> Option<Call> {
        match self {
            Self::Layer(call) => Some(call),
            Self::Now | Self::Patiently => None,
        }
    }
}
