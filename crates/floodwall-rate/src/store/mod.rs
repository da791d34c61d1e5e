//! Where a limit keeps what its keys have spent.

mod account;
mod ban;
mod packing;
mod shard;
mod vault;

use std::iter;
use std::sync::OnceLock;

use crossbeam_utils::CachePadded;
use floodwall_core::__private::{Fingerprinter, Sharding};
use floodwall_core::KeyPart;
use parking_lot::Mutex;

pub(crate) use self::account::Account;
pub(crate) use self::shard::{Counts, Shard};

/// The fingerprint of the key with no parts.
const SHARED: u64 = 0;

pub(crate) struct Store {
    shared: CachePadded<Mutex<Shard>>,
    /// Made with the first key, so that a limit without keys stays small.
    keyed: OnceLock<Box<[CachePadded<Mutex<Shard>>]>>,
    sharding: Sharding,
    fingerprinter: Fingerprinter,
}

impl Store {
    pub(crate) fn new(max_keys: usize) -> Self {
        let sharding = Sharding::new(max_keys);
        Self {
            shared: Mutex::new(Shard::new(None)).into(),
            keyed: OnceLock::new(),
            sharding,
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
        &self.keyed()[self.sharding.shard_of(fingerprint)]
    }

    /// Makes the shards that `key` needs. Call it before reading the settings: a change that comes
    /// later then reaches those shards, and they cannot be left on old settings.
    #[inline]
    pub(crate) fn prepare(&self, key: &[KeyPart<'_>]) {
        if !key.is_empty() {
            self.keyed();
        }
    }

    pub(crate) fn shards(&self) -> impl Iterator<Item = &Mutex<Shard>> {
        let keyed = self.keyed_shards();
        iter::once(&self.shared).chain(keyed).map(|shard| &**shard)
    }

    /// There are none until the first key.
    pub(crate) fn keyed_shards(&self) -> &[CachePadded<Mutex<Shard>>] {
        self.keyed.get().map_or(&[], |shards| shards)
    }

    #[inline]
    fn keyed(&self) -> &[CachePadded<Mutex<Shard>>] {
        let shard = |_| Mutex::new(Shard::new(Some(self.sharding))).into();
        self.keyed
            .get_or_init(|| (0..self.sharding.shards()).map(shard).collect())
    }
}
