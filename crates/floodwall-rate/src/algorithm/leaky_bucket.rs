//! The leaky bucket, as nginx's `limit_req` has it without `nodelay`.
//!
//! Idle time saves nothing up. A request of any cost passes when the one before it has drained,
//! and holds back the next for as many intervals as it cost.

pub(super) const TOLERANCE: u128 = 0;
