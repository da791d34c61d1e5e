//! One set of slots for all requests. While nobody waits, it takes no lock and reads no clock.

use std::collections::BTreeSet;
use std::ops::DerefMut;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use floodwall_core::__private::{PermitData, PermitOwner};
use floodwall_core::{Decision, Mode, Permit, Reason, Report, Until};

use super::ConcurrencyLimitConfig;
use super::common::{Ask, Common, Count, SlotResult, Terms};
use super::fleet::FleetSlots;
use super::keyed::PerKeySlots;
use crate::slots::{SlotOwner, Slots, WaiterId, Waiters};
use crate::sync::{AtomicU64, Mutex};

/// What the handles of one limit share.
// The shared slots come first, on the cache line of the `Arc`'s count: a request writes to both.
#[repr(C)]
pub(super) struct LimitState {
    pub(super) shared: SharedSlots,
    pub(super) common: Arc<Common>,
    pub(super) fleet: FleetSlots,
    pub(super) keyed: PerKeySlots,
}

#[repr(C)]
pub(super) struct SharedSlots {
    word: AtomicU64,
    queue: Mutex<Slots<BTreeSet<WaiterId>>>,
}

// The word holds all that an uncontended request needs, so one exchange decides about it.
const MAX: u64 = (1 << 30) - 1;
const IN_FLIGHT: u64 = MAX;
const LIMIT_SHIFT: u32 = 30;
const HOLD_HEAD: u64 = 1 << 60;
const HOLD_BODY: u64 = 1 << 61;
const OFF: u64 = 1 << 62;
/// Someone waits: newcomers go behind them, and whoever frees a slot passes it on. This bit changes
/// only under the lock.
const QUEUED: u64 = 1 << 63;

impl LimitState {
    #[inline]
    pub(super) fn admit_shared(self: &Arc<Self>, ask: Ask) -> Decision {
        let word = match self.shared.take_unless(QUEUED | OFF) {
            Ok(word) => word,
            Err(word) if word & OFF != 0 => return Decision::Admit(Permit::empty()),
            Err(_) => return self.admit_when_full(ask),
        };
        let hold = match (word & (HOLD_HEAD | HOLD_BODY), ask) {
            (HOLD_HEAD, _) => Until::Head,
            (0, Ask::Layer(call)) => call.side().default_hold(),
            _ => Until::Body,
        };
        self.common.count(Count::Admitted);
        Decision::Admit(Permit::with_cached_owner(self, PermitData::default(), hold))
    }

    /// Replaces the settings. They are stored under the lock, so that racing changes agree.
    pub(super) fn reconfigure_shared(&self, config: Arc<ConcurrencyLimitConfig>) {
        let _old = self.update(|queue, waiters| {
            let old = self.common.config.swap(config.clone());
            let replace = |word| Some(word & (IN_FLIGHT | QUEUED) | settings(&config));
            let _ = self.shared.word.fetch_update(AcqRel, Acquire, replace);
            if config.mode != Mode::Enforce {
                while let Some(waiter) = queue.pop_first() {
                    self.shared.word.fetch_add(1, AcqRel);
                    waiters.decide(waiter, Ok(PermitData::default()));
                }
            }
            self.shared.pass_on(queue, waiters);
            old
        });
    }

    /// How many requests are in flight, and how many wait.
    pub(super) fn shared_load(&self) -> (usize, usize) {
        self.update(|queue, _| {
            (
                (self.shared.word.load(Acquire) & IN_FLIGHT) as usize,
                queue.len(),
            )
        })
    }

    #[cold]
    fn admit_when_full(self: &Arc<Self>, ask: Ask) -> Decision {
        let config = self.common.config.load();
        let terms = Terms::new(&config, config.mode, ask);
        let entry = match terms.may_wait() && config.concurrency > 0 {
            true => self.update(|queue, waiters| self.shared.enter(queue, config.queue, waiters)),
            false => SlotResult::Full(Reason::Overloaded),
        };
        self.common.decide(self, 0, entry, terms)
    }

    #[cold]
    fn pass_on_freed(&self) {
        self.update(|queue, waiters| self.shared.pass_on(queue, waiters));
    }
}

impl SharedSlots {
    pub(super) fn new(config: &ConcurrencyLimitConfig) -> Self {
        Self {
            word: AtomicU64::new(settings(config)),
            queue: Mutex::new(Slots::default()),
        }
    }

    fn enter(
        &self,
        queue: &mut BTreeSet<WaiterId>,
        bound: usize,
        waiters: &mut Waiters,
    ) -> SlotResult {
        self.pass_on(queue, waiters);
        if self.take_unless(QUEUED).is_ok() {
            return SlotResult::Taken;
        }
        if queue.len() >= bound {
            return SlotResult::Full(Reason::Overloaded);
        }
        let waiter = waiters.add(0);
        queue.insert(waiter);
        self.word.fetch_or(QUEUED, AcqRel);
        // A slot that was freed before the bit was set has nobody else to pass it on.
        self.pass_on(queue, waiters);
        SlotResult::Queued(waiter)
    }

    /// Gives the free slots to those who have waited longest.
    fn pass_on(&self, queue: &mut BTreeSet<WaiterId>, waiters: &mut Waiters) {
        while let Some(&waiter) = queue.first() {
            match self.take_unless(0) {
                Ok(_) => waiters.decide(waiter, Ok(PermitData::default())),
                Err(word) if limit(word) == 0 => {
                    waiters.decide(waiter, Err(Reason::Overloaded));
                }
                Err(_) => return,
            }
            queue.pop_first();
        }
        self.word.fetch_and(!QUEUED, AcqRel);
    }

    /// Takes a free slot, unless any of `flags` is set. Either way it returns the word it found.
    #[inline]
    fn take_unless(&self, flags: u64) -> Result<u64, u64> {
        let take = |word| (word & flags == 0 && word & IN_FLIGHT < limit(word)).then(|| word + 1);
        self.word.fetch_update(AcqRel, Acquire, take)
    }
}

impl PermitOwner for LimitState {
    #[inline]
    fn finish(&self, _: PermitData, _: &Report) {
        if self.shared.word.fetch_sub(1, AcqRel) & QUEUED != 0 {
            self.pass_on_freed();
        }
    }
}

impl SlotOwner for LimitState {
    type State = BTreeSet<WaiterId>;

    fn lock(&self) -> impl DerefMut<Target = Slots<Self::State>> {
        self.shared.queue.lock()
    }

    fn leave(&self, queue: &mut Self::State, waiter: WaiterId, _: &mut Waiters) {
        self.expire(queue, waiter);
    }

    fn expire(&self, queue: &mut Self::State, waiter: WaiterId) -> Reason {
        queue.remove(&waiter);
        if queue.is_empty() {
            self.shared.word.fetch_and(!QUEUED, AcqRel);
        }
        Reason::Overloaded
    }
}

#[inline]
fn limit(word: u64) -> u64 {
    (word >> LIMIT_SHIFT) & MAX
}

fn settings(config: &ConcurrencyLimitConfig) -> u64 {
    let hold = match config.hold {
        Some(Until::Head) => HOLD_HEAD,
        Some(_) => HOLD_BODY,
        None => 0,
    };
    let off = if config.mode == Mode::Off { OFF } else { 0 };
    ((config.concurrency as u64).min(MAX) << LIMIT_SHIFT) | hold | off
}
