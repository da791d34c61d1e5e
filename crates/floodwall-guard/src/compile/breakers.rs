use floodwall_breaker::{BreakerConfig, Window};
use floodwall_core::__private::Effect;
use floodwall_core::{Mode, Name};
use floodwall_http::{Field, Fields};

use super::Reader;
use super::convert::{duration, mode, share};
use crate::Policy;
use crate::compile::routes::Scope;
use crate::policy::diagnostic::Setting;
use crate::policy::{Amount, Breaker};

pub(crate) struct BreakerPlan {
    pub(crate) name: Name,
    pub(crate) scope: Scope,
    pub(crate) key: Fields,
    pub(crate) mode: Mode,
    pub(crate) config: BreakerConfig,
}

pub(super) fn read(reader: &mut Reader<'_>, policy: &Policy) -> Vec<BreakerPlan> {
    let breakers = policy.breaker.iter();
    breakers
        .map(|(name, section)| breaker(reader, name, section))
        .collect()
}

fn breaker(reader: &mut Reader<'_>, name: &str, section: &Breaker) -> BreakerPlan {
    let at = reader.rule("breaker", name);
    let scope = reader.scope(
        &at,
        section.when.as_ref(),
        section.unless.as_ref(),
        Effect::Restricts,
    );
    let key = reader.key(&at, section.key.as_ref(), section.ignore_case);
    reader.check_body_rule(&at, &[&scope], key.iter().any(Field::reads_body));
    if section.key.is_none() {
        reader.needs(&at, "ignore_case", &section.ignore_case, "`key`");
        reader.needs(&at, "max_keys", &section.max_keys, "`key`");
    }
    if section.key.is_none() && section.when.is_none() {
        let message = "on a server it covers everything, so one failing route takes down all \
                       the others; add `when`, or `key = \"route\"`";
        reader.warn(at.clone(), message);
    }
    BreakerPlan {
        name: name.into(),
        scope,
        key,
        mode: section.mode.map(mode).unwrap_or_default(),
        config: config(reader, &at, section).name(name),
    }
}

fn config(reader: &mut Reader<'_>, at: &Setting, section: &Breaker) -> BreakerConfig {
    let mut config = BreakerConfig::default();
    set!(config from section:
        mode: mode, max_keys: Amount::as_usize, failure_rate: share, min_calls, consecutive_failures,
        slow_call: duration, slow_rate: share, hung_after: duration, open_for: duration,
        max_open_for: duration, jitter: share, probes, probe_timeout: duration, ramp: duration,
    );
    if let Some(window) = &section.window {
        let time = || window.parse().map(duration).map(Window::Time);
        match window.trim().parse().map(Window::Calls).or_else(|_| time()) {
            Ok(window) => config = config.window(window),
            Err(problem) => reader.error(at.at("window"), problem + ", or a number of calls"),
        }
    }
    if let Some(failures) = &section.failures {
        reader.not_empty(&at.at("failures"), failures);
        config = config.failures(reader.list(&at.at("failures"), failures));
    }
    if section.slow_call.is_none() {
        reader.needs(at, "slow_rate", &section.slow_rate, "`slow_call`");
    }
    reader.validated(at, config.validate());
    config
}
