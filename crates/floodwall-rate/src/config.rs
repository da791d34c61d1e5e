use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use floodwall_core::{Code, ConfigError, KeyMemory, KeyPart, Mode, Name, OnError, QuotaHeaders};

use crate::{Algorithm, Align, Allowance, Override, Rate, SharedStore};

const MAX_CELLS: u32 = 1000;
pub(crate) const DEFAULT_PAUSE: Duration = Duration::from_secs(60);

/// The settings of a [`RateLimit`](crate::RateLimit).
///
/// ```
/// use floodwall_rate::{Algorithm, Rate, RateLimitConfig};
///
/// let limit = RateLimitConfig::new("10/s".parse()?)
///     .and_rate(Rate::per_minute(200))
///     .name("per-user")
///     .algorithm(Algorithm::SlidingWindow)
///     .override_for("importer", Rate::per_second(500))
///     .build()?;
/// # Ok::<_, floodwall_core::ConfigError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct RateLimitConfig {
    pub(crate) name: Option<Name>,
    pub(crate) rate: Allowance,
    pub(crate) algorithm: Algorithm,
    pub(crate) burst: Option<u64>,
    pub(crate) queue: Option<u64>,
    pub(crate) align: Option<Align>,
    pub(crate) cells: Option<u32>,
    pub(crate) warmup: Option<Duration>,
    pub(crate) max_wait: Option<Duration>,
    pub(crate) cost: u64,
    pub(crate) count: Option<Vec<Code>>,
    pub(crate) ban: Duration,
    pub(crate) overrides: HashMap<KeyPart<'static>, Override>,
    pub(crate) ignore_case: bool,
    pub(crate) mode: Mode,
    pub(crate) nodes: Option<u32>,
    pub(crate) store: Option<SharedStore>,
    pub(crate) on_error: Option<OnError>,
    pub(crate) headers: QuotaHeaders,
    pub(crate) refusal: Option<Attachment>,
    pub(crate) respect_retry_after: Duration,
    pub(crate) max_keys: usize,
    pub(crate) key_memory: Option<KeyMemory>,
    pub(crate) basis: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Attachment(pub(crate) Arc<dyn Any + Send + Sync>);

impl RateLimitConfig {
    /// A token bucket that refuses what is over `rate`.
    pub fn new(rate: Rate) -> Self {
        Self::allowing(rate.into())
    }

    /// As [`new`](Self::new), for a percentage of a parent's rate or any other [`Allowance`].
    pub fn allowing(allowance: Allowance) -> Self {
        Self {
            name: None,
            rate: allowance,
            algorithm: Algorithm::default(),
            burst: None,
            queue: None,
            align: None,
            cells: None,
            warmup: None,
            max_wait: None,
            cost: 1,
            count: None,
            ban: Duration::ZERO,
            overrides: HashMap::new(),
            ignore_case: false,
            mode: Mode::default(),
            nodes: None,
            store: None,
            on_error: None,
            headers: QuotaHeaders::None,
            refusal: None,
            respect_retry_after: DEFAULT_PAUSE,
            max_keys: 1_000_000,
            key_memory: None,
            basis: String::new(),
        }
    }

