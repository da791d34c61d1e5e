use std::mem;
use std::time::Duration;

use super::hangup;
use crate::{Clock, Side, Timestamp};

/// A request that a layer keeps waiting, with the instance of the service that was polled ready.
///
/// If it is dropped, outer layers hear that it never reached the service.
#[derive(Debug)]
pub struct HeldRequest<S, Req> {
    /// The request.
    pub request: Req,
    service: S,
    clock: Clock,
    since: Timestamp,
    waiter: Waiter,
}

/// The request's side, for as long as it waits.
#[derive(Debug)]
struct Waiter(Option<Side>);

impl<S, Req> HeldRequest<S, Req> {
    /// Takes `ready`, and leaves a clone in its place. The wait is timed by `clock`.
    pub fn new(ready: &mut S, request: Req, side: Side, clock: Clock) -> Self
    where
        S: Clone,
    {
        let unready = ready.clone();
        Self {
            request,
            service: mem::replace(ready, unready),
            since: clock.now(),
            clock,
            waiter: Waiter(Some(side)),
        }
    }

    /// The time since this was last asked, or else since the request was held.
    pub fn lap(&mut self) -> Duration {
        let now = self.clock.now();
        now.since(mem::replace(&mut self.since, now))
    }

    /// Ends the wait, to call the service or to refuse the request.
    pub fn release(mut self) -> (S, Req) {
        self.waiter.0 = None;
        (self.service, self.request)
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        self.0.into_iter().for_each(hangup::note_waiter);
    }
}
