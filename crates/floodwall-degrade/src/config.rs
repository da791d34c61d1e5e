use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use floodwall_core::{ConfigError, Selector};
use floodwall_http::{BodyReader, Head};
use http::HeaderName;

use crate::opaque::Opaque;
use crate::{Tier, Writes};

/// The settings of a [`Degrade`](crate::Degrade).
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct DegradeConfig {
    pub(crate) tiers: Vec<Tier>,
    pub(crate) keep: u8,
    pub(crate) read_only: bool,
    pub(crate) cache_size: u64,
    pub(crate) max_entry: u64,
    pub(crate) journal: Option<PathBuf>,
    pub(crate) journal_size: u64,
    pub(crate) max_attempts: u32,
    pub(crate) drain_concurrency: usize,
    pub(crate) reading: RequestReaders,
}

/// How requests are read.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RequestReaders {
    pub(crate) max_body: u64,
    pub(crate) body_reader: Option<Opaque<BodyReader>>,
    pub(crate) client_ip: Option<Opaque<dyn Selector<Head>>>,
    pub(crate) identity_headers: Arc<HashSet<HeaderName>>,
}

impl DegradeConfig {
    /// No tiers, and every level on.
    pub fn new() -> Self {
        Self {
            tiers: Vec::new(),
            keep: 9,
            read_only: false,
            cache_size: 64 << 20,
            max_entry: 1 << 20,
            journal: None,
            journal_size: 1 << 30,
            max_attempts: 10,
            drain_concurrency: 8,
            reading: RequestReaders {
                max_body: 1 << 20,
                body_reader: None,
                client_ip: None,
                identity_headers: Arc::default(),
            },
        }
    }

    /// Adds a tier, or replaces the one of the same name.
    ///
    /// A request takes the most important tier that matches it, and the first of equals.
    pub fn tier(mut self, tier: Tier) -> Self {
        match self.tiers.iter_mut().find(|known| known.name == tier.name) {
            Some(known) => *known = tier,
            None => self.tiers.push(tier),
        }
        self
    }

    /// Replaces all tiers. Their names must differ.
    pub fn tiers(mut self, tiers: impl IntoIterator<Item = Tier>) -> Self {
        self.tiers = tiers.into_iter().collect();
        self
    }

    /// Switches off the levels above this one. The default, 9, keeps all; 0 keeps none.
    pub fn keep(mut self, level: u8) -> Self {
        self.keep = level;
        self
    }

    /// Treats writes as switched off, and has reads try the cache first.
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.read_only = read_only;
        self
    }

    /// The most bytes that stored responses take together. The default is 64 MiB.
    ///
    /// Responses that are still being recorded can take as much again.
    pub fn cache_size(mut self, bytes: u64) -> Self {
        self.cache_size = bytes;
        self
    }

    /// The longest response body that is stored, in bytes. The default is 1 MiB.
    pub fn max_entry(mut self, bytes: u64) -> Self {
        self.max_entry = bytes;
        self
    }

    /// Names more request headers that say who the caller is, such as one that a proxy sets after a
    /// login. Requests that differ in them never share a copy, unless their tier is
    /// [public](Tier::public). The usual names, such as `X-Forwarded-User`, need not be listed.
    ///
    /// A reload that adds a name forgets the copies of tiers that are not public.
    pub fn identity_headers(mut self, names: impl IntoIterator<Item = HeaderName>) -> Self {
        self.reading.identity_headers = Arc::new(names.into_iter().collect());
        self
    }

    /// The file in which deferred writes are kept. It needs the `journal` feature.
    pub fn journal(mut self, path: impl Into<PathBuf>) -> Self {
        self.journal = Some(path.into());
        self
    }

    /// The most bytes of writes that the journal holds; more are refused. The default is 1 GiB.
    pub fn journal_size(mut self, bytes: u64) -> Self {
        self.journal_size = bytes;
        self
    }

    /// How often a deferred write may fail before it is set aside. The default is 10.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.max_attempts = attempts;
        self
    }

    /// The most deferred writes that run at once. The default is 8.
    pub fn drain_concurrency(mut self, writes: usize) -> Self {
        self.drain_concurrency = writes;
        self
    }

    /// The longest request body that is deferred or made part of a cache key, in bytes. A longer
    /// one still reaches the service when that is up. The default is 1 MiB.
    pub fn max_body(mut self, bytes: u64) -> Self {
        self.reading.max_body = bytes;
        self
    }

    /// Reads request bodies within this reader's bounds of time and memory, in place of
    /// [the shared one's](BodyReader::shared).
    pub fn body_reader(mut self, reader: BodyReader) -> Self {
        self.reading.body_reader = Some(Opaque(Arc::new(reader)));
        self
    }

    /// Selects the address by which the deferred writes of a caller with no attrs are ordered. The
    /// default is the peer's.
    pub fn client_ip(mut self, selector: impl Selector<Head>) -> Self {
        self.reading.client_ip = Some(Opaque(Arc::new(selector)));
        self
    }

    /// Checks the settings, without opening the journal.
    ///
    /// # Errors
    ///
    /// If a setting cannot work.
    pub fn validate(&self) -> Result<(), ConfigError> {
        let mut names = HashSet::new();
        for tier in &self.tiers {
            tier.validate()?;
            let name = &tier.name;
            if !names.insert(name) {
                let problem = format!("two tiers are named {name:?}");
                return Err(ConfigError::new("tier", problem));
            }
            if tier.writes == Writes::Defer && self.journal.is_none() {
                let problem =
                    format!("tier {name:?} defers writes, so name a file to keep them in");
                return Err(ConfigError::new("journal", problem));
            }
        }
        if self.keep > 9 {
            let problem = format!("{} is not from 0 (no level) to 9 (all)", self.keep);
            return Err(ConfigError::new("keep", problem));
        }
        if self.journal.is_some() && !cfg!(feature = "journal") {
            let problem = "deferred writes need floodwall's `journal` feature";
            return Err(ConfigError::new("journal", problem));
        }
        let zeroes = [
            ("journal_size", self.journal_size == 0),
            ("max_attempts", self.max_attempts == 0),
            ("drain_concurrency", self.drain_concurrency == 0),
        ];
        match zeroes.into_iter().find(|&(_, is_zero)| is_zero) {
            Some((setting, _)) => Err(ConfigError::new(setting, "it must be above 0")),
            None => Ok(()),
        }
    }
}

impl Default for DegradeConfig {
    fn default() -> Self {
        Self::new()
    }
}
