use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use bytes::Bytes;
use floodwall_core::{
    Outcome, Pause, Permit, Protocol, Reason, Rejection, Sleep, Timestamp, Unready,
};
use floodwall_http::__private::Unserved;
use floodwall_http::{Head, ResponseBody};
use http::Response;
use http_body::Body;
use pin_project_lite::pin_project;
use tower_service::Service;

use crate::handle::at_rank;
use crate::request::{Start, SubstituteFuture, Substitution, TierRequest};
use crate::{Cause, Degrade, TierHandle};

const COMPLETED: &str = "polled after completion";

pin_project! {
    /// The answer of a [`DegradeService`](super::DegradeService), or of [`TierHandle::serve`].
    ///
    /// `F` is the future of the service `S`, and `Out` is `Result<P::Response, P::Error>`.
    // They are parameters for the reason that floodwall-core's future gives.
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<F, S, P, Req, Out> {
        protocol: P,
        visit: Option<TierRequest>,
        rescue: Option<SubstituteFuture>,
        #[pin]
        state: State<F, S, Req, Out>,
    }
}

pin_project! {
    #[project = StateProjection]
    enum State<F, S, Req, Out> {
        Calling { #[pin] future: F, #[pin] timer: Option<Sleep> },
        Held { held: Option<Box<Held<S, Req>>> },
        // These two stand unless the rescue comes to something.
        Withheld { refusal: Option<Rejection> },
        Failed { original: Option<Box<Out>>, was_refused: bool },
    }
}

/// A request whose body is on its way.
struct Held<S, Req> {
    service: S,
    request: Req,
    pause: Pause,
    since: Timestamp,
    /// Present while the request's tier is not known.
    degrade: Option<Degrade>,
}

impl<F, S, P, Req, Out> ResponseFuture<F, S, P, Req, Out>
where
    S: Service<Req, Future = F> + Clone,
    P: Protocol<Req, S::Response, S::Error, View = Head>,
{
    #[inline]
    pub(super) fn in_any_tier(
        degrade: &Degrade,
        service: &mut S,
        protocol: P,
        mut request: Req,
    ) -> Self {
        let state = match degrade.tier_of(P::view(&mut request)) {
            Ok(tier) => {
                return Self::in_tier(tier, Unserved::UntilLastGate, service, protocol, request);
            }
            Err(Unready::Pending(pause)) => {
                let now = degrade.shared().clock.now();
                State::held(service, request, pause, now, Some(degrade.clone()))
            }
            Err(unready) => {
                let refusal = Some(match unready {
                    Unready::Failed(refusal) => refusal,
                    _ => Rejection::new(Reason::Misconfigured),
                });
                let mut protocol = protocol;
                protocol.begin(&mut request);
                return Self::new(protocol, None, None, State::Withheld { refusal });
            }
        };
        Self::new(protocol, None, None, state)
    }

    #[inline]
    pub(super) fn in_tier(
        tier: TierHandle,
        unserved: Unserved,
        service: &mut S,
        mut protocol: P,
        mut request: Req,
    ) -> Self {
        let rank = tier.rank();
        // A client sends the rank on from here.
        let side = at_rank(rank, || protocol.begin(&mut request)).side();
        let visit = TierRequest::new(tier, P::view(&mut request), side, rank, unserved);
        Self::started(visit, service, protocol, request)
    }

    #[inline]
    fn started(mut visit: TierRequest, service: &mut S, protocol: P, mut request: Req) -> Self {
        let (state, rescue) = match visit.start(P::view(&mut request)) {
            Ok(Start::Call) => {
                let timer = visit.timer();
                let future = at_rank(visit.rank(), || service.call(request));
                (State::Calling { future, timer }, None)
            }
            Ok(Start::Withhold(refusal, rescue)) => {
                protocol.discard(request);
                let refusal = Some(refusal);
                (State::Withheld { refusal }, rescue)
            }
            Err(pause) => (
                State::held(service, request, pause, visit.now(), None),
                None,
            ),
        };
        Self::new(protocol, Some(visit), rescue, state)
    }

    #[inline]
    fn new(
        protocol: P,
        visit: Option<TierRequest>,
        rescue: Option<SubstituteFuture>,
        state: State<F, S, Req, Out>,
    ) -> Self {
        Self {
            protocol,
            visit,
            rescue,
            state,
        }
    }

    /// Starts again on a request whose pause is over.
    #[cold]
    fn resumed(mut held: Held<S, Req>, protocol: P, visit: Option<TierRequest>) -> Self {
        let (service, mut request) = (&mut held.service, held.request);
        match (visit, &held.degrade) {
            (Some(visit), _) => {
                protocol.waited(&mut request, visit.now().since(held.since));
                Self::started(visit, service, protocol, request)
            }
            (None, degrade) => {
                let degrade = degrade.as_ref().expect(COMPLETED);
                let mut protocol = protocol;
                protocol.begin(&mut request);
                protocol.waited(&mut request, degrade.shared().clock.now().since(held.since));
                Self::in_any_tier(degrade, service, protocol, request)
            }
        }
    }
}

impl<F, S: Clone, Req, Out> State<F, S, Req, Out> {
    #[cold]
    fn held(
        ready: &mut S,
        request: Req,
        pause: Pause,
        since: Timestamp,
        degrade: Option<Degrade>,
    ) -> Self {
        let unready = ready.clone();
        let service = mem::replace(ready, unready);
        let held = Some(Box::new(Held {
            service,
            request,
            pause,
            since,
            degrade,
        }));
        Self::Held { held }
    }
}

impl<F, S, P, Req, B, E> Future
    for ResponseFuture<F, S, P, Req, Result<Response<ResponseBody<B>>, E>>
where
    F: Future<Output = Result<S::Response, S::Error>>,
    S: Service<Req, Future = F> + Clone,
    P: Protocol<
            Req,
            S::Response,
            S::Error,
            View = Head,
            Response = Response<ResponseBody<B>>,
            Error = E,
        >,
    B: Body<Data = Bytes>,
{
    type Output = Result<Response<ResponseBody<B>>, E>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        loop {
            let mut this = self.as_mut().project();
            let rescued = match this.state.as_mut().project() {
                StateProjection::Calling { future, mut timer } => {
                    let visit = this.visit.as_mut().expect(COMPLETED);
                    if let Poll::Ready(result) = at_rank(visit.rank(), || future.poll(cx)) {
                        let classified = this.protocol.classify(result.as_ref().ok());
                        let mut result = this.protocol.complete(result, Permit::empty());
                        let Some(was_refused) =
                            judge(visit, &mut result, classified, P::rejection_in, this.rescue)
                        else {
                            return Poll::Ready(result);
                        };
                        let original = Some(Box::new(result));
                        this.state.set(State::Failed {
                            original,
                            was_refused,
                        });
                        continue;
                    }
                    if (timer.as_mut().as_pin_mut()).is_some_and(|timer| timer.poll(cx).is_ready())
                    {
                        timer.set(None);
                        *this.rescue = visit.rescue(Cause::Timeout, None);
                    }
                    match ready!(poll_rescue(this.rescue, cx)) {
                        Some(rescued) => rescued,
                        None => return Poll::Pending,
                    }
                }
                StateProjection::Held { held } => {
                    ready!(Pin::new(&mut held.as_mut().expect(COMPLETED).pause).poll(cx));
                    let held = *held.take().expect(COMPLETED);
                    let resumed = Self::resumed(held, this.protocol.clone(), this.visit.take());
                    self.set(resumed);
                    continue;
                }
                StateProjection::Withheld { refusal } => match ready!(poll_rescue(this.rescue, cx))
                {
                    Some(rescued) => rescued,
                    None => {
                        this.visit.iter().for_each(|visit| visit.give_up(true));
                        return Poll::Ready(this.protocol.reject(refusal.take().expect(COMPLETED)));
                    }
                },
                StateProjection::Failed {
                    original,
                    was_refused,
                } => match ready!(poll_rescue(this.rescue, cx)) {
                    Some(rescued) => rescued,
                    None => {
                        this.visit
                            .iter()
                            .for_each(|visit| visit.give_up(*was_refused));
                        return Poll::Ready(*original.take().expect(COMPLETED));
                    }
                },
            };
            // What the service's future or answer holds is given back now, not when this is dropped.
            this.state.set(State::Withheld { refusal: None });
            return Poll::Ready(Ok(this.visit.take().expect(COMPLETED).deliver(rescued)));
        }
    }
}

