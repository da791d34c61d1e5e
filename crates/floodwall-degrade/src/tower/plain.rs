use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use floodwall_core::__private::Journey;
use floodwall_core::{BoxError, Error, Name, Rank, Reason, Rejection, Side, Sleep};
use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

use crate::stats::Count;
use crate::{Cause, Degrade, Degraded, TierHandle};

/// Degradation for a service that is not HTTP, all of whose requests are in one tier.
///
/// The tier's `level`, `timeout` and `on` apply, and a function gives the fallbacks. There is no
/// cache, no coalescing, no journal and no read-only mode. A refusal is [`Error::Rejected`].
///
/// ```
/// use floodwall_degrade::{DegradeConfig, Tier};
/// use tower::{Layer, ServiceExt, service_fn};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), floodwall_core::BoxError> {
/// let degrade = DegradeConfig::new().tier(Tier::new("suggest", 4)).keep(3).build()?;
/// let layer = degrade.for_service().tier("suggest").fallback(|_| Some(Vec::new()));
/// let suggest = service_fn(async |word: &'static str| Ok::<_, std::io::Error>(vec![word]));
///
/// assert!(layer.layer(suggest).oneshot("tea").await?.is_empty());
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct PlainLayer<F = NoFallback> {
    degrade: Degrade,
    tier: Option<Name>,
    fallback: F,
}

impl Degrade {
    /// A layer for any tower service. See [`PlainLayer`] for what applies without HTTP.
    pub fn for_service(&self) -> PlainLayer {
        PlainLayer::new(self.clone())
    }
}

impl PlainLayer {
    pub(crate) fn new(degrade: Degrade) -> Self {
        Self {
            degrade,
            tier: None,
            fallback: NoFallback,
        }
    }
}

impl<F> PlainLayer<F> {
    /// Puts the requests in the tier with this name, and in no tier while there is none. The
    /// default is the most important tier that has no condition.
    pub fn tier(mut self, name: impl Into<Name>) -> Self {
        self.tier = Some(name.into());
        self
    }

    /// Answers degraded requests with what `fallback` returns. With `None` the original stands.
    pub fn fallback<G, Res>(self, fallback: G) -> PlainLayer<G>
    where
        G: Fn(&Degraded) -> Option<Res> + Clone,
    {
        PlainLayer {
            degrade: self.degrade,
            tier: self.tier,
            fallback,
        }
    }
}

impl<S, F: Clone> Layer<S> for PlainLayer<F> {
    type Service = PlainService<S, F>;

    fn layer(&self, inner: S) -> Self::Service {
        let layer = self.clone();
        PlainService { inner, layer }
    }
}

/// Gives the fallbacks of a [`PlainLayer`]. Closures do, through [`PlainLayer::fallback`].
pub trait PlainFallback<Res>: Clone {
    /// The answer to give in the service's place, if any.
    fn fallback(&self, degraded: &Degraded) -> Option<Res>;
}

impl<Res, F: Fn(&Degraded) -> Option<Res> + Clone> PlainFallback<Res> for F {
    fn fallback(&self, degraded: &Degraded) -> Option<Res> {
        self(degraded)
    }
}

/// The [`PlainFallback`] that never has an answer.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoFallback;

impl<Res> PlainFallback<Res> for NoFallback {
    fn fallback(&self, _: &Degraded) -> Option<Res> {
        None
    }
}

/// A service behind a [`PlainLayer`].
#[derive(Clone)]
pub struct PlainService<S, F = NoFallback> {
    inner: S,
    layer: PlainLayer<F>,
}

impl<S, F, Req> Service<Req> for PlainService<S, F>
where
    S: Service<Req, Error: Into<BoxError>>,
    F: PlainFallback<S::Response>,
{
    type Response = S::Response;
    type Error = Error;
    type Future = PlainFuture<S::Future, F>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, request: Req) -> Self::Future {
        let degrade = &self.layer.degrade;
        let tier = match &self.layer.tier {
            Some(name) => degrade.tier(name).unwrap_or_else(|| degrade.no_tier()),
            None => degrade.tier_of_anything(),
        };
        let (rank, mut journey) = (tier.rank(), Journey::default());
        PlainFuture {
            timer: tier.timer(),
            future: (tier.lets_through()).then(|| {
                let _scope = journey.enter(rank);
                self.inner.call(request)
            }),
            fallback: self.layer.fallback.clone(),
            tier,
            rank,
            journey,
        }
    }
}

pin_project! {
    /// The answer of a [`PlainService`].
    #[must_use = "futures do nothing unless polled"]
    pub struct PlainFuture<Fut, F> {
        // It is `None` if the tier was off.
        #[pin]
        future: Option<Fut>,
        #[pin]
        timer: Option<Sleep>,
        fallback: F,
        tier: TierHandle,
        rank: Option<Rank>,
        journey: Journey,
    }
}

impl<Fut, F, Res, E> Future for PlainFuture<Fut, F>
where
    Fut: Future<Output = Result<Res, E>>,
    F: PlainFallback<Res>,
    E: Into<BoxError>,
{
    type Output = Result<Res, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let tier = &*this.tier;
        let substitute = |cause, refusal: Option<&Rejection>| {
            let degraded = tier
                .degrades_on(cause)
                .then(|| tier.degraded(cause, refusal))?;
            if !tier.acts() {
                tier.observed();
                return None;
            }
            (this.fallback.fallback(&degraded)).inspect(|_| tier.count(Count::Fallback))
        };
        let polled = (this.future.as_mut().as_pin_mut()).map(|future| {
            let _scope = this.journey.enter(*this.rank);
            future.poll(cx)
        });
        let error = match polled {
            None => tier.refusal(Reason::SwitchedOff).into(),
            Some(Poll::Ready(Err(error))) => Error::new(error),
            Some(Poll::Ready(Ok(response))) => {
                tier.count(Count::Live);
                return Poll::Ready(Ok(response));
            }
            Some(Poll::Pending) => {
                if (this.timer.as_mut().as_pin_mut()).is_some_and(|timer| timer.poll(cx).is_ready())
                {
                    this.timer.set(None);
                    if let Some(response) = substitute(Cause::Timeout, None) {
                        this.future.set(None);
                        return Poll::Ready(Ok(response));
                    }
                }
                return Poll::Pending;
            }
        };
        let refusal = error.rejection();
        let cause = refusal.map_or(Some(Cause::Error), |why| Cause::of(why, Side::Client));
        if let Some(response) = cause.and_then(|cause| substitute(cause, refusal)) {
            return Poll::Ready(Ok(response));
        }
        tier.count(refusal.map_or(Count::Failed, |_| Count::Refused));
        Poll::Ready(Err(error))
    }
}

impl<F> fmt::Debug for PlainLayer<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("PlainLayer").field("tier", &self.tier)).finish_non_exhaustive()
    }
}

impl<S: fmt::Debug, F> fmt::Debug for PlainService<S, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("PlainService").field("inner", &self.inner)).finish_non_exhaustive()
    }
}

impl<Fut, F> fmt::Debug for PlainFuture<Fut, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PlainFuture").finish_non_exhaustive()
    }
}
