use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use super::{Clock, Source, Timestamp};

pin_project! {
    /// Completes when a [`Clock`] reaches a deadline.
    #[derive(Debug)]
    #[must_use = "futures do nothing unless polled"]
    pub struct Sleep {
        clock: Clock,
        deadline: Timestamp,
        sleeper: Option<u64>,
        // Made on the first poll, so that a `Sleep` can be built outside a runtime.
        #[pin]
        timer: Option<tokio::time::Sleep>,
    }

    impl PinnedDrop for Sleep {
        fn drop(this: Pin<&mut Self>) {
            if let (Source::Manual(clock), Some(sleeper)) = (&this.clock.0, this.sleeper) {
                clock.cancel_sleep(this.deadline, sleeper);
            }
        }
    }
}

impl Sleep {
    pub(super) fn new(clock: Clock, deadline: Timestamp) -> Self {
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
        let mut this = self.project();
        if let Source::Manual(clock) = &this.clock.0 {
            let sleeper = *this.sleeper.get_or_insert_with(|| clock.new_sleeper());
            return clock.poll_sleep(*this.deadline, sleeper, cx.waker());
        }
        loop {
            if let Some(timer) = this.timer.as_mut().as_pin_mut() {
                return timer.poll(cx);
            }
            let left = this.deadline.since(this.clock.now());
            if left.is_zero() {
                return Poll::Ready(());
            }
            this.timer.set(Some(tokio::time::sleep(left)));
        }
    }
}
