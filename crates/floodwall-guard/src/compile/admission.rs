use floodwall_concurrency::Pressure;
use floodwall_core::__private::Effect;
use floodwall_core::{Name, Rank};
use floodwall_http::__private::FieldKind;
use floodwall_http::{Field, Fields, When};
use floodwall_priority::AdmissionConfig;

use super::Reader;
use super::convert::{count, duration, hold, mode, place, share, wait};
use super::session::{self, SessionPlan};
use crate::compile::routes::Scope;
use crate::policy::diagnostic::Setting;
use crate::policy::{self, Policy};

/// What status, metrics and controls call `[admission]`.
const DEFAULT_POOL: &str = "policy";
/// Each pool has tables of its own, of about 100 KiB.
const MOST_POOLS: usize = 256;

pub(crate) struct AdmissionPlan {
    /// The named pools in the order of the file, and then `[admission]`.
    pub(crate) pools: Vec<PoolPlan>,
    pub(crate) pressure: policy::Pressure,
}

pub(crate) struct PoolPlan {
    /// `[admission]` has none.
    pub(crate) name: Option<Name>,
    /// All but pressure, which starts a thread.
    pub(crate) config: AdmissionConfig,
    pub(crate) scope: Scope,
    pub(crate) fair_by: Fields,
    pub(crate) session: Option<SessionPlan>,
}

pub(crate) struct ClassPlan {
    pub(crate) priority: u8,
    pub(crate) scope: Scope,
}

/// The classes, first in priority first.
pub(super) fn classes(reader: &mut Reader<'_>, policy: &Policy) -> Vec<ClassPlan> {
    let mut classes = Vec::new();
    for (name, section) in policy.class.iter() {
        let at = reader.rule("class", name);
        let priority = place(reader, &at, "priority", section.priority);
        let effect = Effect::of_place(priority, Rank::DEFAULT.priority());
        let scope = reader.scope(&at, section.when.as_ref(), section.unless.as_ref(), effect);
        reader.check_body_rule(&at, &[&scope], false);
        if let Some(field) = scope.when.as_ref().and_then(chosen_by_caller)
            && effect == Effect::Grants
        {
            let message = format!(
                "any caller can choose `{field}` and so join this class; use an `attr:` that \
                 authentication sets"
            );
            reader.warn(at.at("when"), message);
        }
        if lacks_admission(reader, policy) {
            reader.needs(&at, "reserve", &section.reserve, "`[admission]`");
            reader.needs(&at, "min_share", &section.min_share, "`[admission]`");
            let message =
                "without `[admission]` a class only sets the rank that is passed downstream";
            reader.warn(at, message);
        }
        classes.push(ClassPlan { priority, scope });
    }
    classes.sort_by_key(|class| class.priority);
    classes
}

pub(super) fn read(reader: &mut Reader<'_>, policy: &Policy) -> Option<AdmissionPlan> {
    let (at, signals) = (Setting::top("admission"), Setting::top("pressure"));
    if policy.admission.is_none() && policy.pool.is_empty() {
        if policy.pressure.is_some() && lacks_admission(reader, policy) {
            reader.error(signals, "it does nothing without `[admission]`");
        }
        return None;
    }
    if policy.pressure == Some(policy::Pressure::default()) && reader.is_whole(&signals) {
        reader.error(signals, "it does nothing without `cpu` or `memory`");
    }
    let shares = shares(reader, policy);
    let mut pools = named_pools(reader, policy, &shares);
    if let Some(section) = &policy.admission {
        pools.push(pool(reader, &at, &section.as_pool(), shares));
    }
    Some(AdmissionPlan {
        pools,
        pressure: pressure(reader, policy.pressure.clone().unwrap_or_default()),
    })
}

fn lacks_admission(reader: &Reader<'_>, policy: &Policy) -> bool {
    let is_whole = |section| reader.is_whole(&Setting::top(section));
    policy.admission.is_none()
        && policy.pool.is_empty()
        && is_whole("admission")
        && is_whole("pool")
}

fn named_pools(
    reader: &mut Reader<'_>,
    policy: &Policy,
    shares: &AdmissionConfig,
) -> Vec<PoolPlan> {
    if policy.pool.len() > MOST_POOLS {
        let message = format!(
            "there are {} pools, and {MOST_POOLS} is the most",
            policy.pool.len()
        );
        reader.error(Setting::top("pool"), message);
    }
    let (mut pools, mut takes_all) = (Vec::new(), None);
    for (name, section) in policy.pool.iter().take(MOST_POOLS) {
        let at = reader.rule("pool", name);
        if name == DEFAULT_POOL {
            let message =
                "this is the name of `[admission]` in status and controls; choose another";
            reader.error(Setting::top("pool").name(name), message);
        }
        if let Some(earlier) = takes_all {
            let message =
                format!("no request reaches it, since the pool `{earlier}` has no `when`");
            reader.warn(at.clone(), message);
        } else if section.when.is_none() && section.unless.is_none() && reader.is_whole(&at) {
            takes_all = Some(name);
        }
        pools.push(PoolPlan {
            name: Some(name.as_str().into()),
            ..pool(reader, &at, section, shares.clone().name(name.as_str()))
        });
    }
    if let (Some(name), Some(_)) = (takes_all, &policy.admission) {
        let message = "with no `when` it takes every request, and leaves `[admission]` none";
        reader.warn(Setting::top("pool").at(name), message);
    }
    pools
}

