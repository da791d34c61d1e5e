mod journal;

use bytes::Bytes;
use floodwall_core::__private::Effect;
use floodwall_core::{Name, Rank};
use floodwall_degrade::{Cause, DegradeConfig, Fallback, Reads, Tier, Unordered, Writes};

use super::convert::{duration, mode, number, place};
use super::{Reader, identity};
use crate::compile::routes::Scope;
use crate::policy::diagnostic::{Diagnostic, Setting, likely};
use crate::policy::{self, Policy, Read};

pub(crate) struct DegradePlan {
    pub(crate) config: DegradeConfig,
    /// The most important first.
    pub(crate) tiers: Vec<(Name, Scope)>,
    #[cfg(feature = "redis")]
    shares_journal: bool,
}

#[cfg(feature = "redis")]
impl DegradePlan {
    /// Refuses a new `prefix` while writes wait under the old one.
    pub(crate) fn check_prefix(
        &self,
        [old, new]: [&Policy; 2],
        degrade: &floodwall_degrade::Degrade,
    ) -> Result<(), floodwall_core::ConfigError> {
        let prefix = |policy: &Policy| {
            let is_shared = policy.degrade.as_ref()?.shared_journal == Some(true);
            let prefix = policy.store.as_ref().filter(|_| is_shared)?.prefix.clone();
            Some(prefix.unwrap_or_else(|| "floodwall".into()))
        };
        let waiting = degrade.journal().map_or(0, |it| it.stats().waiting);
        match prefix(old).zip(prefix(new)) {
            Some((old, new)) if self.shares_journal && old != new && waiting > 0 => {
                Err(floodwall_core::ConfigError::new(
                    "prefix",
                    format!(
                        "{old:?} still has writes waiting ({waiting}); let them run, or drop them, first"
                    ),
                ))
            }
            _ => Ok(()),
        }
    }

    /// Puts the journal in the policy's store, if it is to be shared.
    pub(crate) fn use_store(&mut self, store: Option<&floodwall_redis::RedisStore>) {
        if let Some(store) = store.filter(|_| self.shares_journal) {
            self.config = self.config.clone().shared_journal(store);
        }
    }
}

pub(super) fn read(reader: &mut Reader<'_>, policy: &Policy, coded: &[&str]) -> DegradePlan {
    for name in coded
        .iter()
        .filter(|name| !policy.tier.contains_key(**name))
    {
        let message = format!("there is no tier `{name}`, for which code supplies a fallback");
        let error = Diagnostic::error(Setting::top("tier"), message);
        reader
            .errors
            .push(error.suggesting(likely(name, policy.tier.keys().map(String::as_str))));
    }
    let mut sections: Vec<_> = policy.tier.iter().collect();
    sections.sort_by_key(|(_, section)| section.level);
    let (mut tiers, mut valid) = (Vec::new(), Vec::new());
    for (name, section) in sections {
        let at = reader.rule("tier", name);
        let level = place(reader, &at, "level", section.level);
        let effect = Effect::of_place(level, Rank::DEFAULT.level());
        let scope = reader.scope(&at, section.when.as_ref(), section.unless.as_ref(), effect);
        reader.check_body_rule(&at, &[&scope], false);
        check_uses(reader, &at, section, coded.contains(&name.as_str()));
        let mut blank = Tier::new(name.as_str(), level);
        if section.public == Some(true) {
            // The cache tests them again, as a privilege.
            blank = scope.when.iter().cloned().fold(blank, Tier::when);
            blank = scope.unless.iter().cloned().fold(blank, Tier::unless);
        }
        valid.extend(tier(reader, &at, blank, section));
        tiers.push((name.as_str().into(), scope));
    }
    let section = policy.degrade.clone().unwrap_or_default();
    let mut config = shared(reader, &section)
        .identity_headers(identity::headers(reader, policy))
        .tiers(valid);
    set!(config from policy: max_body: number);
    let config = journal::read(reader, policy, &section, config);
    check_cache_is_used(reader, policy, &section);
    DegradePlan {
        config,
        tiers,
        #[cfg(feature = "redis")]
        shares_journal: section.shared_journal == Some(true),
    }
}

fn check_cache_is_used(reader: &mut Reader<'_>, policy: &Policy, section: &policy::Degrade) {
    let mut reads = policy.tier.values().flat_map(|tier| &tier.reads);
    let coalesces = policy.tier.values().any(|tier| tier.coalesce == Some(true));
    if coalesces || reads.any(|reads| reads.contains(&Read::Cache)) {
        return;
    }
    for (name, is_set) in [
        ("cache_size", section.cache_size.is_some()),
        ("max_entry", section.max_entry.is_some()),
        ("identity_headers", section.identity_headers.is_some()),
    ] {
        if is_set {
            let message = "it does nothing until a tier has \"cache\" in `reads`";
            reader.warn(Setting::top("degrade").at(name), message);
        }
    }
}

fn shared(reader: &mut Reader<'_>, section: &policy::Degrade) -> DegradeConfig {
    let at = Setting::top("degrade");
    let mut config = DegradeConfig::new()
        .body_reader(reader.body.clone())
        .client_ip(reader.client_ip.clone());
    set!(config from section: read_only, cache_size: number, max_entry: number);
    if let Some(keep) = section.keep.as_ref().filter(|keep| keep.keyword() != "all") {
        match keep.trim().parse() {
            Ok(level) => config = config.keep(level),
            Err(_) => reader.error(
                at.at("keep"),
                format!("`{keep}` is neither a level nor \"all\""),
            ),
        }
    }
    config
}

