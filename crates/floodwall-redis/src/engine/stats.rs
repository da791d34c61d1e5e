use std::time::Duration;

use super::StoreState;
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
            lost_corrections: total(Count::LostCorrections),
            last_error: last_error.map(|failure| failure.to_string()),
            last_error_at,
        }
    }
}
