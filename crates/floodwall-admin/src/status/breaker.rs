use std::time::Duration;

use floodwall_breaker::{Circuit, State};
use floodwall_core::{KeyPart, Mode};

use super::{Detail, Manual};
use crate::rules::{BreakerRule, Rules};
use crate::{Admin, wire};

const MOST_CIRCUITS: usize = 50;

snapshot! {
    /// A circuit breaker.
    BreakerStatus {
        /// Its name.
        name: String,
        /// Its mode.
        #[serde(with = "wire")]
        mode: Mode,
        /// The state in which all its circuits are held by hand.
        #[serde(with = "wire")]
        forced: Option<State>,
        /// Present if they are so held.
        manual: Option<Manual>,
        /// Calls let through.
        admitted: u64,
        /// Calls refused.
        refused: u64,
        /// Calls let through only because it observes.
        would_have_refused: u64,
        /// Calls that failed or hung.
        failed: u64,
        /// Calls that were slow.
        slow: u64,
        /// How often a circuit has opened.
        opened: u64,
        /// Circuits that are closed now.
        closed: u64,
        /// Circuits that are open now.
        open: u64,
        /// Circuits that are half-open now.
        half_open: u64,
        /// Up to 50 of its circuits: first those held by hand, then those that are not closed.
        circuits: Vec<CircuitStatus>,
    }

    /// One of a breaker's circuits.
    CircuitStatus {
        /// Its key, masked if that is a credential. It is the caller's own text.
        key: Option<String>,
        /// What stands for it in a [`Control`](crate::Control).
        id: String,
        /// Its state.
        #[serde(with = "wire")]
        state: State,
        /// Present if it is held in that state by hand.
        manual: Option<Manual>,
        /// How much longer it stays open, if that is known.
        #[serde(with = "wire", rename = "retry_after_seconds")]
        retry_after: Option<Duration>,
        /// Calls in its window.
        calls: u64,
        /// Those of them that failed.
        failed: u64,
        /// Those of them that were slow.
        slow: u64,
    }

    /// A client-side throttle.
    ThrottleStatus {
        /// Its name.
        name: String,
        /// Calls sent.
        admitted: u64,
        /// Calls refused here.
        refused: u64,
        /// Calls sent only because it observes.
        would_have_refused: u64,
        /// Calls that were sent, and refused by the upstream.
        refused_upstream: u64,
        /// The share of calls being refused now, for the key at which that is greatest.
        refusing: f64,
    }
}

impl Admin {
    pub(crate) fn circuit_id(&self, circuit: &Circuit) -> String {
        let key = circuit.key().map(KeyPart::from);
        format!("{:016x}", self.0.ids.fingerprint(key.as_slice()))
    }
}

pub(super) fn all(admin: &Admin, rules: &Rules, detail: Detail) -> Vec<BreakerStatus> {
    let one = |(name, rule): (&String, &BreakerRule)| {
        let stats = rule.breaker.stats();
        BreakerStatus {
            name: name.clone(),
            mode: stats.mode,
            forced: stats.forced.map(|forced| forced.force.into()),
            manual: stats.forced.map(|forced| Manual::new(forced.expires_in)),
            admitted: stats.admitted,
            refused: stats.refused,
            would_have_refused: stats.would_have_refused,
            failed: stats.failed,
            slow: stats.slow,
            opened: stats.opened,
            closed: stats.closed as u64,
            open: stats.open as u64,
            half_open: stats.half_open as u64,
            circuits: circuits(admin, rule, detail),
        }
    };
    rules.breakers.iter().map(one).collect()
}

pub(super) fn throttles(admin: &Admin) -> Vec<ThrottleStatus> {
    let registered = admin.0.registry.lock().throttles.clone();
    let all = registered
        .into_iter()
        .map(|(name, throttle)| (name, throttle.stats()));
    let all = all.map(|(name, stats)| ThrottleStatus {
        name,
        admitted: stats.admitted,
        refused: stats.refused,
        would_have_refused: stats.would_have_refused,
        refused_upstream: stats.refused_upstream,
        refusing: stats.refusing,
    });
    all.collect()
}

fn circuits(admin: &Admin, rule: &BreakerRule, detail: Detail) -> Vec<CircuitStatus> {
    let all = rule.breaker.circuits().into_iter();
    let mut all: Vec<_> = all.map(|circuit| (circuit.stats(), circuit)).collect();
    // Metrics list no circuit, but count those that are held by hand among the overrides.
    all.retain(|(stats, _)| detail >= Detail::Keys || stats.forced.is_some());
    all.sort_by_key(|(stats, _)| (stats.forced.is_none(), stats.state == State::Closed));
    let shown = all.into_iter().take(MOST_CIRCUITS);
    let shown = shown.map(|(stats, circuit)| CircuitStatus {
        key: circuit.key().map(|key| rule.keys.show(key)),
        id: admin.circuit_id(&circuit),
        state: stats.state,
        manual: stats.forced.map(|forced| Manual::new(forced.expires_in)),
        retry_after: stats.retry_after,
        calls: stats.calls,
        failed: stats.failed,
        slow: stats.slow,
    });
    shown.collect()
}