fn tier(
    reader: &mut Reader<'_>,
    at: &Setting,
    mut tier: Tier,
    section: &policy::Tier,
) -> Option<Tier> {
    set!(tier from section:
        writes: writes, expire_after: duration, max_stale: duration, public, timeout: duration,
    );
    set!(tier from section: coalesce, mode: mode);
    tier = tier.reads(section.reads.iter().flat_map(|list| list.iter()).map(reads));
    if let Some(read_when) = &section.read_when {
        reader.not_empty(&at.at("read_when"), read_when);
        tier = tier.read_when(reader.conditions(&at.at("read_when"), read_when));
    }
    match section.order_by.as_ref() {
        Some(list) if matches!(&list[..], [only] if only.keyword() == "none") => {
            tier = tier.order_by(Unordered);
        }
        Some(list) => tier = tier.order_by(reader.fields(&at.at("order_by"), Some(list))),
        None => {}
    }
    for field in reader
        .fields(&at.at("cache_by"), section.cache_by.as_ref())
        .iter()
    {
        tier = tier.cache_by_named(&field.to_string(), field.clone());
    }
    if let Some(causes) = &section.on {
        reader.not_empty(&at.at("on"), causes);
        if section.timeout.is_none() && causes.iter().all(|on| cause(on) == Cause::Timeout) {
            let timeouts = causes.first();
            reader.needs(at, "on", &timeouts, "a `timeout`");
        }
        tier = tier.on(causes.iter().map(cause));
    }
    if let Some(section) = &section.fallback {
        tier = tier.fallback(fallback(reader, &at.at("fallback"), section));
    }
    let verdict = tier.validate();
    let section = match &verdict {
        Err(error) if error.setting() == "status" => &at.at("fallback"),
        _ => at,
    };
    reader.validated(section, verdict).map(|()| tier)
}

fn fallback(reader: &mut Reader<'_>, at: &Setting, section: &policy::Fallback) -> Fallback {
    let body = match (&section.body, &section.file) {
        (Some(_), Some(_)) => Err("it stands instead of `body`; set only one of them".to_owned()),
        (None, Some(file)) => reader.input.body(file),
        (body, None) => Ok(body.clone().unwrap_or_default().into()),
    };
    let body: Result<Bytes, ()> = body.map_err(|problem| reader.error(at.at("file"), problem));
    let mut fallback = Fallback::new(body.unwrap_or_default());
    if let Some(status) = section
        .status
        .and_then(|status| reader.status(at.at("status"), status))
    {
        fallback = fallback.status(status);
    }
    let content_type = section.content_type.as_ref();
    match content_type.and_then(|text| reader.content_type(at.at("content_type"), text)) {
        Some(content_type) => fallback.content_type(content_type),
        None => fallback,
    }
}

/// Finds the settings of substitutes that the tier never gives.
fn check_uses(reader: &mut Reader<'_>, at: &Setting, section: &policy::Tier, is_coded: bool) {
    let reads = section.reads.as_deref().unwrap_or_default();
    if !reads.contains(&Read::Cache) {
        let cache = "\"cache\" in `reads`";
        reader.needs(at, "max_stale", &section.max_stale, cache);
    }
    if !reads.contains(&Read::Cache) && section.coalesce != Some(true) {
        let cache = "\"cache\" in `reads`, or `coalesce`";
        reader.needs(at, "cache_by", &section.cache_by, cache);
        reader.needs(
            at,
            "public",
            &section.public.filter(|&public| public),
            cache,
        );
    }
    let defers = section.writes == Some(policy::Writes::Defer);
    if !defers {
        let defer = "`writes = \"defer\"`";
        reader.needs(at, "order_by", &section.order_by, defer);
        reader.needs(at, "expire_after", &section.expire_after, defer);
    }
    if !reads.contains(&Read::Fallback) && section.writes != Some(policy::Writes::Fallback) {
        // A deferred gRPC call is answered with the fallback's message.
        if !defers {
            let uses = "\"fallback\" in `reads` or `writes`";
            reader.needs(at, "fallback", &section.fallback, uses);
        }
        if reads.is_empty() && !defers {
            reader.needs(at, "on", &section.on, "a substitute in `reads` or `writes`");
        }
    } else if section.fallback.is_none() && !is_coded {
        let message = "it has no `fallback` to give, unless code supplies one";
        reader.warn(at.clone(), message);
    }
}

fn reads(read: &Read) -> Reads {
    match read {
        Read::Cache => Reads::Cache,
        Read::Fallback => Reads::Fallback,
    }
}

fn writes(writes: policy::Writes) -> Writes {
    match writes {
        policy::Writes::Reject => Writes::Reject,
        policy::Writes::Defer => Writes::Defer,
        policy::Writes::Fallback => Writes::Fallback,
        policy::Writes::Allow => Writes::Allow,
    }
}

fn cause(cause: &policy::Cause) -> Cause {
    match cause {
        policy::Cause::Level => Cause::Level,
        policy::Cause::Overload => Cause::Overload,
        policy::Cause::Breaker => Cause::Breaker,
        policy::Cause::Error => Cause::Error,
        policy::Cause::Timeout => Cause::Timeout,
        policy::Cause::Quota => Cause::Quota,
    }
}
