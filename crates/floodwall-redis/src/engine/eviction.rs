//! Finds out whether the servers throw keys away when their memory is full.

use futures_util::future::try_join_all;
use redis::InfoDict;
use tokio::time::Instant;

use super::{Setup, StoreState};
use crate::client::{CHORE_TIMEOUT, Command, Failure, Server};
use crate::stats::Eviction;

impl StoreState {
    pub(super) async fn check_eviction(&self, setup: &Setup) -> Result<(), Failure> {
        let masters = setup.client.masters();
        let mut all = Eviction::default();
        for one in try_join_all(masters.iter().map(|server| eviction(server))).await? {
            all.policy = all.policy.or(one.policy);
            all.evicted_keys += one.evicted_keys;
        }
        let before = self.record.eviction.lock().replace(all.clone());
        let evicted = before.map_or(0, |before| {
            all.evicted_keys.saturating_sub(before.evicted_keys)
        });
        if evicted > 0 {
            tracing::error!(
                evicted,
                "the store has evicted keys, so quotas and bans may have started afresh"
            );
        }
        Ok(())
    }
}

async fn eviction(server: &Server) -> Result<Eviction, Failure> {
    let (info, deadline) = (redis::cmd("INFO"), Instant::now() + CHORE_TIMEOUT);
    let reply = server
        .call(Command::Optional(&info), false, deadline)
        .await?;
    let info = InfoDict::new(&redis::from_redis_value::<String>(reply).unwrap_or_default());
    let policy = info.get::<String>("maxmemory_policy");
    Ok(Eviction {
        policy: policy
            .filter(|policy| policy != "noeviction" && info.get("maxmemory") != Some(0_u64)),
        evicted_keys: info.get("evicted_keys").unwrap_or(0),
    })
}
