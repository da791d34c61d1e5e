//! A set of slots for each key. A key is remembered only while it has work in flight.

use std::array;
use std::collections::BTreeSet;
use std::ops::DerefMut;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use floodwall_core::__private::{Fingerprinter, PermitData, PermitOwner};
use floodwall_core::{Decision, KeyPart, Mode, Permit, Reason, Report};
use foldhash::{HashMap, HashMapExt};

use super::common::{Ask, Common, SlotResult, Terms};
use super::{ConcurrencyLimitConfig, Override};
use crate::slots::{SlotOwner, Slots, WaiterId, Waiters};
use crate::sync::Mutex;

const SHARDS: usize = 16;
/// A shard that has grown past this many keys gives the memory back when they have gone.
const KEPT_CAPACITY: usize = 1024;
const MOST_SPARE_PLACES: usize = 64;

pub(super) struct PerKeySlots {
    fingerprinter: Fingerprinter,
    shards: [Arc<Shard>; SHARDS],
}

// Aligned so that no two shards share a cache line.
#[repr(align(128))]
struct Shard {
    keys: Mutex<Slots<KeyMap>>,
    /// Places under `max_keys` that it keeps from keys which have gone. With these, keys come and go
    /// without writing to the count that all shards share.
    spare_places: AtomicUsize,
    common: Arc<Common>,
}

/// What all keys have in flight and waiting.
#[derive(Default)]
pub(super) struct Load {
    pub(super) keys: usize,
    pub(super) in_flight: usize,
    pub(super) queued: usize,
}

type KeyMap = HashMap<u64, KeySlots>;

#[derive(Default)]
struct KeySlots {
    in_flight: usize,
    queue: Option<Box<Queue>>,
}

/// A key's waiters, with what it takes to look up its limit when a slot is freed.
struct Queue {
    ids: BTreeSet<WaiterId>,
    last_part: Option<KeyPart<'static>>,
    given: Override,
}

impl PerKeySlots {
    pub(super) fn new(common: &Arc<Common>) -> Self {
        let shard = |_| {
            Arc::new(Shard {
                keys: Mutex::new(Slots::new(KeyMap::with_capacity(3))),
                spare_places: AtomicUsize::new(0),
                common: common.clone(),
            })
        };
        Self {
            fingerprinter: Fingerprinter::default(),
            shards: array::from_fn(shard),
        }
    }

    pub(super) fn admit(&self, key: &[KeyPart<'_>], given: Override, ask: Ask) -> Decision {
        let id = self.fingerprinter.fingerprint(key);
        let shard = &self.shards[id as usize % SHARDS];
        let config = shard.common.config.load();
        let (limit, mode) = config.terms(key.last(), given);
        if mode == Mode::Off {
            return Decision::Admit(Permit::empty());
        }
        let terms = Terms::new(&config, mode, ask);
        let entry = shard.update(|keys, waiters| {
            let slots = match self.slots(shard, keys, id, limit, config.max_keys) {
                Ok(slots) => slots,
                Err(reason) => return SlotResult::Full(reason),
            };
            if let Some(queue) = &mut slots.queue {
                queue.given = given;
                slots.pass_on(&shard.common.config.load(), waiters);
            }
            if slots.in_flight < limit && slots.queue.is_none() {
                slots.in_flight += 1;
                return SlotResult::Taken;
            }
            if !terms.may_wait() || slots.waiting() >= config.queue {
                return SlotResult::Full(Reason::TooManyInFlight);
            }
            let waiter = waiters.add(id);
            slots.enqueue(waiter, key.last(), given);
            // The limit may have been raised since it was read, with nobody here to be told.
            slots.pass_on(&shard.common.config.load(), waiters);
            SlotResult::Queued(waiter)
        });
        shard.common.decide(shard, id, entry, terms)
    }

    /// Applies changed settings to those who wait.
    pub(super) fn reconfigured(&self) {
        for shard in &self.shards {
            shard.update(|keys, waiters| {
                let config = shard.common.config.load();
                for slots in keys.values_mut() {
                    slots.pass_on(&config, waiters);
                }
            });
        }
    }

    pub(super) fn load(&self) -> Load {
        let mut load = Load::default();
        for shard in &self.shards {
            shard.update(|keys, _| {
                for slots in keys.values() {
                    load.keys += 1;
                    load.in_flight += slots.in_flight;
                    load.queued += slots.waiting();
                }
            });
        }
        load
    }

    /// The slots of key `id`. A new one is made only for a request that will take one of them.
    fn slots<'a>(
        &self,
        shard: &Shard,
        keys: &'a mut KeyMap,
        id: u64,
        limit: usize,
        max_keys: usize,
    ) -> Result<&'a mut KeySlots, Reason> {
        use std::collections::hash_map::Entry::{Occupied, Vacant};
        if limit == 0 {
            return Err(Reason::TooManyInFlight);
        }
        match keys.entry(id) {
            Occupied(slots) => Ok(slots.into_mut()),
            Vacant(slots) if self.take_place(shard, max_keys) => {
                Ok(slots.insert(KeySlots::default()))
            }
            Vacant(_) => Err(Reason::Overloaded),
        }
    }

    /// Counts one more key in `shard`, unless there are `max_keys` already.
    fn take_place(&self, shard: &Shard, max_keys: usize) -> bool {
        let places = &shard.common.places;
        let take_spare = || {
            shard
                .spare_places
                .fetch_update(Relaxed, Relaxed, |spare| spare.checked_sub(1))
                .is_ok()
        };
        let take_new = || {
            places
                .fetch_update(Relaxed, Relaxed, |taken| {
                    (taken < max_keys).then(|| taken + 1)
                })
                .is_ok()
        };
        if (places.load(Relaxed) <= max_keys && take_spare()) || take_new() {
            return true;
        }
        for shard in &self.shards {
            places.fetch_sub(shard.spare_places.swap(0, Relaxed), Relaxed);
        }
        take_new()
    }
}

