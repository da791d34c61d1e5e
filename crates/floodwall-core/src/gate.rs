use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, mem};

use crate::clock::MaybeSpan;
use crate::inspect::Inspector;
use crate::{Permit, Reason, Rejection, Until};

/// Decides whether requests of type `Req` go ahead.
///
/// A gate is a cheap handle: its clones share all state.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot decide about requests of type `{Req}`",
    note = "HTTP selectors need `for_server()` or one of the client methods, not `for_service()`",
    note = "`when` and `unless` take a selector that is compared, as with `.is(..)` or `.is_present()`",
    note = "a closure that reads HTTP requests takes `&Head`"
)]
pub trait Gate<Req: ?Sized> {
    /// Decides about `request`, without blocking. It may add to the request what the app needs.
    fn admit(&self, request: &mut Req, call: Call) -> Decision;

    /// The same, from a layer whose protocol can tell more about the request.
    #[doc(hidden)]
    #[inline(always)]
    fn admit_inspected(&self, request: &mut Req, call: Call, _: &Inspector<Req>) -> Decision {
        self.admit(request, call)
    }
}

/// A gate's answer.
#[derive(Debug)]
#[must_use]
#[non_exhaustive]
pub enum Decision {
    /// Go ahead now.
    Admit(Permit),
    /// Do not go ahead.
    Reject(Rejection),
    /// The request has a place in a queue. Dropping the future gives that place up.
    Wait(Wait),
    /// The gate cannot tell yet, say until the body is read. Nothing has been charged.
    AskAgain(Pause),
}

impl Decision {
    /// Adds a permit from an earlier gate. If the request is refused, or dropped while it waits,
    /// that permit ends as [`Ignored`](crate::Outcome::Ignored).
    #[inline]
    #[doc(hidden)]
    pub fn after(self, mut earlier: Permit) -> Self {
        match self {
            Self::Admit(permit) => {
                earlier.join(permit);
                Self::Admit(earlier)
            }
            Self::Wait(wait) => {
                let mut parked = Parked(earlier);
                Self::Wait(Wait::new(async move {
                    let permit = wait.await?;
                    let mut earlier = parked.resume();
                    earlier.join(permit);
                    Ok(earlier)
                }))
            }
            Self::Reject(_) | Self::AskAgain(_) => {
                earlier.cancel();
                self
            }
        }
    }

    /// The result for a request that cannot wait.
    #[doc(hidden)]
    #[inline]
    pub fn at_once(self) -> Result<Permit, Rejection> {
        match self {
            Self::Admit(permit) => Ok(permit),
            Self::Reject(rejection) => Err(rejection),
            Self::Wait(_) | Self::AskAgain(_) => Err(Rejection::new(Reason::Overloaded)),
        }
    }

    /// The result, once any wait is over.
    #[doc(hidden)]
    pub async fn in_turn(self) -> Result<Permit, Rejection> {
        match self {
            Self::Wait(wait) => wait.await,
            decision => decision.at_once(),
        }
    }
}

/// The permit of a request that waits at a later gate, and so says nothing about the service yet.
struct Parked(Permit);

impl Parked {
    fn resume(&mut self) -> Permit {
        self.0.resumed();
        mem::take(&mut self.0)
    }
}

impl Drop for Parked {
    fn drop(&mut self) {
        mem::take(&mut self.0).cancel();
    }
}

impl From<Result<Permit, Rejection>> for Decision {
    #[inline]
    fn from(result: Result<Permit, Rejection>) -> Self {
        result.map_or_else(Self::Reject, Self::Admit)
    }
}

/// What a protocol knows about a call, whatever the type of its request.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    side: Side,
    timeout: MaybeSpan,
    /// One more than the milliseconds since it was charged, if it is a deferred write. Else 0.
    prepaid: u32,
}

impl Call {
    /// A call with no deadline.
    #[inline]
    pub const fn new(side: Side) -> Self {
        Self {
            side,
            timeout: MaybeSpan::NONE,
            prepaid: 0,
        }
    }

    /// Marks a deferred write, which was charged to its rate limits `age` ago.
    #[doc(hidden)]
    pub fn with_prepaid(mut self, age: Duration) -> Self {
        self.prepaid = (age.as_millis() + 1).try_into().unwrap_or(u32::MAX);
        self
    }

    /// How long ago a deferred write was charged. More than 49 days comes back as the longest time.
    #[inline]
    #[doc(hidden)]
    pub const fn prepaid(self) -> Option<Duration> {
        match self.prepaid {
            0 => None,
            u32::MAX => Some(Duration::MAX),
            millis => Some(Duration::from_millis(millis as u64 - 1)),
        }
    }

    /// Sets how much longer the caller will wait for an answer.
    #[inline]
    #[must_use]
    pub const fn with_timeout(mut self, timeout: Option<Duration>) -> Self {
        self.timeout = MaybeSpan::new(timeout);
        self
    }

    /// Whether the call is being served or made.
    #[inline]
    pub const fn side(self) -> Side {
        self.side
    }

    /// How much longer the caller will wait for an answer, if it said so.
    #[inline]
    pub const fn timeout(self) -> Option<Duration> {
        self.timeout.get()
    }
}

/// Which end of a call a layer is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// It guards a service from its callers.
    Server,
    /// It guards calls to another service.
    Client,
}

impl Side {
    /// How long a slot is held unless the user chooses.
    ///
    /// A server is busy until it has sent the body. A client that held slots for bodies would wait
    /// on itself as soon as it started more calls than the limit before reading any.
    #[inline]
    #[doc(hidden)]
    pub const fn default_hold(self) -> Until {
        match self {
            Self::Server => Until::Body,
            Self::Client => Until::Head,
        }
    }
}

/// A request's wait for its turn.
#[must_use = "futures do nothing unless polled"]
pub struct Wait(Pin<Box<dyn Future<Output = Result<Permit, Rejection>> + Send>>);

impl Wait {
    /// Wraps a future that gives back whatever it has reserved when it is dropped, polled or not.
    pub fn new(wait: impl Future<Output = Result<Permit, Rejection>> + Send + 'static) -> Self {
        Self(Box::pin(wait))
    }
}

impl Future for Wait {
    type Output = Result<Permit, Rejection>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.as_mut().poll(cx)
    }
}

impl fmt::Debug for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Wait").finish_non_exhaustive()
    }
}

/// Work that must finish before a gate can decide.
#[must_use = "futures do nothing unless polled"]
pub struct Pause(Pin<Box<dyn Future<Output = ()> + Send>>);

impl Pause {
    /// Wraps a future after which the gate will be asked again.
    pub fn new(pause: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(Box::pin(pause))
    }
}

impl Future for Pause {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.0.as_mut().poll(cx)
    }
}

impl fmt::Debug for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pause").finish_non_exhaustive()
    }
}
