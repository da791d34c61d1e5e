//! Where the number of slots comes from.

use std::time::Duration;

use floodwall_concurrency::__private::AdaptiveLimit;
use floodwall_core::{Rank, Timestamp};

use super::mix::Mix;
use super::pacing::Pacing;
use crate::observer::Observer;

pub(super) enum Limiter {
    Fixed(usize),
    Adaptive(Box<Adaptive>),
    /// There is no limit, only a reckoning of what one would do.
    Observing(Box<Observer>),
}

/// The adaptive limit, and what spreads it over time and over ranks.
pub(super) struct Adaptive {
    pub(super) limit: AdaptiveLimit,
    pub(super) pacing: Pacing,
    pub(super) mix: Mix,
}

impl Limiter {
    #[inline]
    pub(super) fn adaptive(&self) -> Option<&Adaptive> {
        match self {
            Self::Adaptive(adaptive) => Some(adaptive),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn adaptive_mut(&mut self) -> Option<&mut Adaptive> {
        match self {
            Self::Adaptive(adaptive) => Some(adaptive),
            _ => None,
        }
    }

    /// The limit now, and that between probes.
    pub(super) fn slots(&self) -> (usize, usize) {
        match self {
            Self::Fixed(limit) => (*limit, *limit),
            Self::Adaptive(it) => (it.limit.limit(), it.limit.limit_between_probes()),
            Self::Observing(_) => (usize::MAX, usize::MAX),
        }
    }
}

impl Adaptive {
    pub(super) fn new(now: Timestamp) -> Box<Self> {
        Box::new(Self {
            limit: AdaptiveLimit::new(0, usize::MAX, now),
            pacing: Pacing::default(),
            mix: Mix::default(),
        })
    }

    /// Whether the limit moves on hearing some `news`.
    #[inline]
    pub(super) fn moves(&mut self, news: impl FnOnce(&mut AdaptiveLimit)) -> bool {
        let before = self.limit.mean_limit();
        news(&mut self.limit);
        self.limit.mean_limit().to_bits() != before.to_bits()
    }

    /// Whether an arrival of `rank` is refused to keep to a limit of less than one slot. Where
    /// requests may outwait any pause, none is.
    #[inline]
    pub(super) fn pauses(&mut self, rank: Rank, max_wait: Duration, now: Timestamp) -> bool {
        if self.limit.mean_limit() >= 1.0 {
            return false;
        }
        let is_due = self.allowance(rank) <= 0.0
            && !self.limit.is_recovering()
            && max_wait <= Pacing::LONGEST_PAUSE;
        self.pacing.pause(is_due, now)
    }

    /// How many may be in flight once a request of `rank` has started.
    pub(super) fn allowance(&self, rank: Rank) -> f64 {
        let paced = self
            .pacing
            .allowance(self.limit.mean_limit(), self.mix.place(rank));
        self.mix
            .spared_slots(rank)
            .map_or(paced, |slots| slots.max(paced))
    }
}
