//! What admission remembers about a request in flight, packed into a permit's ticket.

use std::time::Duration;

use floodwall_core::__private::PermitData;
use floodwall_core::{Rank, Timestamp};

/// How many ranks there are.
pub(crate) const RANKS: usize = 81;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SlotRecord {
    /// When it was given its slot.
    pub(crate) granted: Timestamp,
    pub(crate) rank: Rank,
    /// How many were in flight then, itself included.
    pub(crate) in_flight: u16,
    /// Whether a layer drives it. If not, nobody polls a service or reports an outcome.
    pub(crate) layered: bool,
    /// Whether it is a server's request.
    pub(crate) served: bool,
    pub(crate) called: Offset,
    pub(crate) first_polled: Offset,
    pub(crate) answered: Offset,
}

/// Microseconds after [`SlotRecord::granted`], up to 71 minutes, if the moment has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Offset(u32);

impl Offset {
    pub(crate) const ZERO: Self = Self(0);
    pub(crate) const NOT_YET: Self = Self(u32::MAX);

    #[inline]
    pub(crate) fn get(self) -> Option<Duration> {
        (self != Self::NOT_YET).then(|| Duration::from_micros(self.0.into()))
    }
}

impl SlotRecord {
    #[inline]
    pub(crate) fn offset(&self, now: Timestamp) -> Offset {
        let micros = now.as_nanos().saturating_sub(self.granted.as_nanos()) / 1000;
        Offset(micros.min(u64::from(u32::MAX - 1)) as u32)
    }

    /// When the service was called.
    #[inline]
    pub(crate) fn called_at(&self) -> Timestamp {
        self.granted + self.called.get().unwrap_or_default()
    }
}

impl From<SlotRecord> for PermitData {
    #[inline]
    fn from(record: SlotRecord) -> Self {
        let pair = |high: u32, low: u32| (u64::from(high) << 32) | u64::from(low);
        let [many, few] = record.in_flight.to_be_bytes();
        let flags = u8::from(record.layered) | (u8::from(record.served) << 1);
        let small = u32::from_be_bytes([many, few, index(record.rank) as u8, flags]);
        [
            record.granted.as_nanos(),
            pair(record.called.0, record.first_polled.0),
            pair(record.answered.0, small),
        ]
    }
}

impl From<PermitData> for SlotRecord {
    #[inline]
    fn from([granted, polls, rest]: PermitData) -> Self {
        let [many, few, rank, flags] = (rest as u32).to_be_bytes();
        Self {
            granted: Timestamp::from_nanos(granted),
            rank: rank_at(rank.into()),
            in_flight: u16::from_be_bytes([many, few]),
            layered: flags & 1 != 0,
            served: flags & 2 != 0,
            called: Offset((polls >> 32) as u32),
            first_polled: Offset(polls as u32),
            answered: Offset((rest >> 32) as u32),
        }
    }
}

/// A rank's position among all ranks, from 0 for the first.
#[inline]
pub(crate) fn index(rank: Rank) -> usize {
    usize::from((rank.level() - 1) * 9 + rank.priority() - 1)
}

#[inline]
pub(crate) fn rank_at(index: usize) -> Rank {
    Rank::clamped((index / 9 + 1) as u8, (index % 9 + 1) as u8)
}
