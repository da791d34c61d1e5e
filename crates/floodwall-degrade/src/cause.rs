use std::fmt;

use floodwall_core::{Name, Reason, Rejection, Side};
use http::{Method, Uri};

/// Why a request is degraded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cause {
    /// Its level is switched off, or the service is read-only.
    Level,
    /// Admission or a concurrency limit had no room for it.
    Overload,
    /// A circuit breaker or a client-side throttle refused it.
    Breaker,
    /// The service failed: 500, 502, 503, 504, an error, or a gRPC status of the same kind. The
    /// protocol's `classify_with` changes what counts.
    Error,
    /// It passed the tier's timeout.
    Timeout,
    /// A client's own limit refused it. On a server a caller's quota is never a cause.
    Quota,
}

impl Cause {
    pub(crate) const DEFAULT: [Self; 5] = [
        Self::Level,
        Self::Overload,
        Self::Breaker,
        Self::Error,
        Self::Timeout,
    ];

    /// The cause as the policy file spells it.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Level => "level",
            Self::Overload => "overload",
            Self::Breaker => "breaker",
            Self::Error => "error",
            Self::Timeout => "timeout",
            Self::Quota => "quota",
        }
    }

    /// The cause that a gate's refusal is, if any.
    pub(crate) fn of(rejection: &Rejection, side: Side) -> Option<Self> {
        match rejection.reason() {
            Reason::SwitchedOff => Some(Self::Level),
            Reason::Overloaded | Reason::DeadlineTooShort => Some(Self::Overload),
            Reason::CircuitOpen | Reason::Throttled => Some(Self::Breaker),
            reason if reason.is_quota() && side == Side::Client => Some(Self::Quota),
            _ => None,
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What a fallback function is told. A substitute has it in its extensions too.
#[derive(Clone, Debug)]
pub struct Degraded {
    pub(crate) tier: Name,
    pub(crate) cause: Cause,
    pub(crate) rejection: Option<Rejection>,
    pub(crate) target: Option<(Method, Uri)>,
}

impl Degraded {
    /// The name of the request's tier, which is empty if it has none.
    pub fn tier(&self) -> &str {
        &self.tier
    }

    /// Why the request is degraded.
    pub fn cause(&self) -> Cause {
        self.cause
    }

    /// The refusal, if the request was refused.
    pub fn rejection(&self) -> Option<&Rejection> {
        self.rejection.as_ref()
    }

    /// The request's method, if it is HTTP and its tier has a fallback function.
    pub fn method(&self) -> Option<&Method> {
        self.target.as_ref().map(|(method, _)| method)
    }

    /// The request's whole URI, if it is HTTP and its tier has a fallback function.
    pub fn uri(&self) -> Option<&Uri> {
        self.target.as_ref().map(|(_, uri)| uri)
    }
}
