use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A bound on the memory of several [`KeyTable`](super::KeyTable)s together. Clones share it.
///
/// A table that would pass the bound forgets keys instead of growing. So that one flooded table
/// cannot switch the others off, each may hold 24 keys whatever is left.
#[derive(Clone, Debug)]
pub struct KeyMemory(Arc<Bytes>);

#[derive(Debug)]
struct Bytes {
    limit: AtomicUsize,
    used: AtomicUsize,
}

impl KeyMemory {
    /// A budget of this many bytes.
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(Bytes {
            limit: AtomicUsize::new(bytes),
            used: AtomicUsize::new(0),
        }))
    }

    /// The bound, in bytes.
    pub fn limit(&self) -> usize {
        self.0.limit.load(Relaxed)
    }

    /// Changes the bound. A table that is over it shrinks when it next runs out of room.
    pub fn set_limit(&self, bytes: usize) {
        self.0.limit.store(bytes, Relaxed);
    }

    /// The bytes that tables have set aside.
    pub fn used(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    /// Swaps a share of `old` bytes for one of `new`, if that fits.
    pub(super) fn try_exchange(&self, old: usize, new: usize) -> bool {
        let exchange = |used: usize| Some(used - old + new).filter(|&used| used <= self.limit());
        self.0.used.fetch_update(Relaxed, Relaxed, exchange).is_ok()
    }

    pub(super) fn exchange(&self, old: usize, new: usize) {
        self.0.used.fetch_add(new.wrapping_sub(old), Relaxed);
    }
}

/// Budgets are equal if one is a clone of the other.
impl PartialEq for KeyMemory {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for KeyMemory {}
