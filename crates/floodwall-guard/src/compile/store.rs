//! `[store]`. Checking it reads neither the environment nor any file, since a policy is often
//! checked away from the machines that have them.

use std::env;

use floodwall_core::ConfigError;
use floodwall_redis::RedisConfig;

use super::convert::{duration, on_error};
use super::reader::Reader;
use crate::policy::Store;
use crate::policy::diagnostic::Setting;
use crate::policy::input::Input;

/// Stands in for the URL in `url_env`.
const ANY_URL: &str = "rediss://store.invalid";

pub(super) fn check(reader: &mut Reader<'_>, section: &Store) {
    let at = Setting::top("store");
    match (&section.url, &section.url_env) {
        (None, None) => reader.clash(&at, "url", "it is required, or else `url_env`"),
        (Some(_), Some(_)) => reader.clash(&at, "url_env", "set `url` or `url_env`, not both"),
        _ => {}
    }
    for (name, variable) in [
        ("url_env", &section.url_env),
        ("key_secret_env", &section.key_secret_env),
        ("sentinel_password_env", &section.sentinel_password_env),
    ] {
        let is_name =
            |text: &String| !text.is_empty() && !text.contains(['=', ':', '@', '$', ' ', '\0']);
        if !variable.iter().all(is_name) {
            reader.error(
                at.at(name),
                "write the name of an environment variable, such as REDIS_URL",
            );
        }
    }
    let url = section.url.as_deref().unwrap_or(ANY_URL);
    if !url.trim().to_lowercase().starts_with("rediss:") {
        for (name, file) in [
            ("ca_file", &section.ca_file),
            ("cert_file", &section.cert_file),
            ("key_file", &section.key_file),
        ] {
            reader.needs(&at, name, file, "a rediss:// URL");
        }
    } else if section.key_file.is_none() {
        reader.needs(&at, "cert_file", &section.cert_file, "`key_file`");
    } else if section.cert_file.is_none() {
        reader.needs(&at, "key_file", &section.key_file, "`cert_file`");
    }
    let mut config = settings(section, url);
    if section.sentinel_password_env.is_some() {
        config = config.sentinel_password("any");
    }
    reader.validated(&at, config.validate());
}

/// The store's settings on this machine, if the policy has a store.
pub(crate) fn on_this_machine(input: &Input) -> Result<Option<RedisConfig>, ConfigError> {
    let Some(section) = &input.draft.policy.store else {
        return Ok(None);
    };
    let url = variable("url_env", &section.url_env)?.or_else(|| section.url.clone());
    let mut config = settings(section, &url.unwrap_or_default());
    if let Some(secret) = variable("key_secret_env", &section.key_secret_env)? {
        config = config.key_secret(secret);
    }
    if let Some(file) = &section.ca_file {
        config = config.ca_file(input.resolve(file));
    }
    if let Some(file) = &section.cert_file {
        config = config.cert_file(input.resolve(file));
    }
    if let Some(file) = &section.key_file {
        config = config.key_file(input.resolve(file));
    }
    if let Some(password) = variable("sentinel_password_env", &section.sentinel_password_env)? {
        config = config.sentinel_password(password);
    }
    config.validate().map_err(|error| match error.setting() {
        "url" if section.url.is_none() => ConfigError::new("url_env", error.problem().to_owned()),
        _ => error,
    })?;
    Ok(Some(config))
}

fn settings(section: &Store, url: &str) -> RedisConfig {
    let mut config = RedisConfig::new(url);
    set!(config from section:
        cluster, timeout: duration, on_error: on_error, lease: duration, recheck: duration,
        heartbeat: duration,
    );
    if let Some(prefix) = &section.prefix {
        config = config.prefix(prefix);
    }
    if let Some(master) = &section.sentinel_master {
        config = config.sentinel_master(master);
    }
    if let Some(user) = &section.sentinel_user {
        config = config.sentinel_user(user);
    }
    let seeds = section.seeds.iter().flat_map(|seeds| seeds.iter());
    config.seeds(seeds.map(ToString::to_string))
}

fn variable(setting: &'static str, name: &Option<String>) -> Result<Option<String>, ConfigError> {
    let read = |name: &String| {
        let value = env::var(name).ok().filter(|value| !value.trim().is_empty());
        let problem = || format!("the environment variable {name} is not set to any text");
        let value = value.ok_or_else(|| ConfigError::new(setting, problem()))?;
        Ok(value.trim().to_owned())
    };
    name.as_ref().map(read).transpose()
}
