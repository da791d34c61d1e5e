//! Limits on work in flight as tower layers: fixed, per key and adaptive.
