//! The token bucket, as Go's `x/time/rate` has it.
//!
//! Tokens are not counted. How far the schedule is ahead of the present is what has been taken
//! from the bucket and not yet refilled, so a key's whole state is one time.

/// A request passes once its own cost fits in the bucket beside what is already taken, so this
/// many units may be.
pub(super) fn tolerance(capacity: u64, cost: u64) -> u64 {
    capacity.saturating_sub(cost)
}
