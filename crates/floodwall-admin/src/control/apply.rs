use std::time::Duration;

use floodwall_breaker::{Breaker, Circuit, State};
use floodwall_core::{Key, Rank};
use floodwall_degrade::Degrade;
use floodwall_rate::{Allowance, KeyId, RateLimit};

use super::{Control, ControlError, Which};
use crate::Admin;
use crate::rules::LimitRule;
use crate::status::Detail;

const LONGEST_OVERRIDE: Duration = Duration::from_secs(365 * 24 * 3600);

type Done = Result<String, ControlError>;

impl Admin {
    /// Carries out `control` on this node, logs it, and says in a few words what it has done.
    ///
    /// A limit's override that expires spawns a tokio task to end it.
    ///
    /// # Errors
    ///
    /// If it names something that there is not, or cannot work. Nothing has changed then.
    pub async fn apply(&self, control: Control) -> Result<String, ControlError> {
        let done = self.carry_out(control).await?;
        // As `Debug`, so that a line break in a caller's key cannot forge a line of the log.
        tracing::warn!(?done, "an operator has used a control");
        Ok(done)
    }

    async fn carry_out(&self, control: Control) -> Done {
        let word = |on| if on { "on" } else { "off" };
        match control {
            Control::SetLevel { level, on, lasting } => {
                let term = term(lasting)?;
                self.switches()?.set_level(level, on, lasting)?;
                Ok(format!("level {level} is {} {term}", word(on)))
            }
            Control::ClearLevel { level } => {
                Rank::new(level, Rank::DEFAULT.priority())?;
                self.switches()?.clear_level(level);
                Ok(format!("level {level} follows the settings again"))
            }
            Control::SetReadOnly { on, lasting } => {
                let term = term(lasting)?;
                self.switches()?.set_read_only(on, lasting);
                Ok(format!("read-only mode is {} {term}", word(on)))
            }
            Control::ClearReadOnly {} => {
                self.switches()?.clear_read_only();
                Ok("read-only mode follows the settings again".into())
            }
            Control::ForceCircuit {
                breaker,
                circuit,
                state,
                lasting,
            } => {
                let term = term(lasting)?;
                let (whole, one) = (
                    |all: &Breaker| all.force(state, lasting),
                    |one: &Circuit| one.force(state, lasting),
                );
                let what = self.steer(&breaker, circuit, true, whole, one)?;
                Ok(format!("{what} is held {} {term}", State::from(state)))
            }
            Control::ClearCircuit { breaker, circuit } => {
                let what = self.steer(
                    &breaker,
                    circuit,
                    false,
                    Breaker::clear_force,
                    Circuit::clear_force,
                )?;
                Ok(format!("{what} is no longer held"))
            }
            Control::ResetCircuit { breaker, circuit } => {
                let what = self.steer(&breaker, circuit, false, Breaker::reset, Circuit::reset)?;
                Ok(format!("{what} is reset"))
            }
            Control::SetLimit {
                limit,
                mode,
                rate,
                lasting,
            } => {
                let term = term(lasting)?;
                let settings = self.hold(&limit, self.limit(&limit)?, mode, rate, lasting)?;
                Ok(format!("limit {limit} has {settings} {term}"))
            }
            Control::ClearLimit { limit } => {
                self.release(&limit, &self.limit(&limit)?)?;
                Ok(format!("limit {limit} follows the settings again"))
            }
            Control::ResetKey { limit, key } => {
                let ((), what) = self.on_key(&limit, key, RateLimit::reset, RateLimit::reset_id)?;
                Ok(format!("{what} has its whole quota again"))
            }
            Control::UnbanKey { limit, key } => {
                match self.on_key(&limit, key, RateLimit::unban, RateLimit::unban_id)? {
                    (true, what) => Ok(format!("{what} is no longer banned")),
                    (false, what) => Err(ControlError::NotFound(format!("{what} is not banned"))),
                }
            }
            Control::RetryWrites { id } => self.retry_writes(id).await,
            Control::ClearAll {} => self.clear_all(),
        }
    }

    fn clear_all(&self) -> Done {
        let rules = self.rules();
        self.degrade().inspect(Degrade::clear_overrides);
        rules
            .breakers
            .values()
            .for_each(|rule| rule.breaker.clear_force());
        // A child goes first: its percentage may stand on the rate that its parent was given.
        let mut limits: Vec<_> = self.snapshot(Detail::Counts).limits;
        limits.retain(|limit| limit.manual.is_some());
        limits.sort_by_key(|limit| !matches!(limit.manual_rate, Some(Allowance::Percent(_))));
        for limit in limits {
            self.release(&limit.name, &self.limit(&limit.name)?)?;
        }
        Ok("everything follows the settings again".into())
    }

