use std::cell::Cell;
use std::fmt;
use std::pin::Pin;
use std::str::FromStr;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use crate::ConfigError;

/// A request's place under overload: its tier's level first, then its class's priority.
///
/// Both run from 1 to 9, and a rank that compares as less is served first. As text it is
/// `level.priority`, such as `1.5`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rank {
    level: u8,
    priority: u8,
}

thread_local! {
    static CURRENT: Cell<Option<Rank>> = const { Cell::new(None) };
}

impl Rank {
    /// The rank that is served before all others.
    pub const FIRST: Self = Self::clamped(1, 1);
    /// The rank of a request in no tier and no class: level 2, priority 5.
    pub const DEFAULT: Self = Self::clamped(2, 5);
    /// The rank that is served after all others.
    pub const LAST: Self = Self::clamped(9, 9);

    /// The rank with this level and priority.
    ///
    /// # Errors
    ///
    /// If either is not from 1 to 9.
    pub fn new(level: u8, priority: u8) -> Result<Self, ConfigError> {
        for (setting, value) in [("level", level), ("priority", priority)] {
            if !(1..=9).contains(&value) {
                let problem = format!("{value} is not from 1 (first) to 9 (last)");
                return Err(ConfigError::new(setting, problem));
            }
        }
        Ok(Self { level, priority })
    }

    /// The rank nearest to this level and priority.
    #[inline]
    pub const fn clamped(level: u8, priority: u8) -> Self {
        const fn clamp(value: u8) -> u8 {
            match value {
                0 => 1,
                1..=9 => value,
                _ => 9,
            }
        }
        Self {
            level: clamp(level),
            priority: clamp(priority),
        }
    }

    /// How much the feature matters.
    #[inline]
    pub const fn level(self) -> u8 {
        self.level
    }

    /// How much the caller matters.
    #[inline]
    pub const fn priority(self) -> u8 {
        self.priority
    }

    /// The rank of the request that this task is working on, once admission has let it in.
    ///
    /// Client layers pass it downstream. A spawned task has none unless it is given the request's
    /// [`CallContext`](crate::CallContext), or a rank of its own with [`scope`](Self::scope).
    #[inline]
    pub fn current() -> Option<Self> {
        CURRENT.get()
    }

    /// Makes this the [current](Self::current) rank while `future` runs.
    pub fn scope<F: Future>(self, future: F) -> Ranked<F> {
        Ranked { rank: self, future }
    }

    /// Makes this the [current](Self::current) rank while `work` runs.
    #[inline]
    pub fn in_scope<T>(self, work: impl FnOnce() -> T) -> T {
        let _scope = RankScope::enter(Some(self));
        work()
    }
}

/// Keeps a rank current until it is dropped.
#[derive(Debug)]
pub(crate) struct RankScope {
    outer: Option<Rank>,
}

impl RankScope {
    #[inline]
    pub(crate) fn enter(rank: Option<Rank>) -> Self {
        Self {
            outer: CURRENT.replace(rank),
        }
    }
}

impl Drop for RankScope {
    #[inline]
    fn drop(&mut self) {
        CURRENT.set(self.outer);
    }
}

impl Default for Rank {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl fmt::Display for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.level, self.priority)
    }
}

impl FromStr for Rank {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        match *text.as_bytes() {
            [level @ b'0'..=b'9', b'.', priority @ b'0'..=b'9'] => {
                Self::new(level - b'0', priority - b'0')
            }
            _ => Err(ConfigError::new(
                "rank",
                "write `level.priority`, such as `1.5`",
            )),
        }
    }
}

pin_project! {
    /// A future that runs at a [`Rank`]. See [`Rank::scope`].
    #[derive(Debug)]
    #[must_use = "futures do nothing unless polled"]
    pub struct Ranked<F> {
        rank: Rank,
        #[pin]
        future: F,
    }
}

impl<F: Future> Future for Ranked<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        this.rank.in_scope(|| this.future.poll(cx))
    }
}
