use floodwall_concurrency::Pressure;
use floodwall_core::__private::Effect;
use floodwall_core::Rank;
use floodwall_http::__private::FieldKind;
use floodwall_http::{Field, Fields, When};
use floodwall_priority::AdmissionConfig;

use super::{Reader, count, duration, hold, place, share, wait};
use crate::compile::routes::Scope;
use crate::policy::diagnostic::Setting;
use crate::policy::{self, Policy};

pub(crate) struct AdmissionPlan {
    /// All but pressure, which starts a thread.
    pub(crate) config: AdmissionConfig,
    pub(crate) pressure: policy::Pressure,
    pub(crate) scope: Scope,
    pub(crate) fair_by: Fields,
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
        if policy.admission.is_none() && reader.is_whole(&Setting::top("admission")) {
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
    let at = Setting::top("admission");
    let Some(section) = &policy.admission else {
        if policy.pressure.is_some() && reader.is_whole(&at) {
            reader.error(
                Setting::top("pressure"),
                "it does nothing without `[admission]`",
            );
        }
        return None;
    };
    let signals = Setting::top("pressure");
    if policy.pressure == Some(policy::Pressure::default()) && reader.is_whole(&signals) {
        reader.error(signals, "it does nothing without `cpu` or `memory`");
    }
    let scope = reader.scope(&at, None, section.unless.as_ref(), Effect::Restricts);
    let fair_by = reader.fields(&at.at("fair_by"), section.fair_by.as_ref());
    reader.check_body_rule(&at, &[&scope], fair_by.iter().any(Field::reads_body));
    let config = config(reader, &at, section);
    Some(AdmissionPlan {
        config: with_shares(reader, config, policy),
        pressure: pressure(reader, policy.pressure.clone().unwrap_or_default()),
        scope,
        fair_by,
    })
}

fn config(reader: &mut Reader<'_>, at: &Setting, section: &policy::Admission) -> AdmissionConfig {
    let mut config = AdmissionConfig::default();
    set!(config from section: min: count, max: count, hold: hold, queue: count, max_wait: wait);
    set!(config from section: target_latency: duration);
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

/// Adds the classes' fractions, and blames the class with which they become too much.
fn with_shares(
    reader: &mut Reader<'_>,
    mut config: AdmissionConfig,
    policy: &Policy,
) -> AdmissionConfig {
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
