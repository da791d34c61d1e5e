use std::cell::RefCell;
use std::sync::Arc;
use std::{fmt, thread};

use crate::{Outcome, Quota, Rank, Report};

/// The right to go ahead, and whatever gates hold for the request meanwhile.
///
/// Dropping it gives everything back and reports [`Outcome::Abandoned`], or [`Outcome::Failure`]
/// during a panic.
#[derive(Default)]
#[must_use = "what a permit holds is given back as soon as it is dropped"]
pub struct Permit {
    first: Option<Hold>,
    rest: Option<Box<Rest>>,
    rank: Option<Rank>,
}

/// The gate's side of a [`Permit`]: it hears how each request it admitted goes.
///
/// `finish` is called exactly once for each ticket, and last.
pub trait Ledger: Send + Sync + 'static {
    /// The request has ended.
    fn finish(&self, ticket: Ticket, report: &Report);

    /// The request has waited at a later gate, and reaches the service only now.
    fn resumed(&self, _ticket: &mut Ticket) {}

    /// The service has been polled for the first time, and has no answer yet.
    #[doc(hidden)]
    fn first_polled(&self, _ticket: &mut Ticket) {}

    /// The head of an answer has come, and the ticket is held [`Until::Body`].
    ///
    /// The report is provisional: a body can fail, and gRPC's verdict is in the trailers.
    #[doc(hidden)]
    fn answered(&self, _ticket: &mut Ticket, _report: &Report) {}

    /// This many bytes of the answer's body have passed.
    #[doc(hidden)]
    fn streamed(&self, _ticket: &mut Ticket, _bytes: u64) {}
}

/// What a [`Ledger`] remembers about one request. Its meaning is the ledger's own.
pub type Ticket = [u64; 3];

/// When a request stops holding what a gate gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Until {
    /// When the head of the response is there.
    Head,
    /// When the response's body has ended, failed or been dropped.
    Body,
}

struct Hold {
    ledger: Arc<dyn Ledger>,
    ticket: Ticket,
    until: Until,
}

impl Hold {
    #[inline]
    fn finish(self, report: &Report) {
        self.ledger.finish(self.ticket, report);
    }
}

impl Permit {
    /// A permit that holds nothing.
    #[inline]
    pub const fn empty() -> Self {
        Self {
            first: None,
            rest: None,
            rank: None,
        }
    }

    /// A permit whose end `ledger` hears of.
    #[inline]
    #[doc(hidden)]
    pub fn new(ledger: Arc<dyn Ledger>, ticket: Ticket, until: Until) -> Self {
        Self {
            first: Some(Hold {
                ledger,
                ticket,
                until,
            }),
            rest: None,
            rank: None,
        }
    }

    /// Whether no gate is waiting to hear how the request ends.
    #[inline]
    #[doc(hidden)]
    pub fn is_empty(&self) -> bool {
        self.first.is_none() && self.rest.as_ref().is_none_or(|rest| rest.holds.is_empty())
    }

    /// Takes over all that `other` holds.
    #[inline]
    pub fn join(&mut self, mut other: Self) {
        self.rank = other.rank.or(self.rank);
        if let Some(hold) = other.first.take() {
            match self.first {
                None => self.first = Some(hold),
                Some(_) => self.rest().holds.push(hold),
            }
        }
        if let Some(theirs) = &mut other.rest {
            self.rest().holds.append(&mut theirs.holds);
            if let Some(quota) = theirs.quota.take() {
                self.set_quota(quota);
            }
        }
    }

    /// The rank that the request was admitted at.
    #[inline]
    pub fn rank(&self) -> Option<Rank> {
        self.rank
    }

    /// Makes `rank` the [current](Rank::current) one while the service works on the request.
    #[inline]
    pub fn set_rank(&mut self, rank: Rank) {
        self.rank = Some(rank);
    }

    /// The quota to announce with the response.
    #[inline]
    #[doc(hidden)]
    pub fn quota(&self) -> Option<&Quota> {
        self.rest.as_ref()?.quota.as_ref()
    }

    /// Announces `quota` with the response, unless the permit has one with less left.
    #[doc(hidden)]
    pub fn set_quota(&mut self, quota: Quota) {
        if self
            .quota()
            .is_none_or(|known| quota.remaining() < known.remaining())
        {
            self.rest().quota = Some(quota);
        }
    }

