use std::path::PathBuf;

use super::{
    Amount, Cause, Condition, Fraction, Hold, List, MaxWait, Mode, Read, Text, Time, Writes,
};

section! {
    /// How the client's address is found behind proxies.
    ClientIp {
        /// The addresses and ranges whose forwarding headers are read.
        trusted_proxies: List<Text>,
        /// Instead of `trusted_proxies`: how many proxies stand in front, the peer included.
        trusted_hops: u8,
        /// `x-forwarded-for` (the default), `forwarded`, or a header that holds one address.
        header: String,
        /// How many leading bits of an IPv6 address are one client. The default is 64.
        ipv6_prefix: u8,
    }
}

section! {
    /// The bound on all work in flight, and the queue in front of it.
    Admission {
        /// `adaptive` (the default), or a number.
        limit: Text,
        /// The least that the adaptive limit can be.
        min: u32,
        /// The most that the adaptive limit can be.
        max: u32,
        /// The mean latency to steer the adaptive limit to. By default it finds its own.
        target_latency: Time,
        /// When a request gives back its slot of a fixed limit.
        hold: Hold,
        /// Requests that take no slot, such as long polls.
        unless: List<Condition>,
        /// How many requests may wait. The default is 1000.
        queue: u32,
        /// How long a request may wait. The default is `500ms`.
        max_wait: MaxWait,
        /// A selector whose values take turns within a rank.
        fair_by: List<Text>,
        /// The peers whose `floodwall-rank` header is believed.
        trust_rank_from: List<Text>,
    }
}

section! {
    /// A group of callers, and how much it matters under overload.
    #[cfg_attr(feature = "schema", schemars(extend("required" = ["priority"])))]
    Class {
        /// From 1 (first) to 9. A request in no class has 5.
        #[cfg_attr(feature = "schema", schemars(range(min = 1, max = 9)))]
        priority: u8,
        /// The requests in the class. The default is all.
        when: List<Condition>,
        /// The requests left out of it.
        unless: List<Condition>,
        /// The part of the admission limit that is kept empty for it.
        reserve: Fraction,
        /// The part of the admission limit that it gets even while higher ranks wait.
        min_share: Fraction,
    }
}

section! {
    /// The parts of the container's allowance above which the admission limit is lowered.
    Pressure {
        /// Of its processor time.
        cpu: Fraction,
        /// Of its memory.
        memory: Fraction,
    }
}

section! {
    /// A circuit breaker.
    Breaker {
        /// The requests it covers. The default is all.
        when: List<Condition>,
        /// The requests it leaves out.
        unless: List<Condition>,
        /// Selectors that say which circuit a request uses, such as `host`.
        key: List<Text>,
        /// Whether keys that differ only in letter case are one key.
        ignore_case: bool,
        /// The most circuits it keeps.
        max_keys: Amount,
        /// Whether it acts on what it finds. The default is `enforce`.
        mode: Mode,
        /// The share of failed calls that opens it. The default is 0.5.
        failure_rate: Fraction,
        /// A length of time or a number of calls to judge by. The default is `10s`.
        window: Text,
        /// The fewest calls in the window that can open it. The default is 20.
        min_calls: u32,
        /// How many failures in a row open it, or 0 for no such rule. The default is 10.
        consecutive_failures: u32,
        /// How long a call takes before it is slow.
        slow_call: Time,
        /// The share of slow calls that opens it. The default is 0.8.
        slow_rate: Fraction,
        /// A call that is dropped unanswered after this long has failed, unless healthy calls take
        /// as long. By default it has failed only if the service answers no one.
        hung_after: Time,
        /// How long it first stays open. The default is `5s`.
        open_for: Time,
        /// The longest that it stays open. The default is `1min`.
        max_open_for: Time,
        /// The most that is taken, at random, off each doubled open time. The default is 0.2.
        jitter: Fraction,
        /// How many calls must succeed to close it. The default is 3.
        probes: u32,
        /// How long a probe may take. The default is `10s`.
        probe_timeout: Time,
        /// How long traffic takes to return after it closes.
        ramp: Time,
        /// What counts as a failure, such as `5xx`, `429`, `transport` or `UNAVAILABLE`.
        failures: List<Text>,
    }
}

section! {
    /// A set of features: how much it matters, and what stands in for it.
    #[cfg_attr(feature = "schema", schemars(extend("required" = ["level"])))]
    Tier {
        /// From 1 (most important) to 9. A request in no tier has 2.
        #[cfg_attr(feature = "schema", schemars(range(min = 1, max = 9)))]
        level: u8,
        /// The requests in the tier. The default is all.
        when: List<Condition>,
        /// The requests left out of it.
        unless: List<Condition>,
        /// Which of its requests are reads. The default is GET and HEAD.
        read_when: List<Condition>,
        /// What to try for a degraded read, in order.
        reads: List<Read>,
        /// What becomes of a degraded write. The default is `reject`.
        writes: Writes,
        /// Selectors whose deferred writes run in order. The default is the caller.
        order_by: List<Text>,
        /// The age at which a deferred write is set aside. The default is `1day`.
        expire_after: Time,
        /// The fixed answer.
        fallback: Fallback,
        /// The age of the oldest copy to serve. The default is `10min`.
        max_stale: Time,
        /// Selectors that identify the caller, so that its answers can be cached for it alone.
        cache_by: List<Text>,
        /// Whether everyone gets the same answer, whatever their credentials.
        public: bool,
        /// How long the app may take before the request is degraded.
        timeout: Time,
        /// The causes that degrade a request. The default is all.
        on: List<Cause>,
    }
}

section! {
    /// A fixed answer that stands in for the app's.
    Fallback {
        /// The status. The default is 200.
        status: u16,
        /// The type of the body.
        content_type: String,
        /// The body.
        body: String,
        /// Instead of `body`: a file that holds it, relative to the policy file.
        file: PathBuf,
    }
}

section! {
    /// The switches, cache and journal that all tiers share.
    Degrade {
        /// Levels above this number are switched off. The default is `all`.
        keep: Text,
        /// Whether writes are treated as switched off.
        read_only: bool,
        /// The memory for last good responses. The default is `64MiB`.
        cache_size: Amount,
        /// The largest response to keep. The default is `1MiB`.
        max_entry: Amount,
        /// More request headers that say who the caller is, and so keep cached answers apart.
        identity_headers: List<Text>,
        /// The file for deferred writes, relative to the policy file.
        journal: PathBuf,
        /// The most that the journal holds. The default is `1GiB`.
        journal_size: Amount,
        /// How often a deferred write may fail before it is set aside. The default is 10.
        max_attempts: u32,
        /// The most deferred writes that run at once. The default is 8.
        drain_concurrency: u32,
    }
}