fn pool(
    reader: &mut Reader<'_>,
    at: &Setting,
    section: &policy::Pool,
    shares: AdmissionConfig,
) -> PoolPlan {
    let (when, unless) = (section.when.as_ref(), section.unless.as_ref());
    let scope = reader.scope(at, when, unless, Effect::Restricts);
    let fair_by = reader.fields(&at.at("fair_by"), section.fair_by.as_ref());
    let session = session::read(reader, at, section);
    let reads_body =
        fair_by.iter().any(Field::reads_body) || session.iter().any(SessionPlan::reads_body);
    reader.check_body_rule(at, &[&scope], reads_body);
    PoolPlan {
        name: None,
        config: config(reader, at, section, shares),
        scope,
        fair_by,
        session,
    }
}

fn config(
    reader: &mut Reader<'_>,
    at: &Setting,
    section: &policy::Pool,
    mut config: AdmissionConfig,
) -> AdmissionConfig {
    if section.fair_by.is_none() {
        reader.needs(at, "weights", &section.weights, "`fair_by`");
    }
    let weights = section.weights.iter().flat_map(|weights| weights.iter());
    config = config.weights(weights.map(|(tenant, weight)| (tenant, *weight)));
    set!(config from section: min: count, max: count, hold: hold, queue: count, max_wait: wait);
    set!(config from section: target_latency: duration, mode: mode);
    match section
        .limit
        .as_ref()
        .filter(|limit| limit.keyword() != "adaptive")
    {
        Some(limit) => match limit.trim().parse::<usize>() {
            Ok(limit) => {
                config = config.limit(limit);
                reader.needs(at, "min", &section.min, "`limit = \"adaptive\"`");
                reader.needs(at, "max", &section.max, "`limit = \"adaptive\"`");
                let target = &section.target_latency;
                reader.needs(at, "target_latency", target, "`limit = \"adaptive\"`");
            }
            Err(_) => {
                let message = format!("`{limit}` is neither a whole number nor \"adaptive\"");
                reader.error(at.at("limit"), message);
            }
        },
        None => reader.needs(at, "hold", &section.hold, "a number as the `limit`"),
    }
    reader
        .validated(at, config.validate())
        .map_or_else(AdmissionConfig::default, |()| config)
}

/// The classes' fractions, which hold in every pool. It blames the class with which they become too much.
fn shares(reader: &mut Reader<'_>, policy: &Policy) -> AdmissionConfig {
    let mut config = AdmissionConfig::default();
    for (name, class) in policy.class.iter() {
        let Some(priority @ 1..=9) = class.priority else {
            continue;
        };
        let mut more = config.clone();
        if let Some(reserve) = class.reserve {
            more = more.reserve(priority, share(reserve));
        }
        if let Some(min_share) = class.min_share {
            more = more.min_share(priority, share(min_share));
        }
        if reader
            .validated(&Setting::top("class").at(name), more.validate())
            .is_some()
        {
            config = more;
        }
    }
    config
}

fn pressure(reader: &mut Reader<'_>, section: policy::Pressure) -> policy::Pressure {
    for (name, threshold) in [("cpu", section.cpu), ("memory", section.memory)] {
        let (at, Some(threshold)) = (Setting::top("pressure").at(name), threshold) else {
            continue;
        };
        match cfg!(feature = "pressure") {
            true => _ = reader.parsed(at, Pressure::new(name, share(threshold), || 0.0)),
            false => reader.error(at, "it needs floodwall's `pressure` feature"),
        }
    }
    section
}

/// A value that gets a request in although the caller is free to set it, and all beside it.
fn chosen_by_caller(when: &When) -> Option<&Field> {
    use FieldKind::{Attr, Cookie, Form, Header, Ip, Json, Query};
    let is_vouched = |field: &Field| field.kinds().all(|kind| matches!(kind, Attr | Ip));
    let is_free = |field: &&Field| {
        field
            .kinds()
            .any(|kind| matches!(kind, Header | Cookie | Query | Json | Form))
    };
    let mut open = when
        .tables()
        .filter(|table| !table.iter().any(|entry| is_vouched(entry.field())));
    open.find_map(|table| table.iter().map(|entry| entry.field()).find(is_free))
}
