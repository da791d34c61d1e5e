//! Degradation by tier as a tower layer: stale answers, fallbacks and deferred writes.