    /// Reports that the service's first poll gave no answer.
    #[inline]
    pub fn first_polled(&mut self) {
        self.each_hold(|hold| hold.ledger.first_polled(&mut hold.ticket));
    }

    /// Reports the head of an answer whose body is still to come, and ends what is held
    /// [`Until::Head`].
    #[inline]
    pub fn answered(&mut self, report: &Report) {
        let ends = |hold: &mut Hold| hold.until == Until::Head;
        if let Some(hold) = self.first.take_if(ends) {
            hold.finish(report);
        }
        if let Some(rest) = &mut self.rest {
            let ended = rest.holds.extract_if(.., ends);
            ended.for_each(|hold| hold.finish(report));
        }
        self.each_hold(|hold| hold.ledger.answered(&mut hold.ticket, report));
    }

    /// Reports that this many bytes of the answer's body have passed.
    #[inline]
    pub fn streamed(&mut self, bytes: u64) {
        self.each_hold(|hold| hold.ledger.streamed(&mut hold.ticket, bytes));
    }

    /// Ends the request, given an [`Outcome`] or a whole [`Report`].
    #[inline]
    pub fn finish(mut self, report: impl Into<Report>) {
        self.release(&report.into());
    }

    /// Ends a request that never reached the service.
    #[inline]
    pub fn cancel(self) {
        self.finish(Outcome::Ignored);
    }

    pub(crate) fn resumed(&mut self) {
        self.each_hold(|hold| hold.ledger.resumed(&mut hold.ticket));
    }

    #[inline]
    fn each_hold(&mut self, mut visit: impl FnMut(&mut Hold)) {
        if let Some(hold) = &mut self.first {
            visit(hold);
        }
        if let Some(rest) = &mut self.rest {
            rest.holds.iter_mut().for_each(visit);
        }
    }

    #[inline]
    fn release(&mut self, report: &Report) {
        if let Some(hold) = self.first.take() {
            hold.finish(report);
        }
        if self.rest.is_some() {
            self.release_rest(report);
        }
    }

    // Holds leave one at a time, so that if a ledger panics, `drop` still ends the others.
    fn release_rest(&mut self, report: &Report) {
        while let Some(hold) = self.rest.as_mut().and_then(|rest| rest.holds.pop()) {
            hold.finish(report);
        }
        if let Some(rest) = self.rest.take() {
            rest.recycle();
        }
    }

    fn rest(&mut self) -> &mut Rest {
        self.rest.get_or_insert_with(Rest::reuse)
    }

    #[cold]
    fn abandon(&mut self) {
        let outcome = match thread::panicking() {
            true => Outcome::Failure,
            false => Outcome::Abandoned,
        };
        self.release(&outcome.into());
    }
}

impl Drop for Permit {
    #[inline]
    fn drop(&mut self) {
        if self.first.is_some() || self.rest.is_some() {
            self.abandon();
        }
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit")
            .field("is_empty", &self.is_empty())
            .field("rank", &self.rank)
            .finish_non_exhaustive()
    }
}

/// What few permits need. It is kept out of line so that futures and bodies stay small, and reused
/// so that a request under many rules still allocates nothing.
#[derive(Default)]
struct Rest {
    holds: Vec<Hold>,
    quota: Option<Quota>,
}

thread_local! {
    #[expect(clippy::vec_box, reason = "the boxes are what is reused")]
    static SPARES: RefCell<Vec<Box<Rest>>> = const { RefCell::new(Vec::new()) };
}

impl Rest {
    const MAX_SPARES: usize = 1024;

    fn reuse() -> Box<Self> {
        let spare = SPARES.try_with(|spares| spares.borrow_mut().pop());
        spare.ok().flatten().unwrap_or_default()
    }

    fn recycle(mut self: Box<Self>) {
        self.quota = None;
        // This fails only while the thread exits, when there is no use for a spare.
        let _ = SPARES.try_with(|spares| {
            let mut spares = spares.borrow_mut();
            if spares.len() < Self::MAX_SPARES {
                spares.push(self);
            }
        });
    }
}
