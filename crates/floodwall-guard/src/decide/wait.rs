//! How a stage stops a request, and how the request comes back.

use std::pin::Pin;

use floodwall_core::{Decision, Permit, Reason, Rejection, Timestamp, Unready};
use floodwall_rate::__private::Reservation;
use smallvec::SmallVec;

/// Why a stage does not let the request go on.
pub(super) enum Stop {
    Wait(Wait),
    Reject(Rejection),
}

/// What a request waits for. Dropping it gives up the request's place.
pub(crate) type Wait = Pin<Box<dyn Future<Output = Result<Resume, Rejection>> + Send>>;

/// What a wait has brought.
pub(crate) enum Resume {
    /// Nothing but the body. The stage that stopped is asked again.
    Again,
    /// Part of what the limits give.
    Progress(Box<Progress>),
    /// All that the stage gives.
    Granted(Permit),
}

/// What a request has from its limits so far. Dropping it gives that back.
pub(crate) struct Progress {
    pub(super) arrived: Timestamp,
    pub(super) quota: Option<Box<Reservation<'static>>>,
    /// Each with its place in the order in which slots are taken.
    pub(super) slots: SmallVec<[(usize, Permit); 8]>,
    pub(super) slot_waits: u8,
}

/// The permit of a gate that admits the request at once.
#[inline]
pub(super) fn granted(decision: Decision) -> Result<Permit, Stop> {
    match decision {
        Decision::Admit(permit) => Ok(permit),
        other => Err(other.into()),
    }
}

/// Adds to `permit` what a gate gives at once, or else returns the gate's decision.
#[inline]
pub(super) fn join(decision: Decision, permit: &mut Permit) -> Result<(), Decision> {
    match decision {
        Decision::Admit(more) => {
            permit.join(more);
            Ok(())
        }
        other => Err(other),
    }
}

impl From<Decision> for Stop {
    #[cold]
    fn from(decision: Decision) -> Self {
        match decision {
            Decision::Reject(rejection) => Self::Reject(rejection),
            Decision::Wait(wait) => Self::Wait(Box::pin(async { wait.await.map(Resume::Granted) })),
            Decision::AskAgain(pause) => Self::Wait(Box::pin(async {
                pause.await;
                Ok(Resume::Again)
            })),
            _ => Self::Reject(Rejection::new(Reason::Misconfigured)),
        }
    }
}

impl From<Unready> for Stop {
    #[cold]
    fn from(unready: Unready) -> Self {
        Decision::from(unready).into()
    }
}

impl From<Rejection> for Stop {
    fn from(rejection: Rejection) -> Self {
        Self::Reject(rejection)
    }
}
