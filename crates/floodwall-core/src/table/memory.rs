use std::cmp::Reverse;
use std::collections::VecDeque;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// About how many keys one request may look through for idle ones.
const SWEEP_BUDGET: usize = 1 << 16;

/// A bound on the memory of several limits' keys together. Clones share it.
///
/// A limit that would pass the bound first takes the memory of idle keys, in any limit. It then
/// takes from the limit that holds most, if that is clearly more than its own, and otherwise
/// forgets keys of its own. Each of its tables may hold 24 keys whatever is left.
#[derive(Clone)]
pub struct KeyMemory {
    pool: Arc<Pool>,
    /// Whose tables use this handle.
    share: Option<Arc<Share>>,
}

// The lock guards only a list of weak references, which a panic cannot leave half made.
impl UnwindSafe for KeyMemory {}
impl RefUnwindSafe for KeyMemory {}

struct Pool {
    limit: AtomicUsize,
    used: AtomicUsize,
    shares: Mutex<Vec<Weak<Share>>>,
}

struct Share {
    used: AtomicUsize,
    owner: Weak<dyn Reclaim>,
}

/// The owner of some tables, which gives memory back for others.
///
/// The caller may hold the lock of any table, so a table that is locked must be passed over.
pub trait Reclaim: Send + Sync {
    /// Has the next table [forget its idle keys](super::KeyTable::forget_idle), and tells how many
    /// keys it had. It is `None` if all have just done so.
    fn sweep_next(&self) -> Option<usize>;

    /// [Halves](super::KeyTable::halve) one table, and tells whether any could be.
    fn halve_next(&self) -> bool;
}

impl KeyMemory {
    /// A budget of this many bytes.
    pub fn new(bytes: usize) -> Self {
        let pool = Arc::new(Pool {
            limit: AtomicUsize::new(bytes),
            used: AtomicUsize::new(0),
            shares: Mutex::default(),
        });
        Self { pool, share: None }
    }

    /// The bound, in bytes.
    pub fn limit(&self) -> usize {
        self.pool.limit.load(Relaxed)
    }

    /// Changes the bound. A table that is over it shrinks when it next runs out of room.
    pub fn set_limit(&self, bytes: usize) {
        self.pool.limit.store(bytes, Relaxed);
    }

    /// The bytes that tables have set aside.
    pub fn used(&self) -> usize {
        self.pool.used.load(Relaxed)
    }

    /// The same budget, for the tables of `owner`.
    #[doc(hidden)]
    #[must_use]
    pub fn owned_by(&self, owner: Weak<dyn Reclaim>) -> Self {
        let used = AtomicUsize::new(0);
        let share = Arc::new(Share { used, owner });
        let mut shares = self.pool.shares.lock();
        if shares.len() == shares.capacity() {
            shares.retain(|share| share.strong_count() > 0);
        }
        shares.push(Arc::downgrade(&share));
        Self {
            pool: Arc::clone(&self.pool),
            share: Some(share),
        }
    }

    /// Swaps `old` bytes for `new`, if that fits.
    pub(super) fn try_exchange(&self, old: usize, new: usize) -> bool {
        let exchange = |used: usize| Some(used - old + new).filter(|&used| used <= self.limit());
        let fits = (self.pool.used.fetch_update(Relaxed, Relaxed, exchange)).is_ok();
        if fits {
            self.note_share(old, new);
        }
        fits
    }

    pub(super) fn exchange(&self, old: usize, new: usize) {
        self.pool.used.fetch_add(new.wrapping_sub(old), Relaxed);
        self.note_share(old, new);
    }

    /// How many owners there are.
    pub(super) fn owners(&self) -> usize {
        self.pool.shares.lock().len()
    }

    /// Has other tables give memory back until `old` bytes are swapped for `new`, or they cannot.
    #[cold]
    pub(super) fn reclaim(&self, old: usize, new: usize) -> bool {
        let mut shares: Vec<_> = (self.pool.shares.lock().iter())
            .filter_map(Weak::upgrade)
            .filter(|share| share.used() > 0)
            .collect();
        shares.sort_by_cached_key(|share| Reverse(share.used()));

        // The owners take turns, so that one with many live keys does not use up the budget.
        let mut owners: VecDeque<_> =
            (shares.iter().filter_map(|share| share.owner.upgrade())).collect();
        let mut looked_at = 0;
        while looked_at < SWEEP_BUDGET
            && let Some(owner) = owners.pop_front()
        {
            let Some(keys) = owner.sweep_next() else {
                continue;
            };
            if self.try_exchange(old, new) {
                return true;
            }
            looked_at += keys + 1;
            owners.push_back(owner);
        }

        // Without the margin, two limits of about one size would keep evicting each other's keys.
        let own = self.share.as_ref().map_or(old, |share| share.used()) - old + new;
        let is_larger = |share: &Share| share.used() > own.saturating_add(own / 4);
        let is_own = |share| {
            self.share
                .as_ref()
                .is_some_and(|own| Arc::ptr_eq(own, share))
        };
        for share in shares.iter().filter(|share| !is_own(share)) {
            while is_larger(share)
                && share
                    .owner
                    .upgrade()
                    .is_some_and(|owner| owner.halve_next())
            {
                if self.try_exchange(old, new) {
                    return true;
                }
            }
        }
        false
    }

    fn note_share(&self, old: usize, new: usize) {
        if let Some(share) = &self.share {
            share.used.fetch_add(new.wrapping_sub(old), Relaxed);
        }
    }
}

impl Share {
    fn used(&self) -> usize {
        self.used.load(Relaxed)
    }
}

/// Budgets are equal if one is a clone of the other.
impl PartialEq for KeyMemory {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.pool, &other.pool)
    }
}

impl Eq for KeyMemory {}

impl fmt::Debug for KeyMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyMemory")
            .field("limit", &self.limit())
            .field("used", &self.used())
            .finish_non_exhaustive()
    }
}
