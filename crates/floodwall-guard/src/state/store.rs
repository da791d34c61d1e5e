//! The store of a policy. It outlives reloads, with its connections and its count of nodes.

use floodwall_core::{Clock, ConfigError};
use floodwall_redis::{RedisConfig, RedisStore};

use crate::compile::{LimitPlan, store};
use crate::policy::input::Input;

/// A store with the settings that it will have, while the rest of the policy can still fail.
pub(super) struct Prepared(Option<(RedisStore, RedisConfig)>);

pub(super) fn prepare(
    input: &Input,
    clock: &Clock,
    old: Option<&RedisStore>,
) -> Result<Prepared, ConfigError> {
    let Some(config) = store::on_this_machine(input)? else {
        return Ok(Prepared(None));
    };
    let store = match old.cloned() {
        Some(kept) => kept,
        None => config.clone().build_with_clock(clock.clone())?,
    };
    Ok(Prepared(Some((store, config))))
}

impl Prepared {
    pub(super) fn store(&self) -> Option<&RedisStore> {
        Some(&self.0.as_ref()?.0)
    }

    /// Puts the fleet limits in the store.
    pub(super) fn install(self, limits: &mut [LimitPlan]) -> Option<RedisStore> {
        let (store, config) = self.0?;
        if let Err(error) = store.reconfigure(config) {
            // The settings were valid a moment ago, so a certificate has changed since.
            tracing::error!(%error, "the store keeps its old settings");
        }
        for limit in limits
            .iter_mut()
            .filter(|limit| limit.rates.nodes.is_some())
        {
            limit.rate = limit.rate.clone().store(&store);
        }
        for limit in limits.iter_mut().filter(|limit| limit.sharing.slots) {
            limit.slots = limit.slots.take().map(|slots| slots.store(&store));
        }
        Some(store)
    }
}
