use std::time::Duration;

/// The times that tell a burst from an overload.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pace {
    /// How long a queue may go without draining before it stands.
    pub(super) patience: Duration,
    /// How long a standing queue keeps a waiter.
    pub(super) brief: Duration,
    /// How often a calm queue's trend is looked at.
    pub(super) glance: Duration,
    pub(super) max_wait: Duration,
    /// How many slots are freed within `patience`.
    pub(super) turns: usize,
    /// Whether there is known to be an overload, though nobody may have been shed yet.
    pub(super) is_overload: bool,
}

impl Pace {
    pub(crate) fn new(
        max_wait: Duration,
        latency: Duration,
        service_time: Duration,
        limit: usize,
        is_overload: bool,
    ) -> Self {
        let patience = latency.saturating_mul(10).max(max_wait / 2);
        Self {
            patience,
            brief: service_time.max(max_wait / 50),
            glance: patience / 6,
            max_wait,
            is_overload,
            turns: (limit as f64 * patience.div_duration_f64(latency)) as usize,
        }
    }
}
