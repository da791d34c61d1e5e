use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use pin_project_lite::pin_project;

use crate::Rank;
use crate::deadline::Deadline;
use crate::journey::Journey;

/// What follows a request to the calls that it makes: its rank, its cohort and its deadline.
///
/// A server's layers make it current while the handler's future is polled. Take it along to work
/// that runs elsewhere, such as a spawned task or a streaming body:
///
/// ```
/// use std::time::Duration;
/// use floodwall_core::CallContext;
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let context = CallContext::current().with_timeout(Duration::from_secs(2));
/// let task = tokio::spawn(context.scope(async {
///     tokio::time::sleep(Duration::from_millis(500)).await;
///     CallContext::current().time_left()
/// }));
/// assert_eq!(task.await.unwrap(), Some(Duration::from_millis(1500)));
/// # }
/// ```
///
/// The default has no rank and no deadline. It suits background work, whose calls then log no
/// warning of a lost rank.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CallContext {
    rank: Option<Rank>,
    journey: Journey,
    deadline: Option<Deadline>,
}

impl CallContext {
    /// That of the request which this task is working on, or else the default.
    pub fn current() -> Self {
        Self {
            rank: Rank::current(),
            journey: Journey::for_call().unwrap_or_default(),
            deadline: Deadline::current(),
        }
    }

    /// The request's rank, if a layer has given it one.
    pub fn rank(&self) -> Option<Rank> {
        self.rank
    }

    /// How much longer the caller will wait, if it said so in `grpc-timeout` or
    /// `floodwall-timeout-ms`. It stops at zero.
    pub fn time_left(&self) -> Option<Duration> {
        self.deadline.map(Deadline::time_left)
    }

    /// Sets the deadline to `timeout` from now, unless it is earlier already.
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        if let Some(deadline) = Deadline::after(timeout) {
            self.deadline = Some(deadline.or_earlier(self.deadline));
        }
        self
    }

    /// Removes the deadline, for work that must finish even if the caller has gone.
    pub fn without_deadline(mut self) -> Self {
        self.deadline = None;
        self
    }

    /// Makes this the [current](Self::current) context while `future` runs.
    pub fn scope<F: Future>(self, future: F) -> InContext<F> {
        let context = self;
        InContext { context, future }
    }

    /// Makes this the [current](Self::current) context while `work` runs.
    pub fn in_scope<T>(mut self, work: impl FnOnce() -> T) -> T {
        self.run(work)
    }

    fn run<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let _journey = self.journey.replace_current(self.rank);
        let _deadline = Deadline::replace_current(self.deadline.as_mut());
        work()
    }
}

pin_project! {
    /// A future that runs in a [`CallContext`]. See [`CallContext::scope`].
    #[derive(Debug)]
    #[must_use = "futures do nothing unless polled"]
    pub struct InContext<F> {
        context: CallContext,
        #[pin]
        future: F,
    }
}

impl<F: Future> Future for InContext<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        this.context.run(|| this.future.poll(cx))
    }
}
