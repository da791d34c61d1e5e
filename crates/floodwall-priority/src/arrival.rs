//! A request that wants a slot.

use floodwall_core::{Call, Rank};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Arrival {
    pub(crate) rank: Rank,
    /// The fingerprint of its value of `fair_by`.
    pub(crate) flow: u64,
    pub(crate) ask: Ask,
}

/// How it asks.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Ask {
    Layer(Call),
    /// With `try_acquire`.
    Now,
    /// With `acquire`.
    Patiently,
}

impl Ask {
    pub(crate) fn call(self) -> Option<Call> {
        match self {
            Self::Layer(call) => Some(call),
            Self::Now | Self::Patiently => None,
        }
    }
}
