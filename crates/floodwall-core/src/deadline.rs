//! The time by which the request that is being served must be answered.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::Instant;

/// When a caller stops waiting. It is on tokio's clock, as the timers that enforce it are.
#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    at: Instant,
    /// Whether a call that the request made has failed for lack of time.
    is_missed: bool,
    /// Whether a client layer has put it on a call.
    is_passed_on: bool,
}

thread_local! {
    static CURRENT: Cell<Option<Deadline>> = const { Cell::new(None) };
}

impl Deadline {
    /// There is none if `timeout` is longer than the clock can tell.
    pub(crate) fn after(timeout: Duration) -> Option<Self> {
        let at = Instant::now().checked_add(timeout)?;
        Some(Self {
            at,
            is_missed: false,
            is_passed_on: false,
        })
    }

    /// That of the request which this task is working on.
    #[inline]
    pub fn current() -> Option<Self> {
        CURRENT.get()
    }

    /// Notes that a call has failed for lack of the current request's time.
    pub fn note_missed() {
        let is_missed = true;
        CURRENT.set(CURRENT.get().map(|it| Self { is_missed, ..it }));
    }

    /// The time that the current request has left, for a call that will be held to it.
    pub fn pass_on() -> Option<Duration> {
        let (deadline, is_passed_on) = (CURRENT.get()?, true);
        CURRENT.set(Some(Self {
            is_passed_on,
            ..deadline
        }));
        Some(deadline.time_left())
    }

    /// The time until then, which stops at zero.
    pub fn time_left(self) -> Duration {
        self.at.saturating_duration_since(Instant::now())
    }

    /// Whether a call that the request made has failed for lack of time.
    pub fn is_missed(self) -> bool {
        self.is_missed
    }

    /// Whether any call has been held to it.
    pub fn is_passed_on(self) -> bool {
        self.is_passed_on
    }

    /// Whether it ends about now. A call that fails much later has failed for another reason.
    pub fn is_ending(self) -> bool {
        // A timeout is rounded down when it is passed on, so it can end a little before this one.
        const EARLY: Duration = Duration::from_millis(1);
        const LATE: Duration = Duration::from_millis(100);
        self.time_left() <= EARLY && self.at.elapsed() <= LATE
    }

    pub(crate) fn or_earlier(self, other: Option<Self>) -> Self {
        let at = other.map_or(self.at, |other| other.at.min(self.at));
        Self { at, ..self }
    }

    /// Makes this the current deadline, unless that is earlier.
    #[cold]
    pub(crate) fn enter(&mut self) -> DeadlineScope<'_> {
        let outer = CURRENT.replace(Some(self.or_earlier(CURRENT.get())));
        let own = Some(self);
        DeadlineScope { own, outer }
    }

    /// Makes `deadline` the current one, whatever that is.
    pub(crate) fn replace_current(deadline: Option<&mut Self>) -> DeadlineScope<'_> {
        DeadlineScope {
            outer: CURRENT.replace(deadline.as_deref().copied()),
            own: deadline,
        }
    }
}

/// Keeps a deadline current until it is dropped.
#[derive(Debug)]
pub struct DeadlineScope<'a> {
    own: Option<&'a mut Deadline>,
    outer: Option<Deadline>,
}

impl Drop for DeadlineScope<'_> {
    #[cold]
    fn drop(&mut self) {
        let Some(learnt) = CURRENT.replace(self.outer) else {
            return;
        };
        let mut outer = self.outer;
        for deadline in self.own.as_deref_mut().into_iter().chain(&mut outer) {
            deadline.is_missed |= learnt.is_missed;
            deadline.is_passed_on |= learnt.is_passed_on;
        }
        CURRENT.set(outer);
    }
}
