//! Identical reads in flight share one call to the service.
//!
//! They form a flight. Its leader calls the service, and its followers wait for that answer. Which
//! reads are identical, and which answers may be shared, is for the cache's own rules to say.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use floodwall_core::{Clock, Code, Pause, Rank, Sleep, Timestamp};
use floodwall_http::{Head, ResponseBody};
use http::header::UPGRADE;
use http::{HeaderMap, Response};
use http_body::Body;

use super::flight::{Flight, Place, Setback, Status};
use super::flights::{Hint, Member, SharedAnswer, SharedFlight};
use super::read_ahead::{ReadAhead, Unshared};
use super::{Cache, CacheKey, Resource, rules, variant};
use crate::digest::{Digest, Fields};
use crate::substitute::Substitute;

/// One read in a tier that coalesces. If it is dropped while it leads, a follower takes over.
pub(crate) struct CoalescedRead {
    cache: Arc<Cache>,
    resource: Resource,
    /// What identical reads have in common.
    digest: Digest,
    member: Option<Member>,
    /// A leader's request headers, for the variant of its answer.
    headers: HeaderMap,
    reading: Option<Box<ReadAhead>>,
}

/// What a read does next.
pub(crate) enum Turn {
    /// It calls the service as a leader.
    Lead,
    /// It calls the service for itself.
    Alone,
    /// It waits, and then asks again.
    Follow(Pause),
    /// It has a leader's answer.
    Share(Substitute),
    /// Its deadline has passed while it waited.
    TooLate,
}

impl CoalescedRead {
    /// It is `None` for a read that must make its own call.
    pub(crate) fn new(cache: &Arc<Cache>, key: &CacheKey, request: &Head) -> Option<Box<Self>> {
        let headers = request.headers();
        if rules::request_forbids_storing(headers) || headers.contains_key(UPGRADE) {
            return None;
        }
        let mut fields = Fields::default();
        fields.add(key.digest).add(request.method().as_str());
        for name in rules::CONDITIONS {
            fields.header(headers, name);
        }
        Some(Box::new(Self {
            cache: Arc::clone(cache),
            resource: key.resource,
            digest: fields.finish(),
            member: None,
            headers: HeaderMap::new(),
            reading: None,
        }))
    }

    /// Joins a flight, or sees what has become of it. The caller will wait for `timeout`.
    pub(crate) fn turn(&mut self, request: &Head, rank: Rank, timeout: Option<Duration>) -> Turn {
        let (now, has_waited) = (self.cache.clock.now(), self.member.is_some());
        if !has_waited {
            self.member = self.join(request.headers(), rank, now);
        }
        let Some(member) = &mut self.member else {
            return Turn::Alone;
        };
        match self.cache.flights.status(member) {
            Status::Leading => {
                self.headers = request.headers().clone();
                Turn::Lead
            }
            Status::Following if has_waited => Turn::TooLate,
            Status::Following => {
                let deadline = timeout.map_or(Timestamp::MAX, |timeout| now + timeout);
                let (flight, clock) = (member.flight.clone(), self.cache.clock.clone());
                Turn::Follow(Pause::new(follow(flight, member.place, clock, deadline)))
            }
            Status::Ended(Some(answer))
                if answer.variant == variant(&answer.varies_by, request.headers()) =>
            {
                Turn::Share(answer.response.clone())
            }
            Status::Ended(_) => Turn::Alone,
        }
    }

    /// Notes that the leader has passed admission.
    pub(crate) fn admitted(&self) {
        (self.member.iter()).for_each(|member| member.flight.update(Flight::admitted));
    }

    /// Notes that the read was refused or has failed.
    pub(crate) fn failed(&mut self) {
        self.leave(Setback::Failed);
    }

