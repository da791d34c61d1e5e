//! Admission, driven by hand on a manual clock.

mod overload;
mod ranks;
mod replicas;
mod routes;
mod shares;
mod timing;

use std::iter;
use std::task::Poll;
use std::time::Duration;

use floodwall_core::{
    Call, Decision, KeyPart, ManualClock, Outcome, Permit, Rank, Reason, Side, Wait,
};
use floodwall_priority::__private::Applicant;
use floodwall_priority::{Admission, AdmissionConfig};
use tokio_test::task::{Spawn, spawn};

const MILLI: Duration = Duration::from_millis(1);
const CALL: Call = Call::new(Side::Server);
const HIGH: Rank = Rank::clamped(2, 1);
const LOW: Rank = Rank::DEFAULT;

fn fixed(limit: usize) -> AdmissionConfig {
    AdmissionConfig::default().limit(limit)
}

struct Door {
    admission: Admission,
    clock: ManualClock,
}

/// A request to a handler that awaits, as far as it has got.
#[derive(Debug)]
enum Guest {
    Waiting(Spawn<Wait>),
    In(Permit),
    Refused(Reason),
}

impl Door {
    fn new(config: AdmissionConfig) -> Self {
        let clock = ManualClock::new();
        let admission = config.build_with_clock(&clock).unwrap();
        Self { admission, clock }
    }

    fn knock(&self, rank: Rank) -> Guest {
        self.knock_with(rank, &[], CALL)
    }

    fn knock_with(&self, rank: Rank, key: &[KeyPart<'_>], call: Call) -> Guest {
        let mut guest = match self.decide(&Applicant::new(rank, key), call) {
            Decision::Admit(permit) => Guest::enter(permit),
            Decision::Wait(wait) => Guest::Waiting(spawn(wait)),
            Decision::Reject(rejection) => Guest::Refused(rejection.reason()),
            other => panic!("{other:?}"),
        };
        guest.poll();
        guest
    }

    fn decide(&self, applicant: &Applicant<'_>, call: Call) -> Decision {
        (self.admission.admit_applicant(
            applicant,
            call,
            self.clock.now(),
            &mut floodwall_core::Permit::empty(),
        ))
        .0
    }

    fn crowd(&self, count: usize, rank: Rank) -> Vec<Guest> {
        iter::repeat_with(|| self.knock(rank)).take(count).collect()
    }
}

impl Guest {
    fn enter(mut permit: Permit) -> Self {
        permit.first_polled();
        Self::In(permit)
    }

    fn poll(&mut self) {
        if let Self::Waiting(wait) = self
            && let Poll::Ready(verdict) = wait.poll()
        {
            *self = verdict.map_or_else(|refusal| Self::Refused(refusal.reason()), Self::enter);
        }
    }

    /// `I` for in, `w` for waiting, `x` for overloaded and `d` for a deadline. It polls only if woken.
    fn state(&mut self) -> char {
        if matches!(self, Self::Waiting(wait) if wait.is_woken()) {
            self.poll();
        }
        match self {
            Self::In(_) => 'I',
            Self::Waiting(_) => 'w',
            Self::Refused(Reason::Overloaded) => 'x',
            Self::Refused(Reason::DeadlineTooShort) => 'd',
            Self::Refused(other) => panic!("{other:?}"),
        }
    }

    fn succeed(self) {
        let Self::In(permit) = self else {
            panic!("{self:?}")
        };
        permit.finish(Outcome::Success);
    }
}

fn states(guests: &mut [Guest]) -> String {
    guests.iter_mut().map(Guest::state).collect()
}

/// Lets each guest leave as soon as it is in, and returns their places in the order they were served.
fn serve_all(guests: Vec<Guest>) -> Vec<usize> {
    let mut guests: Vec<_> = guests.into_iter().enumerate().collect();
    let next = || {
        let at = guests
            .iter_mut()
            .position(|(_, guest)| guest.state() == 'I')?;
        Some(guests.remove(at).0)
    };
    iter::from_fn(next).collect()
}
