use std::path::PathBuf;

use super::{Amount, Cause, Condition, List, Mode, Read, Text, Time, Writes};

section! {
    /// A set of features: how much it matters, and what stands in for it.
    #[cfg_attr(feature = "schema", schemars(extend("required" = ["level"])))]
    Tier {
        /// From 1 (most important) to 9. A request in no tier has 2.
        #[cfg_attr(feature = "schema", schemars(range(min = 1, max = 9)))]
        level: u8,
        /// Whether it acts. The default is `enforce`.
        mode: Mode,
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
        /// Selectors whose deferred writes run in order, or `none`. The default is the caller.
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
        /// Whether identical reads in flight share one call to the app.
        coalesce: bool,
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
        /// Instead of `journal`: whether deferred writes are kept in `[store]`, for every replica.
        shared_journal: bool,
        /// Whether a write in the shared journal is acknowledged only once `WAITAOF` confirms it.
        journal_wait_aof: bool,
        /// How many of the store's replicas must have a write before it is acknowledged.
        journal_wait_replicas: u32,
        /// How long a write that is set aside is kept. The default is `7days`.
        keep_set_aside: Time,
        /// The most that the journal holds. The default is `1GiB`.
        journal_size: Amount,
        /// How often a deferred write may fail while others succeed. The default is 10.
        max_attempts: u32,
        /// The most deferred writes that run at once. The default is 8.
        drain_concurrency: u32,
    }
}
