use std::time::Duration;

use super::StoreState;
use crate::client::Failure;
use crate::stats::{Count, Health, RedisStats, ServerStats};

impl StoreState {
    pub(crate) fn stats(&self) -> RedisStats {
        let setup = self.setup.load();
        let masters = setup.client.masters().into_iter();
        let servers: Vec<_> = masters
            .map(|server| ServerStats {
                address: server.address(),
                health: server.health(),
            })
            .collect();
        let any = |health| servers.iter().any(|server| server.health == health);
        let totals = self.record.counters.totals();
        let total = |count: Count| totals[count as usize];
        let (last_error, last_error_at) = self.record.last_error.lock().clone().unzip();
        let evicted_keys = (self.record.eviction.lock().as_ref()).map(|it| it.evicted_keys);
        RedisStats {
            health: match (any(Health::Up), any(Health::Down)) {
                (true, true) => Health::Partial,
                (true, false) => Health::Up,
                (false, true) => Health::Down,
                (false, false) => Health::Connecting,
            },
            servers,
            nodes: self.heartbeat.nodes(),
            on_error: setup.config.on_error,
            lease: setup.config.lease,
            calls: total(Count::Calls),
            call_time: Duration::from_micros(total(Count::CallMicros)),
            errors: total(Count::Errors),
            timeouts: total(Count::Timeouts),
            skipped: total(Count::Skipped),
            fallbacks: total(Count::Fallbacks),
            leased: total(Count::Leased),
            remembered: total(Count::Remembered),
            overflowed: total(Count::Overflowed),
            evicted_keys,
            warnings: self.warnings(),
            lost_corrections: total(Count::LostCorrections),
            last_error: last_error.map(|failure| failure.to_string()),
            last_error_at,
        }
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let policy = self.record.eviction.lock().clone().and_then(|it| it.policy);
        let eviction = policy.map(|policy| {
            format!(
                "the store's maxmemory-policy is {policy}, so quotas and bans start afresh when its \
                 memory is full: set noeviction"
            )
        });
        let is_cluster = self.setup.load().client.is_unannounced_cluster();
        let cluster = is_cluster.then(|| Failure::CrossSlot.to_string());
        let full = self.key_counts.full().into_iter().map(|bound| {
            format!(
                "limit {} has its `max_keys` of {} in the store, so each node limits new keys by itself",
                bound.limit, bound.max_keys
            )
        });
        let newer = (self.overrides.are_newer()).then(|| {
            "the fleet's overrides have a newer format, so this node does not follow them".into()
        });
        eviction
            .into_iter()
            .chain(cluster)
            .chain(newer)
            .chain(full)
            .collect()
    }
}
