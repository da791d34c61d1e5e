use floodwall_breaker::Breaker;
use floodwall_core::{Mode, Name};
use floodwall_http::Fields;
use indexmap::IndexMap;

use super::resources::Resources;
use crate::compile::{BreakerPlan, VALID};

pub(crate) struct Breakers {
    rules: IndexMap<Name, LiveBreaker>,
}

/// One breaker of the policy in force.
pub(crate) struct LiveBreaker {
    pub(crate) name: Name,
    pub(crate) key: Fields,
    pub(crate) mode: Mode,
    pub(crate) breaker: Breaker,
}

impl Breakers {
    pub(super) fn install(
        plans: Vec<BreakerPlan>,
        resources: &Resources,
        old: Option<&Self>,
    ) -> Self {
        let (mut rules, now) = (IndexMap::new(), resources.clock.now());
        for BreakerPlan {
            name,
            key,
            mode,
            config,
            ..
        } in plans
        {
            let kept = old.and_then(|old| old.get(&name).cloned());
            let breaker = match kept.or_else(|| resources.removed_breakers.restore(&name, now)) {
                Some(kept) => kept.reconfigure(config).map(|()| kept),
                None => config
                    .build_with_clock(resources.clock.clone())
                    .inspect(|new| {
                        for listener in resources.hooks.circuit_listeners.iter().cloned() {
                            new.on_change(move |change| listener(change));
                        }
                    }),
            };
            rules.insert(
                name.clone(),
                LiveBreaker {
                    name,
                    key,
                    mode,
                    breaker: breaker.expect(VALID),
                },
            );
        }
        for (name, rule) in old.iter().flat_map(|old| &old.rules) {
            if !rules.contains_key(name) {
                (resources.removed_breakers).keep(name.clone(), rule.breaker.clone(), now);
            }
        }
        Self { rules }
    }

    /// The breaker at this place in the file.
    #[inline]
    pub(crate) fn at(&self, number: usize) -> &LiveBreaker {
        &self.rules[number]
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Breaker> {
        Some(&self.rules.get(name)?.breaker)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Breaker> {
        self.rules.values().map(|rule| &rule.breaker)
    }
}
