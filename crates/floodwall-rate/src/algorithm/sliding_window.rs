//! The sliding window: a request counts until its cell lies wholly outside the last period.
//!
//! That is up to one cell longer than a log of exact times would count it. So the limit errs only
//! toward refusing, and a key needs one number for each cell instead of one for each request.

use std::ops::Range;

use super::saturate;

/// When a request that runs at `at` counts: from the start of its cell to a period after its end.
pub(super) fn span(period: u64, cells: u32, at: u64) -> Range<u64> {
    let (period, cells) = (u128::from(period), u128::from(cells));
    let cell = u128::from(at) * cells / period;
    let start_of = |cell: u128| saturate((cell * period).div_ceil(cells));
    start_of(cell)..start_of(cell + cells + 1)
}
