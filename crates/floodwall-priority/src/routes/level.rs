//! Brings the latencies of quick and slow routes to one scale. Times are in seconds.
//!
//! The mean latency of several routes moves with their mix, and shedding changes the mix. The limit
//! would take that for a queue that comes or goes.

/// Turns a route's latency into that of a route with the common baseline and the same delay.
#[derive(Clone, Copy, Debug)]
pub(super) struct Level {
    pub(super) scale: f64,
    shift: f64,
}

impl Level {
    pub(super) const NONE: Self = Self {
        scale: 1.0,
        shift: 0.0,
    };

    /// A slower route is scaled instead of shifted, or its spread would drown the others' delay.
    pub(super) fn new(own: f64, common: f64) -> Self {
        match own > common {
            true => Self {
                scale: common / own,
                shift: 0.0,
            },
            false => Self {
                scale: 1.0,
                shift: common - own,
            },
        }
    }

    #[inline]
    pub(super) fn apply(self, time: f64) -> f64 {
        time * self.scale + self.shift
    }
}
