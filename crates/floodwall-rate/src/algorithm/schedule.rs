use std::collections::VecDeque;
use std::ops::Range;

/// Requests laid end to end, each as long as its price in ticks.
///
/// A request passes when the start of its turn is within the algorithm's tolerance of the present.
/// A clock that steps back only makes that further off, so it creates no quota.
#[derive(Clone, Debug, Default)]
pub(super) struct Schedule {
    pub(super) end: u128,
    /// Turns that waiters gave up, in order. Those behind them keep their times, so pulling `end`
    /// back would let a newcomer run together with one of them. Newcomers fill the gaps instead.
    gaps: VecDeque<Range<u128>>,
}

impl Schedule {
    pub(super) fn ending_at(end: u128) -> Self {
        let gaps = VecDeque::new();
        Self { end, gaps }
    }

    pub(super) fn from_parts(end: u128, gaps: Vec<Range<u128>>) -> Self {
        let gaps = gaps.into();
        Self { end, gaps }
    }

    pub(super) fn has_gaps(&self) -> bool {
        !self.gaps.is_empty()
    }

    /// The first free turn of this length.
    pub(super) fn next_turn(&self, length: u128, tolerance: u128, now: u128) -> Range<u128> {
        let turn_from = |start: u128| start..start.saturating_add(length);
        let earliest = now.saturating_add(tolerance);
        let in_gap = |gap: &Range<u128>| {
            let turn = turn_from(gap.start.max(earliest));
            (turn.end <= gap.end).then_some(turn)
        };
        let too_soon = self.gaps.partition_point(|gap| gap.end < earliest);
        let in_gap = self.gaps.range(too_soon..).find_map(in_gap);
        in_gap.unwrap_or_else(|| turn_from(self.end.max(now)))
    }

    /// Takes a turn that [`next_turn`](Self::next_turn) gave.
    pub(super) fn take(&mut self, turn: &Range<u128>, now: u128) {
        self.end = self.end.max(turn.end);
        let index = self.gaps.partition_point(|gap| gap.end <= turn.start);
        if let Some(gap) = self.gaps.get(index).filter(|gap| gap.start <= turn.start) {
            let left_over = [turn.end..gap.end, gap.start..turn.start];
            self.gaps.remove(index);
            for part in left_over.into_iter().filter(|part| !part.is_empty()) {
                self.gaps.insert(index, part);
            }
        }
        let past = self.gaps.partition_point(|gap| gap.end <= now);
        self.gaps.drain(..past);
    }

    /// Frees a turn that was not used.
    pub(super) fn give_up(&mut self, mut turn: Range<u128>) {
        let first = self.gaps.partition_point(|gap| gap.end < turn.start);
        let last = self.gaps.partition_point(|gap| gap.start <= turn.end);
        for touching in self.gaps.drain(first..last) {
            turn = turn.start.min(touching.start)..turn.end.max(touching.end);
        }
        if turn.end >= self.end {
            self.end = self.end.min(turn.start);
        } else if !turn.is_empty() {
            self.gaps.insert(first, turn);
        }
    }

    /// Takes this many ticks off the end.
    pub(super) fn shorten(&mut self, mut length: u128) {
        while let Some(gap) = self.gaps.back().filter(|gap| self.end - gap.end <= length) {
            length -= self.end - gap.end;
            self.end = gap.start;
            self.gaps.pop_back();
        }
        self.end = self.end.saturating_sub(length);
    }
}