impl<F, S, P, Req, Out> fmt::Debug for ResponseFuture<F, S, P, Req, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}

/// Sees to the service's answer. It is `None` if that stands. Otherwise a rescue is under way, and
/// it says whether the answer is a refusal.
#[inline]
fn judge<B: Body<Data = Bytes>, E>(
    visit: &mut TierRequest,
    result: &mut Result<Response<ResponseBody<B>>, E>,
    classified: Option<Outcome>,
    refusal_in: impl Fn(&E) -> Option<&Rejection>,
    rescue: &mut Option<SubstituteFuture>,
) -> Option<bool> {
    let refusal = match &*result {
        Ok(response) => response.extensions().get::<Rejection>().cloned(),
        Err(error) => refusal_in(error).cloned(),
    };
    let cause = match (&refusal, result) {
        (Some(refusal), result) => {
            visit.refused(refusal, result.as_mut().ok().map(Response::extensions_mut))
        }
        (None, Ok(response)) => Some(visit.answered(response, classified).err()?),
        (None, Err(_)) => {
            matches!(classified, None | Some(Outcome::Failure)).then_some(Cause::Error)
        }
    };
    if rescue.is_none() {
        *rescue = cause.and_then(|cause| visit.rescue(cause, refusal.as_ref()));
    }
    if rescue.is_none() || cause.is_none() {
        visit.give_up(refusal.is_some());
        return None;
    }
    Some(refusal.is_some())
}

fn poll_rescue(
    rescue: &mut Option<SubstituteFuture>,
    cx: &mut Context<'_>,
) -> Poll<Option<Substitution>> {
    let Some(future) = rescue else {
        return Poll::Ready(None);
    };
    let rescued = ready!(future.as_mut().poll(cx));
    *rescue = None;
    Poll::Ready(rescued)
}
