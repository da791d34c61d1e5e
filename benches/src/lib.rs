//! What the benchmarks share: the cases, timing two things in turns, and reporting.

pub mod cases;
mod report;
mod timing;

pub use self::report::{Filter, Report, Target, verdict};
pub use self::timing::{Timing, interleave, median};
