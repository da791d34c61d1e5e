use floodwall_core::Timestamp;

/// What is left of the limit when a resource is used up, so that the first ranks are still served.
const FLOOR: f64 = 0.1;
/// Seconds to go about two thirds of the way down, and up.
const FALL_TIME: f64 = 2.0;
const RISE_TIME: f64 = 4.0;

/// Turns [`Pressure`](super::Pressure) into a smoothly moving ceiling on a limit.
///
/// The ceiling is in proportion to the pressure, and does not keep falling for as long as that
/// lasts. So a neighbour's load, which no shedding relieves, gives a steady lower limit.
#[derive(Clone, Debug)]
pub struct Ceiling {
    share: f64,
    /// The limit when the pressure began, or the highest that slight pressure has let it reach.
    full: Option<usize>,
    updated: Timestamp,
}

impl Ceiling {
    /// No ceiling.
    pub fn new(now: Timestamp) -> Self {
        Self {
            share: 1.0,
            full: None,
            updated: now,
        }
    }

    /// Takes in the worst [`excess`](super::Pressure::excess) now, and the limit without a ceiling.
    pub fn update(&mut self, excess: f64, limit: usize, now: Timestamp) {
        let elapsed = now.since(self.updated).as_secs_f64();
        self.updated = now;
        let target = 1.0 - (1.0 - FLOOR) * excess.clamp(0.0, 1.0);
        // One reading after a quiet spell says little about the whole of it.
        let time_constants = match target < self.share {
            true => elapsed.min(0.5) / FALL_TIME,
            false => elapsed / RISE_TIME,
        };
        self.share = target + (self.share - target) * (-time_constants).exp();
        if excess > 0.0 {
            // Under heavy pressure the limit could outrun a share that is still falling.
            let grown = |full: usize| if target > 0.5 { full.max(limit) } else { full };
            self.full = Some(self.full.map_or(limit, grown));
        } else if self.share > 0.95 {
            *self = Self::new(now);
        }
    }

    /// Takes `limit` as the whole, after it was set by hand.
    pub fn rebase(&mut self, limit: usize) {
        self.full = self.full.map(|_| limit);
    }

    /// The share of the limit that is left, from 0.1 to 1.
    pub fn share(&self) -> f64 {
        self.share
    }

    /// The most that may be in flight, while there is pressure.
    pub fn slots(&self) -> Option<usize> {
        self.full
            .map(|full| (full as f64 * self.share).ceil() as usize)
    }
}
