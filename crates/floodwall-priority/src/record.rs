//! What admission remembers about a request in flight, packed into a permit's data.

use std::time::Duration;

use floodwall_core::__private::PermitData;
use floodwall_core::{Rank, Timestamp};

/// How many ranks there are, and how many routes are told apart.
pub(crate) const RANKS: usize = 81;
pub(crate) const ROUTES: usize = 128;

/// A place in the table of routes.
pub(crate) type RouteId = u8;
/// A place in the table of flows, in 12 bits.
pub(crate) type FlowId = u16;
pub(crate) const NO_FLOW: FlowId = 0xfff;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SlotRecord {
    /// When it was given its slot.
    pub(crate) granted: Timestamp,
    pub(crate) rank: Rank,
    pub(crate) route: RouteId,
    pub(crate) flow: FlowId,
    /// How many were in flight then, itself included.
    pub(crate) in_flight: u16,
    /// Whether a layer drives it. If not, nobody polls a service or reports an outcome.
    pub(crate) layered: bool,
    /// Whether it is a server's request.
    pub(crate) served: bool,
    /// Whether it uses its priority's share of the limit.
    pub(crate) counted: bool,
    /// Whether it has a body whose waits nobody reports.
    pub(crate) unwatched: bool,
    /// These two go up to 4 seconds, and `answered` to 71 minutes.
    pub(crate) called: Offset<22>,
    pub(crate) first_polled: Offset<22>,
    pub(crate) answered: Offset<32>,
}

/// Microseconds after [`SlotRecord::granted`], if the moment has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Offset<const BITS: u32>(u32);

impl<const BITS: u32> Offset<BITS> {
    pub(crate) const ZERO: Self = Self(0);
    pub(crate) const NOT_YET: Self = Self(u32::MAX >> (32 - BITS));

    #[inline]
    pub(crate) fn get(self) -> Option<Duration> {
        (self != Self::NOT_YET).then(|| Duration::from_micros(self.0.into()))
    }

    #[inline]
    fn of(bits: u64) -> Self {
        Self(bits as u32 & Self::NOT_YET.0)
    }
}

impl SlotRecord {
    #[inline]
    pub(crate) fn offset<const BITS: u32>(&self, now: Timestamp) -> Offset<BITS> {
        let micros = now.as_nanos().saturating_sub(self.granted.as_nanos()) / 1000;
        Offset(micros.min(u64::from(Offset::<BITS>::NOT_YET.0 - 1)) as u32)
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
        let polls = u64::from(record.called.0) << 42 | u64::from(record.first_polled.0) << 20;
        let places = u64::from(record.flow) << 8 | u64::from(record.route);
        let counts = u64::from(record.in_flight) << 16 | (index(record.rank) as u64) << 8;
        let flags = u64::from(record.layered)
            | u64::from(record.served) << 1
            | u64::from(record.counted) << 2
            | u64::from(record.unwatched) << 3;
        let answered = u64::from(record.answered.0) << 32;
        [
            record.granted.as_nanos(),
            polls | places,
            answered | counts | flags,
        ]
    }
}

impl From<PermitData> for SlotRecord {
    #[inline]
    fn from([granted, polls, rest]: PermitData) -> Self {
        Self {
            granted: Timestamp::from_nanos(granted),
            rank: rank_at(usize::from((rest >> 8) as u8)),
            route: polls as u8,
            flow: (polls >> 8) as u16 & NO_FLOW,
            in_flight: (rest >> 16) as u16,
            layered: rest & 1 != 0,
            served: rest & 2 != 0,
            counted: rest & 4 != 0,
            unwatched: rest & 8 != 0,
            called: Offset::of(polls >> 42),
            first_polled: Offset::of(polls >> 20),
            answered: Offset::of(rest >> 32),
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
