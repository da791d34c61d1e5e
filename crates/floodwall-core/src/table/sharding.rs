/// The lowest of the bits that choose a shard. The hash table reads those below.
pub(super) const SHARD_BIT: u32 = 32;

/// How to spread keys over [`KeyTable`](super::KeyTable)s that each have a lock of their own.
///
/// Threads then seldom meet, and no table is so large that tidying it stalls a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sharding {
    mask: usize,
}

impl Sharding {
    /// The sharding for up to `max_keys` keys.
    pub fn new(max_keys: usize) -> Self {
        let against_contention = (max_keys / 64).clamp(1, 128);
        let against_stalls = (max_keys / 8192).min(4096);
        Self {
            mask: (1 << against_contention.max(against_stalls).ilog2()) - 1,
        }
    }

    /// The number of shards.
    pub fn shards(self) -> usize {
        self.mask + 1
    }

    /// The shard that holds the key with this fingerprint.
    #[inline]
    pub fn shard_of(self, fingerprint: u64) -> usize {
        (fingerprint >> SHARD_BIT) as usize & self.mask
    }

    /// One shard's part of `max_keys`. It is at least 1.
    pub fn keys_per_shard(self, max_keys: usize) -> usize {
        (max_keys / self.shards()).max(1)
    }
}