    /// Takes note of the head of the leader's answer. If there are followers, the body may have to
    /// be [read](Self::poll_share) before the answer goes on.
    pub(crate) fn answered<B: Body<Data = Bytes>>(
        &mut self,
        code: Code,
        response: &Response<ResponseBody<B>>,
    ) {
        let end_unless_followed = |flight: &mut Flight<_>| {
            if !flight.has_followers() {
                flight.end(None);
            }
            flight.has_ended()
        };
        if (self.member.as_ref()).is_none_or(|member| member.flight.update(end_unless_followed)) {
            return self.leave(Setback::Cancelled);
        }
        match ReadAhead::new(&self.cache, code, response) {
            Ok(reading) => self.reading = Some(Box::new(reading)),
            Err(why) => self.end_unshared(why),
        }
    }

    pub(crate) fn is_reading(&self) -> bool {
        self.reading.is_some()
    }

    /// Reads the leader's answer, and hands it to the followers.
    pub(crate) fn poll_share<B: Body<Data = Bytes>>(
        &mut self,
        cx: &mut Context<'_>,
        response: &mut Response<ResponseBody<B>>,
    ) -> Poll<()> {
        let Some(reading) = &mut self.reading else {
            return Poll::Ready(());
        };
        let copy = ready!(reading.poll(cx, response));
        let varies_by = Arc::clone(&reading.varies_by);
        self.reading = None;
        match copy {
            Ok(response) => {
                let hint = (!varies_by.is_empty()).then(|| Hint::VariesBy(Arc::clone(&varies_by)));
                let answer = SharedAnswer {
                    response,
                    variant: variant(&varies_by, &self.headers),
                    varies_by,
                };
                self.end(Some(answer), hint);
            }
            Err(why) => self.end_unshared(why),
        }
        Poll::Ready(())
    }

    fn join(&self, headers: &HeaderMap, rank: Rank, now: Timestamp) -> Option<Member> {
        // After a write to the URI, a read must not get an answer that was begun before it.
        let writes = self.cache.stamp(&self.resource).load(Ordering::Acquire);
        let mut key = Fields::default();
        key.add(self.digest).add(writes.to_le_bytes());
        match self.cache.flights.hint(&self.digest, now) {
            Some(Hint::Unshareable) => return None,
            Some(Hint::VariesBy(names)) => _ = key.add(variant(&names, headers)),
            None => {}
        }
        self.cache.flights.join(key.finish(), rank, now)
    }

    fn end_unshared(&mut self, why: Unshared) {
        match why {
            Unshared::Failed => self.failed(),
            Unshared::Unshareable => self.end(None, Some(Hint::Unshareable)),
        }
    }

    fn end(&mut self, answer: Option<SharedAnswer>, hint: Option<Hint>) {
        if let Some(hint) = hint {
            (self.cache.flights).remember(self.digest, hint, self.cache.clock.now());
        }
        if let Some(member) = &self.member {
            member
                .flight
                .update(|flight| flight.end(answer.map(Arc::new)));
        }
        self.leave(Setback::Cancelled);
    }

    fn leave(&mut self, setback: Setback) {
        if let Some(member) = self.member.take() {
            (self.cache.flights).leave(member, setback, self.cache.clock.now());
        }
    }
}

impl Drop for CoalescedRead {
    fn drop(&mut self) {
        self.leave(Setback::Cancelled);
    }
}

/// Waits until the member at `place` no longer follows, or until `deadline`.
fn follow(
    flight: SharedFlight,
    place: Place,
    clock: Clock,
    deadline: Timestamp,
) -> impl Future<Output = ()> {
    let mut timer: Option<Sleep> = None;
    poll_fn(move |cx| {
        let mut now = clock.now();
        while now < deadline
            && let Some(takeover) = flight.update(|flight| flight.wait(place, cx.waker(), now))
        {
            let due = takeover.min(deadline);
            timer.take_if(|timer| timer.deadline() != due);
            ready!(Pin::new(timer.get_or_insert_with(|| clock.sleep_until(due))).poll(cx));
            // tokio's timer can be a little ahead of the clock.
            now = clock.now().max(due);
        }
        Poll::Ready(())
    })
}