    /// Names the limit in refusals, headers and logs.
    pub fn name(mut self, name: impl Into<Name>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Replaces the rate, or all the rates.
    pub fn rate(self, rate: Rate) -> Self {
        self.allowance(rate.into())
    }

    /// Adds a rate that holds as well, such as one for each minute beside one for each second. It
    /// replaces a percentage.
    pub fn and_rate(self, rate: Rate) -> Self {
        let rates = [self.rate.rates(), &[rate]].concat();
        self.allowance(rates.into())
    }

    /// Replaces the rates with any [`Allowance`].
    pub fn allowance(mut self, allowance: Allowance) -> Self {
        self.rate = allowance;
        self
    }

    /// Chooses the algorithm. The default is the token bucket.
    pub fn algorithm(mut self, algorithm: Algorithm) -> Self {
        self.algorithm = algorithm;
        self
    }

    /// Sets how much a token bucket holds. The default is the rate's count.
    pub fn burst(mut self, burst: u64) -> Self {
        self.burst = Some(burst);
        self
    }

    /// Lets a request wait up to this many of a leaky bucket's intervals. The default is 0.
    pub fn queue(mut self, queue: usize) -> Self {
        self.queue = Some(queue as u64);
        self
    }

    /// Sets when a fixed window starts. The default is [`Align::Clock`].
    pub fn align(mut self, align: Align) -> Self {
        self.align = Some(align);
        self
    }

    /// Sets how many cells a sliding window's period has, from 1 to 1,000. The default is 10.
    pub fn cells(mut self, cells: u32) -> Self {
        self.cells = Some(cells);
        self
    }

    /// Makes the smooth limiter take this long to get from a third of its rate to all of it.
    pub fn warmup(mut self, warmup: Duration) -> Self {
        self.warmup = Some(warmup);
        self
    }

    /// Lets a request wait up to and including this long. [`Duration::MAX`] is for ever.
    ///
    /// Without it, a layer refuses at once and [`acquire`](crate::RateLimit::acquire) waits as long as it takes.
    pub fn max_wait(mut self, max_wait: Duration) -> Self {
        self.max_wait = Some(max_wait);
        self
    }

    /// Sets the cost of a request that has no other. The default is 1.
    pub fn cost(mut self, cost: u64) -> Self {
        self.cost = cost;
        self
    }

    /// Counts only requests that get one of these answers, and refunds the rest.
    ///
    /// A request that is abandoned before its answer keeps its charge, or hanging up would be a
    /// way round the limit.
    pub fn count(mut self, codes: impl IntoIterator<Item = Code>) -> Self {
        self.count = Some(codes.into_iter().collect());
        self
    }

    /// Keeps refusing a key for this long once it has run out. Trying again does not extend it.
    ///
    /// Under [`count`](Self::count), the answers that counted must have used up the quota by
    /// themselves. Otherwise the ban ends early if the charges that caused it are given back.
    pub fn ban(mut self, ban: Duration) -> Self {
        self.ban = ban;
        self
    }

    /// Gives other settings to the keys whose last part is `value`.
    ///
    /// Text matches as text and as an address. Pass an [`IpAddr`](std::net::IpAddr) if callers can
    /// choose text for the same part, as with `header("x-api-key").or(client_ip())`.
    pub fn override_for<'a>(
        mut self,
        value: impl Into<KeyPart<'a>>,
        with: impl Into<Override>,
    ) -> Self {
        self.overrides
            .insert(value.into().into_owned(), with.into());
        self
    }

    /// Makes keys that differ only in letter case one key.
    pub fn ignore_case(mut self, ignore_case: bool) -> Self {
        self.ignore_case = ignore_case;
        self
    }

