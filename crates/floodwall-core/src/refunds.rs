use std::sync::{Arc, Weak};
use std::{mem, ptr};

use smallvec::SmallVec;

use crate::{Ledger, Outcome, Ticket};

/// The charges to give back if a request never reaches the service.
///
/// Nearly every request does reach it. So an entry outlives its request, and the next request to
/// the same ledger reuses it without writing to a reference count that all threads share.
#[derive(Default)]
pub(crate) struct Refunds {
    entries: SmallVec<[(Weak<dyn Ledger>, Ticket); 2]>,
    /// How many of the entries belong to the present request.
    len: usize,
}

impl Refunds {
    #[inline]
    pub(crate) fn push<L: Ledger>(&mut self, ledger: &Arc<L>, ticket: Ticket) {
        match self.entries.get_mut(self.len) {
            Some(entry) if ptr::addr_eq(entry.0.as_ptr(), Arc::as_ptr(ledger)) => entry.1 = ticket,
            Some(entry) => *entry = (Arc::<L>::downgrade(ledger), ticket),
            None => self.entries.push((Arc::<L>::downgrade(ledger), ticket)),
        }
        self.len += 1;
    }

    #[inline]
    pub(crate) fn append(&mut self, other: &mut Self) {
        for theirs in &mut other.entries[..mem::take(&mut other.len)] {
            match self.entries.get_mut(self.len) {
                Some(unused) => mem::swap(unused, theirs),
                None => self.entries.push(theirs.clone()),
            }
            self.len += 1;
        }
    }

    /// Lets the charges stand.
    #[inline]
    pub(crate) fn clear(&mut self) {
        self.len = 0;
    }

    pub(crate) fn give_back(&mut self) {
        for (ledger, ticket) in &mut self.entries[..mem::take(&mut self.len)] {
            if let Some(ledger) = ledger.upgrade() {
                ledger.unserved(ticket);
                ledger.finish(*ticket, &Outcome::Ignored.into());
            }
        }
    }
}
