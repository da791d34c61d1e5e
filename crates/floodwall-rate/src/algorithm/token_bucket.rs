//! The token bucket, as Go's `x/time/rate` has it.
//!
//! Tokens are not counted. How far the schedule is ahead of the present is what has been taken
//! from the bucket and not yet refilled, so a key's whole state is one time.

use super::Plan;

/// A request passes once its own cost fits in the bucket beside what is already taken.
pub(super) fn tolerance(plan: &Plan, cost: u64) -> u128 {
    plan.price(plan.capacity.saturating_sub(cost))
}
