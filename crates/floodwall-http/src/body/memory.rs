use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Counts the bytes that a reader holds for all requests together.
#[derive(Clone, Debug, Default)]
pub(super) struct Memory(Arc<AtomicU64>);

impl Memory {
    pub(super) fn used(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub(super) fn reserve(&self) -> Reserved {
        Reserved {
            memory: self.clone(),
            bytes: 0,
        }
    }
}

/// One request's share of a [`Memory`], given back when it is dropped.
#[derive(Debug)]
pub(super) struct Reserved {
    memory: Memory,
    bytes: u64,
}

impl Reserved {
    /// Takes `bytes` more, unless all leases together would then pass `limit`.
    pub(super) fn grow(&mut self, bytes: usize, limit: u64) -> bool {
        let bytes = bytes as u64;
        let add = |used: u64| used.checked_add(bytes).filter(|&used| used <= limit);
        let fits = bytes == 0 || self.memory.0.fetch_update(Relaxed, Relaxed, add).is_ok();
        self.bytes += if fits { bytes } else { 0 };
        fits
    }

    pub(super) fn release(&mut self) {
        if self.bytes > 0 {
            self.memory.0.fetch_sub(self.bytes, Relaxed);
            self.bytes = 0;
        }
    }
}

impl Drop for Reserved {
    fn drop(&mut self) {
        self.release();
    }
}
