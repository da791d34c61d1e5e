use std::fmt;
use std::sync::Arc;

/// A server's host and port.
pub(crate) type Host = (String, u16);

/// Why a call has no reply.
#[derive(Clone, Debug)]
pub(crate) enum Failure {
    /// The server's breaker is open, or it has too many calls in flight.
    Skipped,
    Timeout,
    Error(Arc<str>),
    /// One key holds something else. The server is well.
    BadKey(Arc<str>),
    Redirected {
        to: Host,
        asking: bool,
    },
    /// Some of the keys have moved, and others not yet.
    Resharding,
    /// The keys are in several slots of a cluster, and nothing was done.
    CrossSlot,
    /// The user may not run the command, or the server does not have it. The server is well.
    Denied(Arc<str>),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Skipped => "the server is skipped",
            Self::Timeout => "no answer in time",
            Self::Error(text) | Self::BadKey(text) | Self::Denied(text) => text,
            Self::CrossSlot => "the server is part of a cluster: set `cluster`",
            Self::Redirected { .. } | Self::Resharding => "the keys are moving between servers",
        })
    }
}