impl Shard {
    fn free_place(&self) {
        match self.spare_places.load(Relaxed) < MOST_SPARE_PLACES {
            true => self.spare_places.fetch_add(1, Relaxed),
            false => self.common.places.fetch_sub(1, Relaxed),
        };
    }
}

impl KeySlots {
    fn waiting(&self) -> usize {
        self.queue.as_ref().map_or(0, |queue| queue.ids.len())
    }

    fn enqueue(&mut self, waiter: WaiterId, last_part: Option<&KeyPart<'_>>, given: Override) {
        let queue = self.queue.get_or_insert_with(|| {
            Box::new(Queue {
                ids: BTreeSet::new(),
                last_part: last_part.cloned().map(KeyPart::into_owned),
                given,
            })
        });
        queue.ids.insert(waiter);
    }

    /// Gives the free slots to those who have waited longest. Afterwards, a key that has waiters
    /// also has work in flight, whose end brings this round again.
    fn pass_on(&mut self, config: &ConcurrencyLimitConfig, waiters: &mut Waiters) {
        let Some(queue) = &mut self.queue else { return };
        let (limit, mode) = config.terms(queue.last_part.as_ref(), queue.given);
        while let Some(&waiter) = queue.ids.first() {
            if self.in_flight < limit || mode != Mode::Enforce {
                self.in_flight += 1;
                waiters.decide(waiter, Ok([waiter.queue(), 0, 0]));
            } else if limit == 0 {
                waiters.decide(waiter, Err(Reason::TooManyInFlight));
            } else {
                return;
            }
            queue.ids.pop_first();
        }
        self.queue = None;
    }
}

impl PermitOwner for Shard {
    fn finish(&self, [id, ..]: PermitData, _: &Report) {
        self.update(|keys, waiters| {
            let Some(slots) = keys.get_mut(&id) else {
                return;
            };
            slots.in_flight -= 1;
            if slots.queue.is_some() {
                slots.pass_on(&self.common.config.load(), waiters);
            }
            if slots.in_flight == 0 {
                keys.remove(&id);
                self.free_place();
                if keys.capacity() > 2 * KEPT_CAPACITY.max(4 * keys.len()) {
                    keys.shrink_to(KEPT_CAPACITY.max(2 * keys.len()));
                }
            }
        });
    }
}

impl SlotOwner for Shard {
    type State = KeyMap;

    fn lock(&self) -> impl DerefMut<Target = Slots<KeyMap>> {
        self.keys.lock()
    }

    fn leave(&self, keys: &mut KeyMap, waiter: WaiterId, _: &mut Waiters) {
        self.expire(keys, waiter);
    }

    fn expire(&self, keys: &mut KeyMap, waiter: WaiterId) -> Reason {
        if let Some(slots) = keys.get_mut(&waiter.queue()) {
            slots.queue.take_if(|queue| {
                queue.ids.remove(&waiter);
                queue.ids.is_empty()
            });
        }
        Reason::TooManyInFlight
    }
}
