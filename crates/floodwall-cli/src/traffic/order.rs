//! Puts requests in order of time, and gives those with one-second stamps a time within the second.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use bytesize::ByteSize;
use floodwall_core::Timestamp;

use super::{Record, Summary};

const SECOND: u64 = 1_000_000_000;
/// So many requests in a row, each so late, are no stragglers: the input itself is out of order.
/// Run at one instant they would be refused, and the report would be wrong.
const MAX_LATE_RUN: (u64, Duration) = (1000, Duration::from_secs(60));

pub(super) struct Order {
    /// Each second's requests, in the input's order.
    held: BTreeMap<u64, Vec<Record>>,
    held_bytes: u64,
    capacity: ByteSize,
    spreads: bool,
    /// The time of the last request that was released.
    reached: Timestamp,
    late_run: u64,
}

impl Order {
    pub(super) fn new(capacity: ByteSize, spreads: bool) -> Self {
        Self {
            held: BTreeMap::new(),
            held_bytes: 0,
            capacity,
            spreads,
            reached: Timestamp::EPOCH,
            late_run: 0,
        }
    }

    pub(super) fn hold(&mut self, record: Record) {
        self.held_bytes += size(&record);
        let second = self.held.entry(record.at.as_nanos() / SECOND);
        second.or_insert_with(|| Vec::with_capacity(1)).push(record);
    }

    /// The requests of the earliest second, if there is no room for them or no more will come.
    pub(super) fn release(
        &mut self,
        is_over: bool,
        summary: &mut Summary,
    ) -> Result<Option<Vec<Record>>> {
        if !is_over && self.held_bytes <= self.capacity.as_u64() {
            return Ok(None);
        }
        let Some((_, mut records)) = self.held.pop_first() else {
            return Ok(None);
        };
        if self.spreads {
            summary.spread += spread(&mut records);
        }
        if !records.is_sorted_by_key(|record| record.at) {
            records.sort_by_key(|record| record.at);
        }
        for record in &mut records {
            self.held_bytes -= size(record);
            self.catch_up(record, summary)?;
            summary.count_run(record);
        }
        Ok(Some(records))
    }

    /// Moves a request that comes too late for its place to the time that has been reached.
    fn catch_up(&mut self, record: &mut Record, summary: &mut Summary) -> Result<()> {
        let lateness = self.reached.since(record.at);
        summary.late += u64::from(!lateness.is_zero());
        self.late_run = if lateness > MAX_LATE_RUN.1 {
            self.late_run + 1
        } else {
            0
        };
        if self.late_run == MAX_LATE_RUN.0 {
            bail!(
                "the traffic is not in order of time: {} requests in a row, up to line {}, are \
                 older than those before them, the last by {} s; join files oldest first, or raise \
                 --reorder from {}",
                self.late_run,
                record.line,
                lateness.as_secs(),
                self.capacity,
            );
        }
        self.reached = self.reached.max(record.at);
        record.at = self.reached;
        Ok(())
    }
}

/// Spaces the requests that have only a second evenly over it, and says how many they are.
fn spread(records: &mut [Record]) -> u64 {
    let count = records.iter().filter(|record| record.is_coarse).count() as u64;
    for (record, place) in records
        .iter_mut()
        .filter(|record| record.is_coarse)
        .zip(0..)
    {
        record.at += Duration::from_nanos(SECOND * place / count);
    }
    count
}

fn size(record: &Record) -> u64 {
    (size_of::<Record>() + size_of_val(&*record.headers) + record.weight) as u64
}
