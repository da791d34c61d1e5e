use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use bytes::Bytes;
use floodwall_core::__private::hangup;
use floodwall_core::{Call, Decision, Permit, Protocol, Rejection, Side, Timestamp};
use floodwall_degrade::TierHandle;
use floodwall_http::{Head, ResponseBody};
use http::Response;
use http_body::Body;
use pin_project_lite::pin_project;
use tower_service::Service;

use super::inside::{InsideFuture, Lease};
use super::{Delivered, Flat, Inside, Rendered};
use crate::state::{LivePolicy, Progress, Step};

const COMPLETED: &str = "polled after completion";

pin_project! {
    /// The answer of a [`GuardService`](super::GuardService). Dropping it gives back all it holds.
    ///
    /// `F` is the future of the service `S`, `B` its body, and `E` the protocol's error.
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<F, S, P, Req, B, E> {
        protocol: Flat<Rendered<P>>,
        #[pin]
        state: State<F, S, P, Req, B, E>,
    }

    impl<F, S, P, Req, B, E> PinnedDrop for ResponseFuture<F, S, P, Req, B, E> {
        fn drop(this: Pin<&mut Self>) {
            let mut state = this.project().state;
            match state.as_mut().project() {
                StateProjection::Served { permit, .. } if !permit.is_blank() => {
                    hangup::abandon(mem::take(permit), || state.set(State::Held { held: None }));
                }
                StateProjection::Held { held: Some(held) } => hangup::note_waiter(held.side),
                _ => {}
            }
        }
    }
}

