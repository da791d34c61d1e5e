//! Settings that are one of a few words. Letter case is free, and `_` or a space may stand for `-`.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Text;

macro_rules! keywords {
    ($($(#[$doc:meta])* $name:ident { $($(#[$meta:meta])* $variant:ident = $word:literal,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$meta])* $variant,)*
        }

        schema!($name, |_| { "type": "string", "enum": [$($word),*] });

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $(Self::$variant => $word,)*
                })
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = Text::deserialize(deserializer)?;
                match text.keyword().as_str() {
                    $($word => Ok(Self::$variant),)*
                    _ => Err(de::Error::unknown_variant(&text, &[$($word),*])),
                }
            }
        }
    )*};
}

keywords! {
    /// Whether a rule acts on what it finds.
    Mode {
        /// It delays and refuses requests.
        Enforce = "enforce",
        /// It counts what it would have refused, and affects no request.
        Observe = "observe",
        /// It does nothing.
        Off = "off",
    }

    /// How a rate is enforced.
    Algorithm {
        /// A bucket of `burst` tokens that refills steadily.
        TokenBucket = "token-bucket",
        /// Evenly spaced requests.
        LeakyBucket = "leaky-bucket",
        /// A counter that resets each period.
        FixedWindow = "fixed-window",
        /// No span of one period admits more than the count.
        SlidingWindow = "sliding-window",
        /// A request passes once earlier ones are paid for.
        Smooth = "smooth",
    }

    /// Where a fixed window starts.
    Align {
        /// On the UTC clock.
        Clock = "clock",
        /// At the key's first request.
        FirstRequest = "first-request",
    }

    /// What becomes of a request that lacks any part of the key.
    Missing {
        /// All such requests share one budget.
        Shared = "shared",
        /// The limit does not apply.
        Skip = "skip",
        /// It is refused with 400.
        Reject = "reject",
    }

    /// When a request stops being in flight.
    Hold {
        /// When the head of the response is there.
        Head = "head",
        /// When the response's body has ended.
        Body = "body",
    }

    /// Whom a rate is for.
    Scope {
        /// Each node has all of it.
        Node = "node",
        /// The nodes share it.
        Fleet = "fleet",
    }

    /// The headers that tell callers what is left of their quota.
    Headers {
        /// None.
        None = "none",
        /// `X-RateLimit-Limit`, `-Remaining` and `-Reset`.
        XRateLimit = "x-ratelimit",
        /// `RateLimit` and `RateLimit-Policy`, as in the IETF's draft 10.
        IetfDraft10 = "ietf-draft-10",
    }

    /// Where a degraded read can get its answer.
    Read {
        /// The last good response.
        Cache = "cache",
        /// The tier's fallback.
        Fallback = "fallback",
    }

    /// What becomes of a degraded write.
    Writes {
        /// It is refused.
        Reject = "reject",
        /// It is answered with 202 and run later.
        Defer = "defer",
        /// It gets the tier's fallback.
        Fallback = "fallback",
        /// It is still served in read-only mode.
        Allow = "allow",
    }

    /// Why a request is degraded.
    Cause {
        /// Its level is switched off.
        Level = "level",
        /// Admission refused it.
        Overload = "overload",
        /// A breaker refused it.
        Breaker = "breaker",
        /// The app failed.
        Error = "error",
        /// The app took longer than the tier's `timeout`.
        Timeout = "timeout",
        /// On a client, a limit in a layer further in refused it. It counts only if it is listed.
        Quota = "quota",
    }

    /// What fleet limits do while the store cannot be reached.
    OnError {
        /// Each node enforces its share.
        Local = "local",
        /// They admit everything.
        Allow = "allow",
        /// They refuse with 503.
        Reject = "reject",
    }
}
