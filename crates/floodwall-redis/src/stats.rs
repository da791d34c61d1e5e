use std::time::{Duration, SystemTime};

use floodwall_core::__private::Counters;
use parking_lot::Mutex;

use crate::OnError;
use crate::client::Failure;

/// How a [`RedisStore`](crate::RedisStore) is, and what it has done since it was built. It holds
/// no secret.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RedisStats {
    /// Whether its servers answer.
    pub health: Health,
    /// The server, or a cluster's masters.
    pub servers: Vec<ServerStats>,
    /// The nodes of the fleet, as last counted. It is 1 until the store has answered.
    pub nodes: u32,
    /// What decides while there is no answer.
    pub on_error: OnError,
    /// How long a lease lasts at most, or `None` in exact mode.
    pub lease: Option<Duration>,
    /// Calls of the script that have ended, for requests, leases, slots and corrections. One call
    /// serves all the requests that were waiting.
    pub calls: u64,
    /// The time that those calls took, all together.
    pub call_time: Duration,
    /// Those of the calls that failed, script errors included.
    pub errors: u64,
    /// Those of the calls that had no answer by their deadline.
    pub timeouts: u64,
    /// Calls that were not made, because the server was failing or had too many in flight.
    pub skipped: u64,
    /// How often `on_error` stood in for the store, once for each limit of a request.
    pub fallbacks: u64,
    /// How often a limit was paid from a lease, with no call.
    pub leased: u64,
    /// How often a limit was judged by a remembered refusal before any call.
    pub remembered: u64,
    /// How often a node's share decided about a key that `max_keys` left no room for in the store.
    pub overflowed: u64,
    /// The keys of any program that its servers have evicted, unless they may not be asked.
    pub evicted_keys: Option<u64>,
    /// What an operator should put right, in words for people.
    pub warnings: Vec<String>,
    /// Refunds, settled costs and resets that may not have reached the store.
    pub lost_corrections: u64,
    /// The latest failure, which may be long over.
    pub last_error: Option<String>,
    /// When that was.
    pub last_error_at: Option<SystemTime>,
}

/// One server of a store.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerStats {
    /// Its host and port.
    pub address: String,
    /// Whether it answers.
    pub health: Health,
}

/// Whether a store, or one of its servers, answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Health {
    /// That is not known yet.
    Connecting,
    /// It does.
    Up,
    /// Some of a cluster's masters do, and others do not.
    Partial,
    /// It does not.
    Down,
}

impl Health {
    /// A short name that does not change, for labels.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Connecting => "connecting",
            Self::Up => "up",
            Self::Partial => "partial",
            Self::Down => "down",
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Count {
    Calls,
    CallMicros,
    Errors,
    Timeouts,
    Skipped,
    Fallbacks,
    Leased,
    Remembered,
    Overflowed,
    LostCorrections,
}

/// What the servers say about throwing keys away.
#[derive(Clone, Default)]
pub(crate) struct Eviction {
    /// The `maxmemory-policy` of one that would.
    pub(crate) policy: Option<String>,
    pub(crate) evicted_keys: u64,
}

#[derive(Default)]
pub(crate) struct Recorder {
    pub(crate) counters: Counters<10>,
    pub(crate) eviction: Mutex<Option<Eviction>>,
    pub(crate) last_error: Mutex<Option<(Failure, SystemTime)>>,
}

impl Recorder {
    pub(crate) fn add(&self, count: Count, amount: u64) {
        self.counters.add(count as usize, amount);
    }

    pub(crate) fn call(&self, took: Duration, failure: Option<&Failure>) {
        match failure {
            Some(Failure::Skipped) => return self.add(Count::Skipped, 1),
            // Its orders are sent again.
            Some(Failure::CrossSlot) => return,
            Some(Failure::Timeout) => self.add(Count::Timeouts, 1),
            Some(_) => self.add(Count::Errors, 1),
            None => {}
        }
        self.add(Count::Calls, 1);
        self.add(Count::CallMicros, took.as_micros() as u64);
        failure.into_iter().for_each(|failure| self.failed(failure));
    }

    /// A number that stays the same for as long as no request uses the store.
    pub(crate) fn activity(&self) -> u64 {
        self.counters
            .totals()
            .into_iter()
            .fold(0, u64::wrapping_add)
    }

    pub(crate) fn failed(&self, failure: &Failure) {
        if !matches!(failure, Failure::Skipped) {
            *self.last_error.lock() = Some((failure.clone(), SystemTime::now()));
        }
    }
}
