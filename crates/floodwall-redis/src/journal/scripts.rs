//! The journal's scripts, and the keys that each of them is given.
//!
//! A subject, a lane's key and a scheme are 8 bytes each, and a position is a big-endian double.

/// The names after `PREFIX:{journal}:`. The tag puts them all in one slot of a cluster.
#[rustfmt::skip]
pub(super) const KEYS: [&str; 10] = [
    // A hash: `version`, the last `position`, `bytes`, `waiting`, `busy_since` and `attended:TIER`.
    "meta",
    // Hashes by position: each write's record, and its state and progress once it has any.
    "writes", "progress",
    // Ids, scored by position.
    "ids",
    // Sorted as text: subject, scheme, state and position. A lane's writes are one range of it.
    "order",
    // Sorted as text: tier, the time at which a lane is due or its claim ends, and the lane.
    "ready",
    // Hashes: each lane's token and entry in `ready`, each caller's bytes, each tier's count.
    "lanes", "callers", "tiers",
    // The positions of the writes that are set aside.
    "aside",
];

/// The commands with keys that the scripts run.
pub(super) const COMMANDS: [&str; 12] = [
    "hdel",
    "hget",
    "hgetall",
    "hincrby",
    "hmget",
    "hset",
    "zadd",
    "zcard",
    "zrangebylex",
    "zrangebyscore",
    "zrem",
    "zscore",
];

/// Every reply is the server's time, the journal's totals, and what the script itself gives.
macro_rules! script {
    ($($part:expr),+) => {
        concat!(
            include_str!("common.lua"),
            "local function run()\n",
            $($part,)+
            "end
            local result, meta = run(), call('HMGET', META, 'position', 'waiting', 'bytes')
            local totals = { meta[1] or 0, meta[2] or 0, call('ZCARD', ASIDE), meta[3] or 0 }
            return { clock, totals, result }"
        )
    };
}

pub(super) const APPEND: &str = script!(include_str!("append.lua"));
pub(super) const CLAIMS: &str = script!(include_str!("states.lua"), include_str!("claims.lua"));
pub(super) const INSPECT: &str = script!(include_str!("inspect.lua"));
pub(super) const OLDEST: &str = script!(include_str!("oldest.lua"));
pub(super) const OPERATE: &str = script!(include_str!("states.lua"), include_str!("operate.lua"));
pub(super) const SURVEY: &str = script!(include_str!("survey.lua"));
