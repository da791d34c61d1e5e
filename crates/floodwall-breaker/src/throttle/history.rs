//! What one upstream was asked and what it accepted, as a plain state machine.
//!
//! The SRE book refuses a call with probability `(requests - K * accepts) / (requests + 1)`, which
//! comes to sending about `K * accepts` of the requests. Here that allowance goes to the ranks in
//! order, so that at most one rank is refused in part and those below it altogether.
//!
//! A call that was sent counts when its answer comes, so a burst in flight is not taken for refused.

use floodwall_core::{Rank, Timestamp};

use super::ThrottleConfig;

const RANKS: usize = 81;
/// Counts fade in this many steps for each half-life, which keeps the sweep off most calls.
const STEPS: u32 = 16;

#[derive(Debug)]
pub(super) struct History {
    requests: [f64; RANKS],
    total: f64,
    accepts: f64,
    faded: Timestamp,
    last_sent: Timestamp,
}

impl History {
    pub(super) fn new(now: Timestamp) -> Self {
        Self {
            requests: [0.0; RANKS],
            total: 0.0,
            accepts: 0.0,
            faded: now,
            last_sent: now,
        }
    }

    /// Whether to send a call, given a `draw` from 0 to below 1.
    pub(super) fn admit(
        &mut self,
        rank: Rank,
        draw: f64,
        config: &ThrottleConfig,
        now: Timestamp,
    ) -> bool {
        self.fade(config, now);
        let send =
            draw < self.chance(rank, config) || now.since(self.last_sent) >= config.probe_every;
        if send {
            self.last_sent = now;
        }
        send
    }

    /// Counts a call that was answered, or refused here.
    pub(super) fn record(
        &mut self,
        rank: Rank,
        accepted: bool,
        config: &ThrottleConfig,
        now: Timestamp,
    ) {
        self.fade(config, now);
        self.requests[index(rank)] += 1.0;
        self.total += 1.0;
        self.accepts += f64::from(accepted);
    }

    /// The share of all calls that is refused.
    pub(super) fn refusing(&mut self, config: &ThrottleConfig, now: Timestamp) -> f64 {
        self.fade(config, now);
        ((self.total - self.allowance(config)) / (self.total + 1.0)).max(0.0)
    }

    pub(super) fn last_sent(&self) -> Timestamp {
        self.last_sent
    }

    fn allowance(&self, config: &ThrottleConfig) -> f64 {
        (config.multiplier * self.accepts).max(config.min_calls.into())
    }

    fn chance(&self, rank: Rank, config: &ThrottleConfig) -> f64 {
        let allowance = self.allowance(config);
        if self.total <= allowance {
            return 1.0;
        }
        let ahead: f64 = self.requests[..index(rank)].iter().sum();
        (allowance - ahead + 1.0) / (self.requests[index(rank)] + 1.0)
    }

    fn fade(&mut self, config: &ThrottleConfig, now: Timestamp) {
        let elapsed = now.since(self.faded);
        if elapsed <= config.half_life / STEPS {
            return;
        }
        let kept = (-elapsed.div_duration_f64(config.half_life)).exp2();
        // Counts that fade for ever would become subnormal, and slow to compute with.
        let fade = |count: &mut f64| *count = if *count < 1e-6 { 0.0 } else { *count * kept };
        self.requests.iter_mut().for_each(fade);
        fade(&mut self.total);
        fade(&mut self.accepts);
        self.faded = now;
    }
}

fn index(rank: Rank) -> usize {
    usize::from((rank.level() - 1) * 9 + rank.priority() - 1)
}