    /// Sets whether the limit acts on what it finds. A parent's weaker mode wins.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.mode = mode;
        self
    }

    /// Takes the rates to be a whole fleet's, and enforces one node's share.
    ///
    /// A bucket's rate is divided exactly. A burst or a window's count is rounded down, to no less
    /// than 1. The default is the parent's number of nodes, or 1.
    pub fn nodes(mut self, nodes: u32) -> Self {
        self.nodes = Some(nodes);
        self
    }

    /// Shares the limit with every node that has one of the same name in this store.
    ///
    /// While the store gives no answer, the node's share can stand in. Unless [`nodes`](Self::nodes)
    /// is set, the nodes count each other through the store.
    pub fn store(mut self, store: impl Into<SharedStore>) -> Self {
        self.store = Some(store.into());
        self
    }

    /// Sets what this limit does when its [`store`](Self::store) gives no answer. The default is the
    /// store's own `on_error`.
    pub fn on_error(mut self, on_error: OnError) -> Self {
        self.on_error = Some(on_error);
        self
    }

    /// Announces what is left of the quota in a server's responses.
    pub fn headers(mut self, headers: QuotaHeaders) -> Self {
        self.headers = headers;
        self
    }

    /// Sets what a server answers when this limit refuses.
    #[cfg(feature = "http")]
    pub fn refusal(mut self, refusal: floodwall_http::Refusal) -> Self {
        self.refusal = Some(Attachment(Arc::new(refusal)));
        self
    }

    /// Bounds how long an upstream's `Retry-After` or gRPC pushback pauses a key on a client.
    /// The default is a minute, and zero turns it off.
    pub fn respect_retry_after(mut self, at_most: Duration) -> Self {
        self.respect_retry_after = at_most;
        self
    }

    /// Bounds the keys that are remembered, on the node and in any store. The default is 1,000,000.
    pub fn max_keys(mut self, max_keys: usize) -> Self {
        self.max_keys = max_keys;
        self
    }

    /// Keeps the keys within a budget of memory that other limits may share.
    pub fn key_memory(mut self, memory: KeyMemory) -> Self {
        self.key_memory = Some(memory);
        self
    }

    /// Names what the numbers are relative to, such as a parent or a unit. A claim that was made for
    /// another basis keeps the numbers of its own.
    #[doc(hidden)]
    pub fn basis(mut self, basis: String) -> Self {
        self.basis = basis;
        self
    }

    /// Checks that the settings can work together.
    ///
    /// # Errors
    ///
    /// Names the first setting that cannot.
    pub fn validate(&self) -> Result<(), ConfigError> {
        self.validate_algorithm()?;
        self.validate_rate(&self.rate, self.burst)?;
        for (value, with) in &self.overrides {
            let in_override = |error: ConfigError| {
                ConfigError::new("overrides", format!("for {value:?}, {}", error.problem()))
            };
            self.validate_rate(with.rate.as_ref().unwrap_or(&self.rate), with.burst)
                .map_err(in_override)?;
        }
        let counts_nothing = self.count.as_ref().is_some_and(Vec::is_empty);
        forbid(counts_nothing, "count", "list at least one status")?;
        let is_unnamed = self.store.is_some() && self.name.is_none();
        forbid(
            is_unnamed,
            "name",
            "a limit in a store needs one, by which the nodes know it",
        )?;
        forbid(self.cost == 0, "cost", "it must be at least 1")?;
        forbid(self.nodes == Some(0), "nodes", "it must be at least 1")?;
        forbid(self.max_keys == 0, "max_keys", "it must be at least 1")
    }

    /// The number of nodes, if it is set or counted.
    pub(crate) fn fleet_size(&self) -> Option<u32> {
        self.nodes.or_else(|| Some(self.store.as_ref()?.0.nodes()))
    }

    fn validate_algorithm(&self) -> Result<(), ConfigError> {
        for (setting, is_set, owner) in [
            ("queue", self.queue.is_some(), Algorithm::LeakyBucket),
            ("align", self.align.is_some(), Algorithm::FixedWindow),
            ("cells", self.cells.is_some(), Algorithm::SlidingWindow),
            ("warmup", self.warmup.is_some(), Algorithm::Smooth),
        ] {
            if is_set && self.algorithm != owner {
                let problem = format!("it needs the algorithm \"{}\"", owner.as_str());
                return Err(ConfigError::new(setting, problem));
            }
        }
        let both = self.queue.is_some() && self.max_wait.is_some();
        forbid(both, "queue", "set `queue` or `max_wait`, not both")?;
        let odd_cells = self
            .cells
            .is_some_and(|cells| !(1..=MAX_CELLS).contains(&cells));
        forbid(odd_cells, "cells", "it must be from 1 to 1000")
    }

    fn validate_rate(&self, rate: &Allowance, burst: Option<u64>) -> Result<(), ConfigError> {
        rate.validate()?;
        let on_the_calendar =
            self.algorithm == Algorithm::FixedWindow && self.align != Some(Align::FirstRequest);
        forbid(
            !on_the_calendar && rate.rates().iter().copied().any(Rate::is_monthly),
            "rate",
            "a month needs the algorithm \"fixed-window\", aligned to the clock; or write \"/30day\"",
        )?;
        let Some(burst) = burst else { return Ok(()) };
        let no_bucket = self.algorithm != Algorithm::TokenBucket;
        forbid(
            no_bucket,
            "burst",
            "a burst needs the algorithm \"token-bucket\"",
        )?;
        let several = rate.rates().len() > 1;
        forbid(
            several,
            "burst",
            "a burst cannot stand beside a list of rates",
        )?;
        forbid(burst == 0, "burst", "a burst must be at least 1")
    }
}

fn forbid(found: bool, setting: &'static str, problem: &'static str) -> Result<(), ConfigError> {
    match found {
        true => Err(ConfigError::new(setting, problem)),
        false => Ok(()),
    }
}

impl PartialEq for Attachment {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
