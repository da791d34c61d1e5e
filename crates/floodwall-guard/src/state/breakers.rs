use floodwall_breaker::Breaker;
use floodwall_core::{Decision, Key, Mode, Name, Permit, Selector, Side, Timestamp, Unready};
use floodwall_http::{Fields, Head};
use indexmap::IndexMap;

use super::{Resources, VALID};
use crate::compile::BreakerPlan;
use crate::compile::routes::{Index, Scope};

#[derive(Default)]
pub(crate) struct Breakers {
    rules: IndexMap<Name, Rule>,
    index: Index,
}

struct Rule {
    scope: Scope,
    key: Fields,
    mode: Mode,
    breaker: Breaker,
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
            scope,
            key,
            mode,
            config,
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
                name,
                Rule {
                    scope,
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
        let on = rules
            .values()
            .enumerate()
            .filter(|(_, rule)| rule.mode != Mode::Off);
        let index = Index::new(on.map(|(number, rule)| (number, &rule.scope)));
        Self { rules, index }
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Breaker> {
        Some(&self.rules.get(name)?.breaker)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Breaker> {
        self.rules.values().map(|rule| &rule.breaker)
    }

    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.index.is_empty()
    }

    /// Asks each breaker that covers the request, and adds what they give to `permit`. Returns the
    /// decision of one that does not admit it.
    #[inline]
    pub(super) fn admit(
        &self,
        head: &mut Head,
        side: Side,
        now: Timestamp,
        permit: &mut Permit,
    ) -> Result<(), Decision> {
        for &number in &*self.index.candidates(head).map_err(Decision::AskAgain)? {
            let (name, rule) = self
                .rules
                .get_index(number)
                .expect("the index is of these rules");
            match rule.decide(head, side, now) {
                Ok(Decision::Admit(more)) => permit.join(more),
                Ok(other) => return Err(other),
                Err(Unready::Failed(_)) if rule.mode != Mode::Enforce => {}
                Err(Unready::Failed(why)) => {
                    return Err(Decision::Reject(why.with_rule(name.clone())));
                }
                Err(pending) => return Err(pending.into()),
            }
        }
        Ok(())
    }
}

impl Rule {
    #[inline]
    fn decide(&self, head: &mut Head, side: Side, now: Timestamp) -> Result<Decision, Unready> {
        if !self.scope.covers(head)? {
            return Ok(Decision::Admit(Permit::empty()));
        }
        self.key.prepare(head)?;
        let mut key = Key::new();
        if self.key.select(head, &mut key).is_err() {
            key.truncate(0);
        }
        Ok(self.breaker.admit_key(&key, side, now))
    }
}
