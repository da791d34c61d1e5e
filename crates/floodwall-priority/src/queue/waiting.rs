use floodwall_core::{Reason, Timestamp};

use crate::arrival::Arrival;

/// A request in the queue.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Waiting {
    pub(crate) arrival: Arrival,
    pub(crate) arrived: Timestamp,
    /// The last moment at which it may start, and why it is refused after that.
    pub(crate) deadline: Timestamp,
    pub(crate) too_late: Reason,
}
