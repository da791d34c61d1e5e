//! The names of keys in the store: `PREFIX:{TAG}:LIMIT:DIGEST`.
//!
//! No text of a caller's is in a name, so it can neither choose a slot nor be read from one.

use std::net::IpAddr;

use floodwall_core::KeyPart;
use floodwall_rate::__private::backend::Address;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::RedisConfig;

const TAG_DIGITS: usize = 8;
const DIGEST_DIGITS: usize = 32;

/// The tag is the digest of the key's first `root_parts`, so a quota tree shares a slot.
pub(crate) fn of_key(
    config: &RedisConfig,
    limit: &str,
    key: &[KeyPart<'_>],
    root_parts: usize,
) -> Address {
    let (mut whole, mut root) = ([0; DIGEST_DIGITS], [0; DIGEST_DIGITS]);
    let whole = digest(&config.key_secret, key, &mut whole);
    let root = match root_parts < key.len() {
        true => digest(&config.key_secret, &key[..root_parts], &mut root),
        false => whole,
    };
    [
        config.prefix.as_str(),
        ":{",
        &root[..TAG_DIGITS],
        "}:",
        limit,
        ":",
        whole,
    ]
    .concat()
    .into()
}

/// The pattern for `SCAN` that matches every key of `limit`, and no other.
pub(crate) fn of_limit(config: &RedisConfig, limit: &str) -> String {
    let literal = |text: &str| -> String {
        let escape = |letter: char| r"*?[]\".contains(letter).then_some('\\');
        text.chars()
            .flat_map(|letter| escape(letter).into_iter().chain([letter]))
            .collect()
    };
    let (tag, digest) = ("?".repeat(TAG_DIGITS), "?".repeat(DIGEST_DIGITS));
    format!(
        "{}:{{{tag}}}:{}:{digest}",
        literal(&config.prefix),
        literal(limit)
    )
}

/// The set of live nodes. Its name ends with the version of its format.
pub(crate) fn of_nodes(config: &RedisConfig) -> String {
    format!("{}:nodes:1", config.prefix)
}

/// The fleet's overrides. A heartbeat reads them, so they are in the slot of the live nodes.
pub(crate) fn of_overrides(config: &RedisConfig) -> String {
    format!("{}:overrides:{{{}}}", config.prefix, of_nodes(config))
}

/// The revision of the overrides that each node has lately applied.
pub(crate) fn of_applied(config: &RedisConfig) -> String {
    format!("{}:applied:{{{}}}", config.prefix, of_nodes(config))
}

/// The channel on which idle nodes hear that the nodes or the overrides have changed.
pub(crate) fn of_changes(config: &RedisConfig) -> String {
    format!("{}:changes", config.prefix)
}

/// The slots of one key of a concurrency limit.
pub(crate) fn of_slots(config: &RedisConfig, limit: &str, key: &[KeyPart<'_>]) -> Address {
    [&of_key(config, limit, key, key.len()), ":slots"]
        .concat()
        .into()
}

/// The sample of a limit's keys that holds one in `one_in`.
pub(crate) fn of_sample(config: &RedisConfig, limit: &str, one_in: u64) -> String {
    format!("{}:sample:1:{one_in}:{limit}", config.prefix)
}

/// The number that chooses which keys are in samples.
pub(crate) fn of_salt(config: &RedisConfig) -> String {
    format!("{}:sample:1", config.prefix)
}

/// The last 64 bits of the digest in the name of a limit's key.
pub(crate) fn short_digest(address: &str) -> Option<u64> {
    u64::from_str_radix(address.get(address.len().checked_sub(16)?..)?, 16).ok()
}

/// The first half of a SHA-256, in hexadecimal. Each part has its kind and length before it, so
/// that parts cannot run together.
fn digest<'a>(secret: &str, parts: &[KeyPart<'_>], text: &'a mut [u8; DIGEST_DIGITS]) -> &'a str {
    let mut hash = Sha256::new();
    let mut add = |kind: u8, bytes: &[u8]| {
        hash.update([kind]);
        hash.update((bytes.len() as u64).to_le_bytes());
        hash.update(bytes);
    };
    add(b's', secret.as_bytes());
    for part in parts {
        match part.as_ip() {
            Some(IpAddr::V4(ip)) => add(b'a', &ip.octets()),
            Some(IpAddr::V6(ip)) => add(b'a', &ip.octets()),
            None => add(b't', part.as_bytes().unwrap_or_default()),
        }
    }
    let half = hash.finalize().first_chunk().copied().unwrap_or_default();
    Uuid::from_bytes(half).simple().encode_lower(text)
}
