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
}

thread_local! {
    static CURRENT: Cell<Option<Deadline>> = const { Cell::new(None) };
}

impl Deadline {
    /// There is none if `timeout` is longer than the clock can tell.
    pub(crate) fn after(timeout: Duration) -> Option<Self> {
        let at = Instant::now().checked_add(timeout)?;
        let is_missed = false;
        Some(Self { at, is_missed })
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

    /// The time until then, which stops at zero.
    pub fn time_left(self) -> Duration {
        self.at.saturating_duration_since(Instant::now())
    }

    /// Whether a failure of the request now would be for lack of time.
    pub fn has_run_out(self) -> bool {
        self.is_missed || self.has_passed()
    }

    /// Whether no time is left to speak of.
    pub fn has_passed(self) -> bool {
        // A timeout is rounded down when it is passed on, so it can end a little before this one.
        const ROUNDING: Duration = Duration::from_millis(1);
        self.time_left() <= ROUNDING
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
        if CURRENT.replace(self.outer).is_some_and(|it| it.is_missed) {
            self.own.iter_mut().for_each(|own| own.is_missed = true);
            Deadline::note_missed();
        }
    }
}