    fn switches(&self) -> Result<Degrade, ControlError> {
        let missing = || ControlError::NotFound("there are no tiers to switch".into());
        self.degrade().ok_or_else(missing)
    }

    fn limit(&self, name: &str) -> Result<LimitRule, ControlError> {
        let limits = self.rules().limits;
        let missing = || ControlError::no_rule("limit", name, limits.keys());
        limits.get(name).cloned().ok_or_else(missing)
    }

    /// Acts on a key of a limit, and names that key without revealing a credential.
    ///
    /// A shared store knows a key only by its text, so text is never turned into an id.
    fn on_key<T>(
        &self,
        limit: &str,
        which: Option<Which>,
        by_text: fn(&RateLimit, Key<'static>) -> T,
        by_id: fn(&RateLimit, KeyId) -> T,
    ) -> Result<(T, String), ControlError> {
        let rule = self.limit(limit)?;
        let no_rate = || ControlError::Invalid(format!("limit {limit} has no rate"));
        let rate = &rule.rate.ok_or_else(no_rate)?;
        let named = |key: &str| format!("key {} of limit {limit}", rule.keys.show(key));
        match which {
            None => Ok((
                by_text(rate, Key::new()),
                format!("the shared budget of limit {limit}"),
            )),
            Some(Which::Text(_)) if !rule.keys.are_possible() => Err(ControlError::Invalid(
                format!("limit {limit} has no `key`, so name none"),
            )),
            Some(Which::Text(text)) => Ok((by_text(rate, rule.keys.parse(&text)?), named(&text))),
            Some(Which::Id(id)) => {
                let id = u64::from_str_radix(id.trim(), 16).ok().map(KeyId::from);
                let hot = rate
                    .stats()
                    .hardest_hit
                    .into_iter()
                    .find(|hot| Some(hot.id) == id);
                let unknown = || {
                    ControlError::NotFound(format!("limit {limit} lists no key with that id now"))
                };
                let hot = hot.ok_or_else(unknown)?;
                Ok((by_id(rate, hot.id), named(&hot.key)))
            }
        }
    }

    /// Does `whole` to a breaker or `one` to a circuit of it, and names which that was.
    fn steer(
        &self,
        name: &str,
        which: Option<Which>,
        may_create: bool,
        whole: impl FnOnce(&Breaker),
        one: impl FnOnce(&Circuit),
    ) -> Done {
        let breakers = self.rules().breakers;
        let missing = || ControlError::no_rule("breaker", name, breakers.keys());
        let rule = breakers.get(name).ok_or_else(missing)?;
        let mut circuits = rule.breaker.circuits().into_iter();
        let circuit = match which {
            None => {
                whole(&rule.breaker);
                return Ok(format!("breaker {name}"));
            }
            Some(Which::Id(id)) => circuits.find(|circuit| self.circuit_id(circuit) == id.trim()),
            Some(Which::Text(text)) => {
                let key = rule.keys.parse(&text)?;
                let written = key.to_string();
                let known = circuits.find(|circuit| circuit.key() == Some(&written));
                // A circuit can be held before its first call, but only where calls have keys.
                let may_create = may_create && rule.keys.are_possible();
                known.or_else(|| may_create.then(|| rule.breaker.circuit(key))?)
            }
        };
        let missing = || ControlError::NotFound(format!("breaker {name} has no such circuit"));
        let circuit = circuit.ok_or_else(missing)?;
        one(&circuit);
        let key = circuit
            .key()
            .map_or("(no key)".into(), |key| rule.keys.show(key));
        Ok(format!("circuit {key} of {name}"))
    }
}

/// Checks how long an override is to stand, and puts that in words.
fn term(lasting: Option<Duration>) -> Done {
    match lasting {
        None => Ok("until that is cleared".into()),
        Some(lasting) if lasting.is_zero() || lasting > LONGEST_OVERRIDE => {
            Err(ControlError::Invalid(
                "`for` must be above zero and at most 365 days; leave it out for no end".into(),
            ))
        }
        Some(lasting) => Ok(format!("for {}", humantime::format_duration(lasting))),
    }
}
