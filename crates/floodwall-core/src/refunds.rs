use std::sync::{Arc, Weak};
use std::{mem, ptr};

use crate::Outcome;
use crate::permit_owner::{PermitData, PermitOwner};

/// The charges to give back if a request never reaches the service.
///
/// Nearly every request does reach it. So an entry outlives its request, and the next request to
/// the same owner reuses it without writing to a reference count that all threads share.
#[derive(Default)]
pub(crate) struct Refunds {
    entries: Vec<(Weak<dyn PermitOwner>, PermitData)>,
    /// How many of the entries belong to the present request.
    len: usize,
}

impl Refunds {
    #[inline(always)]
    pub(crate) fn push<L: PermitOwner>(&mut self, owner: &Arc<L>, data: PermitData) {
        let is_same = |known: &Weak<_>| ptr::addr_eq(known.as_ptr(), Arc::as_ptr(owner));
        if !(self.entries.get(self.len)).is_some_and(|(known, _)| is_same(known)) {
            self.make_entry(Arc::<L>::downgrade(owner));
        }
        self.entries[self.len].1 = data;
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

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Lets the charges stand.
    #[inline]
    pub(crate) fn clear(&mut self) {
        self.len = 0;
    }

    #[cold]
    fn make_entry(&mut self, owner: Weak<dyn PermitOwner>) {
        match self.entries.get_mut(self.len) {
            Some(unused) => unused.0 = owner,
            None => self.entries.push((owner, PermitData::default())),
        }
    }

    pub(crate) fn give_back(&mut self) {
        for (owner, data) in &mut self.entries[..mem::take(&mut self.len)] {
            if let Some(owner) = owner.upgrade() {
                owner.unserved(data);
                owner.finish(*data, &Outcome::Ignored.into());
            }
        }
    }
}
