//! The script that decides in the store, and the bytes that go to it and come back.
//!
//! It is a port of the part of floodwall-rate's algorithms that changes a key's state. It answers
//! with the state that it found, from which the node works out waits, retry times and quota headers
//! with the code that it uses in memory.

mod answer;
mod order;

use std::sync::LazyLock;

pub(crate) use self::answer::{Answer, Booking, read_answers};
pub(crate) use self::order::{Action, ScriptCall};

pub(crate) const SOURCE: &str = concat!(
    include_str!("ticks.lua"),
    include_str!("paced.lua"),
    include_str!("windowed.lua"),
    include_str!("account.lua"),
    include_str!("ban.lua"),
    include_str!("main.lua"),
);

pub(crate) static HASH: LazyLock<String> =
    LazyLock::new(|| redis::Script::new(SOURCE).get_hash().to_owned());

pub(crate) const COUNT_NODES: &str = include_str!("nodes.lua");

/// The nanoseconds in a microsecond, which is the step of the store's clock.
pub(crate) const MICRO: u64 = 1000;

/// The doubles that describe one rate.
const PLAN_FIELDS: usize = 7;
/// The bytes of one waiter's place on one schedule.
const TURN_BYTES: usize = 32;