pin_project! {
    #[project = StateProjection]
    enum State<F, S, P, Req, B, E> {
        Exempt { #[pin] future: F },
        Served { #[pin] future: TierFuture<F, S, P, Req, B, E>, permit: Permit },
        Held { held: Option<Box<Held<S, P, Req>>> },
        Rejected { rejection: Option<Rejection> },
    }
}

type TierFuture<F, S, P, Req, B, E> = floodwall_degrade::ResponseFuture<
    InsideFuture<F, S, P, Req>,
    Inside<S, P>,
    Flat<Rendered<P>>,
    Req,
    Result<Delivered<B>, E>,
>;

/// A request that waits for its body or its limits. It is boxed to keep the common case small.
struct Held<S, P, Req> {
    inside: Inside<S, P>,
    rules: Arc<LivePolicy>,
    request: Req,
    step: Step,
    since: Timestamp,
    side: Side,
}

/// How a request comes to the limits.
enum Approach {
    Asking(Option<Box<Progress>>),
    Admitted(Permit),
}

impl<F, S, P, Req, B, E> ResponseFuture<F, S, P, Req, B, E>
where
    S: Service<Req, Response = Response<B>, Future = F> + Clone,
    B: Body<Data = Bytes>,
    P: Protocol<Req, Response<B>, S::Error, View = Head, Response = Delivered<B>, Error = E>,
    P: Protocol<
            Req,
            Delivered<B>,
            E,
            View = Head,
            Response = Delivered<ResponseBody<B>>,
            Error = E,
        >,
{
    #[inline]
    pub(super) fn new(
        inside: &mut Inside<S, P>,
        rules: arc_swap::Guard<Arc<LivePolicy>>,
        request: Req,
    ) -> Self {
        Self::approach(inside, Lease(rules), request, Approach::Asking(None))
    }

    #[inline]
    fn approach(
        inside: &mut Inside<S, P>,
        rules: Lease,
        mut request: Req,
        approach: Approach,
    ) -> Self {
        let mut outer = Flat(inside.protocol.clone());
        let call = Protocol::<Req, Delivered<B>, E>::begin(&mut outer, &mut request);
        let head = <P as Protocol<Req, Delivered<B>, E>>::view(&mut request);
        let state = match decide(&rules.0, head, call, approach) {
            Ok(None) => State::Exempt {
                future: inside.app.call(request),
            },
            Ok(Some((tier, permit))) => {
                let (tier, protocol) = (tier.clone(), Flat(inside.protocol.clone()));
                inside.rules = Some(rules);
                let future = tier.serve(inside, protocol, request);
                inside.rules = None;
                // Built in place: the future is large enough for a copy to show in a profile.
                return Self {
                    protocol: outer,
                    state: State::Served { future, permit },
                };
            }
            Err(Step::Decided(Decision::Reject(rejection))) => {
                Protocol::<Req, Delivered<B>, E>::discard(&outer, request);
                let rejection = Some(rules.0.refuse(rejection));
                State::Rejected { rejection }
            }
            Err(step) => State::held(inside, rules, request, step, call.side()),
        };
        Self {
            protocol: outer,
            state,
        }
    }
}

impl<F, S: Clone, P: Clone, Req, B, E> State<F, S, P, Req, B, E> {
    #[cold]
    fn held(
        ready: &mut Inside<S, P>,
        Lease(rules): Lease,
        request: Req,
        step: Step,
        side: Side,
    ) -> Self {
        let unready = ready.clone();
        let held = Some(Box::new(Held {
            inside: mem::replace(ready, unready),
            since: rules.clock.now(),
            rules: arc_swap::Guard::into_inner(rules),
            request,
            step,
            side,
        }));
        Self::Held { held }
    }
}

impl<F, S, P, Req, B, E> Future for ResponseFuture<F, S, P, Req, B, E>
where
    F: Future<Output = Result<Response<B>, S::Error>>,
    S: Service<Req, Response = Response<B>, Future = F> + Clone,
    B: Body<Data = Bytes>,
    P: Protocol<Req, Response<B>, S::Error, View = Head, Response = Delivered<B>, Error = E>,
    P: Protocol<
            Req,
            Delivered<B>,
            E,
            View = Head,
            Response = Delivered<ResponseBody<B>>,
            Error = E,
        >,
{
    type Output = Result<Delivered<B>, E>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        loop {
            let this = self.as_mut().project();
            let protocol = &*this.protocol;
            let reject = Protocol::<Req, Delivered<B>, E>::reject;
            match this.state.project() {
                StateProjection::Exempt { future } => {
                    let result = ready!(future.poll(cx));
                    let complete = Protocol::<Req, Response<B>, S::Error>::complete;
                    return Poll::Ready(complete(&protocol.0, result, Permit::empty()));
                }
                StateProjection::Served { future, permit } => {
                    let result = ready!(future.poll(cx));
                    let complete = Protocol::<Req, Delivered<B>, E>::complete;
                    return Poll::Ready(complete(protocol, result, mem::take(permit)));
                }
                StateProjection::Rejected { rejection } => {
                    return Poll::Ready(reject(protocol, rejection.take().expect(COMPLETED)));
                }
                StateProjection::Held { held } => {
                    let waited = ready!(poll_step(&mut held.as_mut().expect(COMPLETED).step, cx));
                    let Held {
                        mut inside,
                        rules,
                        mut request,
                        since,
                        ..
                    } = *held.take().expect(COMPLETED);
                    let approach = match waited {
                        Ok(approach) => approach,
                        Err(rejection) => {
                            Protocol::<Req, Delivered<B>, E>::discard(protocol, request);
                            return Poll::Ready(reject(protocol, rules.refuse(rejection)));
                        }
                    };
                    let waited = rules.clock.now().since(since);
                    Protocol::<Req, Delivered<B>, E>::waited(protocol, &mut request, waited);
                    self.set(Self::approach(
                        &mut inside,
                        Lease(rules.into()),
                        request,
                        approach,
                    ));
                }
            }
        }
    }
}

impl<F, S, P, Req, B, E> fmt::Debug for ResponseFuture<F, S, P, Req, B, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}

/// The request's tier and what its limits gave it, `None` if it is exempt, or what stops it.
///
/// The tier is found first, since nothing may be charged while a body is awaited.
#[inline]
fn decide<'r>(
    rules: &'r LivePolicy,
    head: &mut Head,
    call: Call,
    approach: Approach,
) -> Result<Option<(&'r TierHandle, Permit)>, Step> {
    let Some(tier) = rules
        .tier(head)
        .map_err(|unready| Step::Decided(unready.into()))?
    else {
        return Ok(None);
    };
    match approach {
        Approach::Admitted(permit) => Ok(Some((tier, permit))),
        Approach::Asking(progress) => match rules.take(head, call, progress) {
            Step::Decided(Decision::Admit(permit)) => Ok(Some((tier, permit))),
            step => Err(step),
        },
    }
}

fn poll_step(step: &mut Step, cx: &mut Context<'_>) -> Poll<Result<Approach, Rejection>> {
    match step {
        Step::Resume(wait) => wait
            .as_mut()
            .poll(cx)
            .map_ok(|progress| Approach::Asking(Some(progress))),
        Step::Decided(Decision::Wait(wait)) => Pin::new(wait).poll(cx).map_ok(Approach::Admitted),
        Step::Decided(Decision::AskAgain(pause)) => Pin::new(pause)
            .poll(cx)
            .map(|()| Ok(Approach::Asking(None))),
        Step::Decided(_) => unreachable!("only a request that waits is held"),
    }
}
