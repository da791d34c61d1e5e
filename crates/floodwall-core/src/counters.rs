use std::cell::Cell;
use std::num::NonZero;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::{array, fmt, thread};

use crossbeam_utils::CachePadded;

static STRIPES: LazyLock<usize> = LazyLock::new(|| {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    (2 * cores).next_power_of_two().min(64)
});

/// A bit for each stripe that a live thread owns.
static OWNED: AtomicU64 = AtomicU64::new(0);
const NO_STRIPE: usize = usize::MAX;

thread_local! {
    static OWN_STRIPE: Cell<usize> = const { Cell::new(NO_STRIPE) };
    static THREAD: Thread = Thread::register();
}

/// `N` statistics that many threads add to without a lock, and mostly on a cache line of their own.
pub struct Counters<const N: usize> {
    stripes: Box<[CachePadded<Stripe<N>>]>,
}

struct Stripe<const N: usize> {
    /// Only the stripe's owner writes these, so it needs no atomic addition.
    owned: [AtomicU64; N],
    /// For the threads that found no stripe free.
    shared: [AtomicU64; N],
}

/// A thread that counts. It owns a stripe of every [`Counters`] until it exits, if one was free.
struct Thread {
    number: usize,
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
        let Some(stripe) = self.stripes.get(OWN_STRIPE.get()) else {
            return self.add_shared(index, amount);
        };
        let counter = &stripe.owned[index];
        counter.store(counter.load(Relaxed).wrapping_add(amount), Relaxed);
    }

    /// Every counter's total.
    pub fn totals(&self) -> [u64; N] {
        array::from_fn(|index| {
            let halves = (self.stripes.iter()).flat_map(|stripe| [&stripe.owned, &stripe.shared]);
            halves
                .map(|half| half[index].load(Relaxed))
                .fold(0, u64::wrapping_add)
        })
    }

    #[inline(never)]
    fn add_shared(&self, index: usize, amount: u64) {
        // This fails only while the thread exits.
        let thread = THREAD.try_with(|thread| thread.number).unwrap_or(0);
        self.stripes[thread & (self.stripes.len() - 1)].shared[index].fetch_add(amount, Relaxed);
    }
}

impl<const N: usize> Default for Counters<N> {
    fn default() -> Self {
        let zeros = || array::from_fn(|_| AtomicU64::new(0));
        let stripe = |_| {
            CachePadded::new(Stripe {
                owned: zeros(),
                shared: zeros(),
            })
        };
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

impl Thread {
    fn register() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let first_free = |owned: u64| owned.trailing_ones() as usize;
        let claim = |owned| (first_free(owned) < *STRIPES).then(|| owned | 1 << first_free(owned));
        if let Ok(owned) = OWNED.fetch_update(Acquire, Relaxed, claim) {
            OWN_STRIPE.set(first_free(owned));
        }
        let number = NEXT.fetch_add(1, Relaxed);
        Self { number }
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        let stripe = OWN_STRIPE.replace(NO_STRIPE);
        if stripe != NO_STRIPE {
            // The next owner must see this one's last counts.
            OWNED.fetch_and(!(1 << stripe), Release);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn no_count_is_lost_among_more_threads_than_stripes() {
        let (counters, threads) = (Counters::<1>::default(), 3 * *STRIPES);
        let all_registered = Barrier::new(threads);
        let count = || {
            counters.increment(0);
            all_registered.wait();
            (1..20_000).for_each(|_| counters.increment(0));
        };
        for _ in 0..3 {
            thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(count))));
        }
        assert_eq!(counters.totals(), [3 * 20_000 * threads as u64]);
    }
}
