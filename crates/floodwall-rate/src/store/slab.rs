use std::mem;

use floodwall_core::__private::EvictionPolicy;

use super::Account;
use super::packing::{Packing, Slot};
use crate::algorithm::Now;

/// Turns accounts into slots and back, and keeps those that cannot be packed.
#[derive(Debug, Default)]
pub(super) struct AccountSlab {
    pub(super) packing: Option<Packing>,
    /// Boxed, so that the list is quick to grow and a flood leaves little behind.
    accounts: Vec<Option<Box<Account>>>,
    vacant: Vec<usize>,
}

/// A slab at one moment, for a table that is making room.
pub(super) struct EvictionView<'a>(pub(super) &'a mut AccountSlab, pub(super) Now);

impl AccountSlab {
    /// Takes the account out of `slot`, which `packing` made. [`put`](Self::put) must follow.
    pub(super) fn take(&mut self, slot: Slot, packing: Option<Packing>) -> Account {
        let account = match slot.index() {
            Some(index) => self.accounts[index].as_deref_mut().map(mem::take),
            None => packing.map(|packing| packing.unpack(slot)),
        };
        account.unwrap_or_default()
    }

    /// The slot that replaces `old` and holds `account`.
    pub(super) fn put(&mut self, old: Slot, account: Account, now: Now) -> Slot {
        if let Some(packed) = self
            .packing
            .and_then(|packing| packing.pack(&account, now.steady))
        {
            self.free(old);
            return packed;
        }
        let index = old
            .index()
            .or_else(|| self.vacant.pop())
            .unwrap_or_else(|| {
                self.accounts.push(None);
                self.accounts.len() - 1
            });
        **self.accounts[index].get_or_insert_default() = account;
        Slot::of_index(index)
    }

    pub(super) fn clear(&mut self) {
        (self.accounts, self.vacant) = (Vec::new(), Vec::new());
    }

    fn free(&mut self, slot: Slot) {
        if let Some(index) = slot.index() {
            self.accounts[index] = None;
            self.vacant.push(index);
        }
    }
}

impl EvictionPolicy<Slot> for EvictionView<'_> {
    fn weight(&self, slot: &Slot) -> u32 {
        let Self(slab, now) = self;
        let weight = match slot.index() {
            Some(index) => slab.accounts[index]
                .as_ref()
                .map(|account| account.weight(*now)),
            None => slab
                .packing
                .as_ref()
                .map(|packing| packing.weight(*slot, now.steady)),
        };
        weight.unwrap_or(0)
    }

    fn forget(&mut self, slot: Slot) {
        self.0.free(slot);
    }

    fn outside_bytes(&self) -> usize {
        let accounts = self.0.accounts.iter().flatten();
        accounts
            .map(|account| account.bytes() + 2 * size_of::<usize>())
            .sum()
    }
}
