//! Reading and setting what an override is of.

use std::time::Duration;

use floodwall_breaker::{Breaker, Force};
use floodwall_degrade::{Degrade, SwitchStats};
use floodwall_priority::Admission;

use super::entry::{Part, Target, Value};
use crate::state::LimitOverride;

/// Mechanisms by name: a guard's, or the single layers that an admin watches.
pub trait Rules: Send + Sync {
    /// Whether their owner is still there.
    fn exist(&self) -> bool;

    /// The switches.
    fn degrade(&self) -> Option<Degrade>;

    /// The breaker with this name.
    fn breaker(&self, name: &str) -> Option<Breaker>;

    /// The admission with this name.
    fn admission(&self, name: &str) -> Option<Admission>;

    /// What is set by hand for the limit with this name, if there is such a limit.
    fn limit(&self, name: &str) -> Option<LimitOverride>;

    /// Overrides the limit with this name, and gives how that went if there is such a limit. An
    /// override that sets nothing clears it.
    fn set_limit(&self, name: &str, terms: &LimitOverride) -> Option<Result<(), String>>;

    /// Ends every override.
    fn clear_all(&self);

    /// Starts on a control that is no override, and tells whether it could.
    fn run(&self, _control: &serde_json::Value) -> bool {
        false
    }
}

/// All that a node can steer. Of two with one name, the later is meant.
#[derive(Default)]
pub(super) struct AllRules(Vec<Box<dyn Rules>>);

impl AllRules {
    pub(super) fn add(&mut self, rules: Box<dyn Rules>) {
        self.0.retain(|rules| rules.exist());
        self.0.push(rules);
    }

    /// What `target` is set to by hand, if anything. It is `None` if there is no such rule.
    pub(super) fn get(&self, target: &Target) -> Option<Option<Value>> {
        let by_hand = |switch: SwitchStats| switch.manual.map(|_| switch.on);
        Some(match target {
            Target::Level(level) => {
                let levels = self.degrade()?.stats().levels;
                by_hand(*levels.get(usize::from(*level).checked_sub(1)?)?).map(Value::switch)
            }
            Target::ReadOnly => by_hand(self.degrade()?.stats().read_only).map(Value::switch),
            Target::Breaker(name) => {
                (self.breaker(name)?.stats().forced).map(|held| held.force.into())
            }
            Target::Circuit(name, key) => {
                let circuit = self.breaker(name)?.circuit(Part::key(key))?;
                circuit.stats().forced.map(|held| held.force.into())
            }
            Target::Limit(name) => {
                let terms = self.find(|rules| rules.limit(name))?;
                (terms != LimitOverride::new()).then(|| terms.into())
            }
            Target::Admission(name) => {
                let mode = self.admission(name)?.stats().manual_mode;
                mode.map(|mode| LimitOverride::from(mode).into())
            }
            Target::All => return None,
        })
    }

    /// A limit's override lasts until it is cleared, whatever the `ttl`.
    pub(super) fn set(
        &self,
        target: &Target,
        value: &Value,
        ttl: Option<Duration>,
    ) -> Result<(), String> {
        let on = matches!(value, Value::On | Value::Off).then_some(*value == Value::On);
        let force = [Force::Open, Force::Closed]
            .into_iter()
            .find(|&force| *value == force.into());
        let set = || {
            match target {
                Target::Level(level) => self.degrade()?.set_level(*level, on?, ttl).ok()?,
                Target::ReadOnly => self.degrade()?.set_read_only(on?, ttl),
                Target::Breaker(name) => self.breaker(name)?.force(force?, ttl),
                Target::Circuit(name, key) => self
                    .breaker(name)?
                    .circuit(Part::key(key))?
                    .force(force?, ttl),
                Target::Limit(name) => {
                    let terms = value.terms()?;
                    return self.find(|rules| rules.set_limit(name, &terms));
                }
                Target::Admission(name) => self
                    .admission(name)?
                    .override_mode(value.terms()?.mode?, ttl),
                Target::All => return None,
            }
            Some(Ok(()))
        };
        set().unwrap_or_else(|| Err("this node has no such rule or setting".into()))
    }

    /// Gives `None` if there is no such rule.
    pub(super) fn clear(&self, target: &Target) -> Option<()> {
        match target {
            Target::Level(level) => self.degrade()?.clear_level(*level),
            Target::ReadOnly => self.degrade()?.clear_read_only(),
            Target::Breaker(name) => self.breaker(name)?.clear_force(),
            Target::Circuit(name, key) => {
                self.breaker(name)?.circuit(Part::key(key))?.clear_force()
            }
            Target::Limit(name) => self
                .find(|rules| rules.set_limit(name, &LimitOverride::new()))?
                .ok()?,
            Target::Admission(name) => self.admission(name)?.clear_mode(),
            Target::All => self.0.iter().for_each(|rules| rules.clear_all()),
        }
        Some(())
    }

    #[cfg(feature = "redis")]
    pub(super) fn run(&self, control: &serde_json::Value) -> bool {
        self.0.iter().rev().any(|rules| rules.run(control))
    }

    pub(super) fn hold_draining(&self, is_held: bool) {
        let all = self.0.iter().filter_map(|rules| rules.degrade());
        all.for_each(|degrade| degrade.hold_draining(is_held));
    }

    fn degrade(&self) -> Option<Degrade> {
        self.find(|rules| rules.degrade())
    }

    fn breaker(&self, name: &str) -> Option<Breaker> {
        self.find(|rules| rules.breaker(name))
    }

    fn admission(&self, name: &str) -> Option<Admission> {
        self.find(|rules| rules.admission(name))
    }

    fn find<T>(&self, look: impl Fn(&dyn Rules) -> Option<T>) -> Option<T> {
        self.0.iter().rev().find_map(|rules| look(&**rules))
    }
}
