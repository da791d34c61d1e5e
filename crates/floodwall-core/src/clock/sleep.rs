use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use super::{Clock, Source, Timestamp};

/// Completes when a [`Clock`] reaches a deadline.
#[derive(Debug)]
#[must_use = "futures do nothing unless polled"]
pub struct Sleep {
    clock: Clock,
    deadline: Timestamp,
    sleeper: Option<u64>,
    /// Made on the first poll, so that a `Sleep` can be built outside a runtime, and boxed, so that
    /// a future whose timeout is never needed stays small.
    timer: Option<Pin<Box<tokio::time::Sleep>>>,
}

impl Clock {
    /// Waits until `deadline`. Unless the clock is manual, polling needs a tokio runtime.
    pub fn sleep_until(&self, deadline: Timestamp) -> Sleep {
        Sleep::new(self.clone(), deadline)
    }

    /// Waits for `duration`, counted from this call.
    pub fn sleep(&self, duration: Duration) -> Sleep {
        self.sleep_until(self.now() + duration)
    }
}

impl Sleep {
    fn new(clock: Clock, deadline: Timestamp) -> Self {
        Self {
            clock,
            deadline,
            sleeper: None,
            timer: None,
        }
    }

    /// The time it waits for.
    pub fn deadline(&self) -> Timestamp {
        self.deadline
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.get_mut();
        if let Source::Manual(clock) = &this.clock.0 {
            let sleeper = *this.sleeper.get_or_insert_with(|| clock.new_sleeper());
            return clock.poll_sleep(this.deadline, sleeper, cx.waker());
        }
        loop {
            if let Some(timer) = &mut this.timer {
                return timer.as_mut().poll(cx);
            }
            let left = this.deadline.since(this.clock.now());
            if left.is_zero() {
                return Poll::Ready(());
            }
            this.timer = Some(Box::pin(tokio::time::sleep(left)));
        }
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let (Source::Manual(clock), Some(sleeper)) = (&self.clock.0, self.sleeper) {
            clock.cancel_sleep(self.deadline, sleeper);
        }
    }
}
