//! Notices a queue that only grows.

use std::time::Duration;

use floodwall_core::Timestamp;

const STEP: Duration = Duration::from_secs(5);
const RISES: u32 = 3;

/// One tier's queue. It is growing once it has been longer at three looks in a row, and until it
/// has halved.
#[derive(Debug, Default)]
pub(super) struct Growth {
    next_look: Timestamp,
    /// Its length at the last look, or its greatest while it is growing.
    length: u64,
    rises: u32,
}

impl Growth {
    pub(super) fn is_growing(&self) -> bool {
        self.rises >= RISES
    }

    /// It says whether the queue has just been found to be growing.
    pub(super) fn observe(&mut self, length: u64, now: Timestamp) -> bool {
        if self.is_growing() && length > self.length / 2 {
            self.length = self.length.max(length);
            return false;
        }
        if self.is_growing() || now >= self.next_look {
            self.rises = if length > self.length {
                self.rises + 1
            } else {
                0
            };
            (self.length, self.next_look) = (length, now + STEP);
        }
        self.is_growing()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_is_growing_from_its_third_rise_until_it_has_halved() {
        let (mut growth, mut now) = (Growth::default(), Timestamp::EPOCH);
        let seen = [5, 9, 9, 10, 20, 40, 39, 21, 20, 30].map(|length| {
            now += STEP;
            u8::from(growth.observe(length, now)) + u8::from(growth.is_growing())
        });
        assert_eq!(seen, [0, 0, 0, 0, 0, 2, 1, 1, 0, 0]);
    }
}
