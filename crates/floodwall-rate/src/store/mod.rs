//! Where a limit keeps what its keys have spent.

mod account;
mod ban;
mod packing;
mod shard;
mod slab;

use std::iter;
use std::sync::{Arc, OnceLock};

use crossbeam_utils::CachePadded;
use floodwall_core::__private::{Fingerprinter, Sharding};
use floodwall_core::KeyPart;
use once_cell::race::OnceBox;
use parking_lot::Mutex;

pub(crate) use self::account::Account;
pub(crate) use self::shard::{Counts, Payment, Shard};
use crate::algorithm::Now;
use crate::settings::Settings;

/// The fingerprint of the key with no parts.
const SHARED: u64 = 0;

type LazyShard = OnceBox<CachePadded<Mutex<Shard>>>;

pub(crate) struct Store {
    shared: CachePadded<Mutex<Shard>>,
    /// The list is made with the first key and each shard with its own first, so that a limit with
    /// few keys stays small.
    keyed: OnceLock<Box<[LazyShard]>>,
    /// The generation of the newest settings. Shards are made under its lock, so a new one either
    /// refuses older settings or is there to be told of newer ones.
    generation: Mutex<u64>,
    sharding: Sharding,
    fingerprinter: Fingerprinter,
}

impl Store {
    pub(crate) fn new(max_keys: usize) -> Self {
        Self {
            shared: Mutex::new(Shard::shared()).into(),
            keyed: OnceLock::new(),
            generation: Mutex::new(0),
            sharding: Sharding::new(max_keys),
            fingerprinter: Fingerprinter::default(),
        }
    }

    #[inline]
    pub(crate) fn fingerprint(&self, parts: &[KeyPart<'_>]) -> u64 {
        match parts {
            [] => SHARED,
            _ => self.fingerprinter.fingerprint(parts),
        }
    }

    #[inline]
    pub(crate) fn shard(&self, fingerprint: u64) -> &Mutex<Shard> {
        if fingerprint == SHARED {
            return &self.shared;
        }
        let index = self.sharding.shard_of(fingerprint);
        self.keyed_shard(index)
            .unwrap_or_else(|| self.add_shard(index))
    }

    /// The shards that have been made.
    pub(crate) fn shards(&self) -> impl Iterator<Item = &Mutex<Shard>> {
        let keyed = self
            .keyed
            .get()
            .into_iter()
            .flatten()
            .filter_map(OnceBox::get);
        iter::once(&self.shared).chain(keyed).map(|shard| &**shard)
    }

    /// How many shards there can be for keys.
    pub(crate) fn keyed_shards(&self) -> usize {
        self.sharding.shards()
    }

    /// The shard with this index, if it has had a key.
    #[inline]
    pub(crate) fn keyed_shard(&self, index: usize) -> Option<&Mutex<Shard>> {
        Some(self.keyed.get()?.get(index)?.get()?)
    }

    /// Brings every shard up to `settings`, which requests must already be able to read.
    pub(crate) fn reconfigure(&self, settings: &Arc<Settings>, now: impl Fn() -> Now) {
        *self.generation.lock() = settings.generation;
        for shard in self.shards() {
            shard.lock().catch_up(settings, now());
        }
    }

    #[cold]
    fn add_shard(&self, index: usize) -> &Mutex<Shard> {
        let generation = self.generation.lock();
        let mut overhead = size_of::<CachePadded<Mutex<Shard>>>();
        let keyed = self.keyed.get_or_init(|| {
            overhead += self.keyed_shards() * size_of::<LazyShard>();
            iter::repeat_with(OnceBox::new)
                .take(self.keyed_shards())
                .collect()
        });
        let shard = || Shard::keyed(self.sharding, *generation, overhead);
        keyed[index].get_or_init(|| Box::new(Mutex::new(shard()).into()))
    }
}
