//! Concurrency limits, driven by hand on a manual clock.

mod adaptive;
mod keyed;
mod pressure;
mod released;
mod shared;

use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);
