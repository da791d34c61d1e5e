//! The handle, and how its policy is replaced.

mod acquire;
mod builder;
mod deferred;
mod manual;
mod reload;
mod stats;
mod watch;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use arc_swap::ArcSwap;
use floodwall_breaker::Breaker;
use floodwall_degrade::Degrade;
use floodwall_priority::Admission;
use parking_lot::Mutex;

pub use self::builder::GuardBuilder;
use self::builder::Options;
use self::reload::{History, ReadResult};
pub use self::stats::GuardStats;
use crate::state::{Installed, LivePolicy, Resources};
use crate::{LimitHandle, Policy, PolicyError};

/// Enforces a whole [`Policy`] in one layer: exemptions, limits, degradation, breakers and
/// admission, in that order.
///
/// Clones, and all layers made from them, share the policy and all state. Building one needs no
/// runtime.
///
/// # Cancellation
///
/// Dropping a request's future at any point gives back its slots, its places in queues, and its
/// quota if it was still waiting for any of them.
#[derive(Clone)]
pub struct Guard(pub(crate) Arc<Shared>);

// Aligned so that the count of handles, which each request writes, has a cache line of its own.
#[repr(align(128))]
pub(crate) struct Shared {
    pub(crate) rules: ArcSwap<LivePolicy>,
    pub(crate) resources: Resources,
    options: Options,
    file: Option<PathBuf>,
    /// What the file held when it was last acted on. Reloads take turns by holding this.
    reading: Mutex<Option<ReadResult>>,
    installed: Mutex<Installed>,
    history: Mutex<History>,
}

impl Guard {
    /// A guard with the policy in this TOML file. [`watch`](Self::watch) follows its changes.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, the policy has errors, or its journal cannot be opened.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, PolicyError> {
        Self::builder().load_file(path)
    }

    /// A guard with the policy in this text. Paths in it are relative to the working directory.
    ///
    /// # Errors
    ///
    /// If the policy has errors, or its journal cannot be opened.
    pub fn from_toml(text: &str) -> Result<Self, PolicyError> {
        Self::builder().load_toml(text)
    }

    /// A guard with this policy. Paths in it are relative to the working directory.
    ///
    /// # Errors
    ///
    /// As [`from_toml`](Self::from_toml).
    pub fn from_policy(policy: Policy) -> Result<Self, PolicyError> {
        Self::builder().load_policy(policy)
    }

    /// Starts on a guard with a clock of its own, or with functions that a file cannot hold.
    pub fn builder() -> GuardBuilder {
        GuardBuilder::default()
    }

    /// The policy in force.
    pub fn policy(&self) -> Arc<Policy> {
        self.0.rules.load().policy.clone()
    }

    /// The file that the guard was loaded from, if any.
    pub fn file(&self) -> Option<&Path> {
        self.0.file.as_deref()
    }

    /// When the policy in force was applied.
    pub fn loaded_at(&self) -> SystemTime {
        self.0.history.lock().loaded_at
    }

    /// Why the latest reload failed, if it did.
    pub fn last_error(&self) -> Option<PolicyError> {
        self.0.history.lock().last_error.clone()
    }

    /// The limit of this name, to look at its keys, reset them or end their bans.
    pub fn limit(&self, name: &str) -> Option<LimitHandle> {
        self.0.rules.load().limits.get(name).cloned()
    }

    /// Admission, if the policy has it. Work that is no request can take its slots too.
    pub fn admission(&self) -> Option<Admission> {
        Some(self.0.rules.load().admission.as_ref()?.admission.clone())
    }

    /// The breaker of this name, to read its circuits or force them.
    ///
    /// It stays the rule's breaker until the rule is removed. Each reload sets its settings anew.
    pub fn breaker(&self, name: &str) -> Option<Breaker> {
        self.0.rules.load().breakers.get(name).cloned()
    }

    /// The tiers' switches, cache and journal, which last as long as the guard.
    pub fn degrade(&self) -> &Degrade {
        &self.0.resources.degrade
    }

    /// The policy's store, if it has one.
    #[cfg(feature = "redis")]
    pub fn store(&self) -> Option<floodwall_redis::RedisStore> {
        self.0.rules.load().store.clone()
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guard")
            .field("file", &self.file())
            .field("rules", &self.policy().rule_count())
            .finish_non_exhaustive()
    }
}
