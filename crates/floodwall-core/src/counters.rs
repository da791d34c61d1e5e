use std::num::NonZero;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::{array, fmt, thread};

use crossbeam_utils::CachePadded;

static STRIPES: LazyLock<usize> = LazyLock::new(|| {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    (2 * cores).next_power_of_two().min(64)
});

thread_local! {
    static THREAD: usize = {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        NEXT.fetch_add(1, Relaxed)
    };
}

/// `N` statistics that many threads add to without a lock, and mostly on a cache line of their own.
pub struct Counters<const N: usize> {
    stripes: Box<[CachePadded<[AtomicU64; N]>]>,
}

impl<const N: usize> Counters<N> {
    /// Adds one to the counter at `index`, which must be below `N`.
    #[inline]
    pub fn increment(&self, index: usize) {
        self.add(index, 1);
    }

    /// Adds `amount` to the counter at `index`, which must be below `N`.
    #[inline]
    pub fn add(&self, index: usize, amount: u64) {
        let stripe = THREAD.with(|thread| thread & (self.stripes.len() - 1));
        self.stripes[stripe][index].fetch_add(amount, Relaxed);
    }

    /// Every counter's total.
    pub fn totals(&self) -> [u64; N] {
        array::from_fn(|index| {
            let parts = self
                .stripes
                .iter()
                .map(|stripe| stripe[index].load(Relaxed));
            parts.fold(0, u64::wrapping_add)
        })
    }
}

impl<const N: usize> Default for Counters<N> {
    fn default() -> Self {
        let stripe = |_| CachePadded::new(array::from_fn(|_| AtomicU64::new(0)));
        Self {
            stripes: (0..*STRIPES).map(stripe).collect(),
        }
    }
}

impl<const N: usize> fmt::Debug for Counters<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.totals().fmt(f)
    }
}
