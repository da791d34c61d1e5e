use super::{Amount, Condition, Fraction, List, Mode, Text, Time};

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
