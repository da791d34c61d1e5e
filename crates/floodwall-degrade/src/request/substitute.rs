//! Making an answer in the service's place.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use floodwall_core::{Rejection, Sleep, Timestamp};
use floodwall_http::__private::grpc::Flavor;
use floodwall_http::ResponseBody;
use http::Response;

use super::TierRequest;
use crate::handle::FallbackFn;
use crate::role::Role;
use crate::stats::Count;
use crate::substitute::{Source, Substitute, SubstituteFuture, Substitution};
use crate::{Cause, Degraded, Fallback, Reads, Writes};

impl TierRequest {
    /// Takes note of a gate's refusal, and starts on a substitute if the tier has one.
    pub fn refused(&mut self, refusal: &Rejection) {
        self.degrade(Cause::of(refusal, self.side), Some(refusal));
    }

    /// The substitute for a refusal or a failure, or `None` if that stands after all.
    pub fn poll_substitute<B>(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Response<ResponseBody<B>>>> {
        let response = ready!(self.poll_made(cx));
        if response.is_none() {
            self.give_up();
        }
        Poll::Ready(response)
    }

    /// The substitute for a request that is still unanswered at the tier's timeout. If there is
    /// none, this stays pending and the request goes on.
    #[inline]
    pub fn poll_timeout<B>(&mut self, cx: &mut Context<'_>) -> Poll<Response<ResponseBody<B>>> {
        if self.deadline != Timestamp::MAX {
            ready!(self.poll_deadline(cx));
        }
        ready!(self.poll_made(cx)).map_or(Poll::Pending, Poll::Ready)
    }

    fn poll_deadline(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let sleep = || Box::new(self.tier.shared().clock.sleep_until(self.deadline));
        ready!(Pin::new(self.timer.get_or_insert_with(sleep)).poll(cx));
        (self.deadline, self.timer) = (Timestamp::MAX, None);
        self.substitute = self.substitute_for(Cause::Timeout, None);
        Poll::Ready(())
    }

    #[inline]
    fn poll_made<B>(&mut self, cx: &mut Context<'_>) -> Poll<Option<Response<ResponseBody<B>>>> {
        let Some(future) = &mut self.substitute else {
            return Poll::Ready(None);
        };
        let made = ready!(future.as_mut().poll(cx));
        self.substitute = None;
        Poll::Ready(made.map(|made| self.deliver(made)))
    }

    /// Starts on a substitute, unless the timeout has, or counts an answer that stands.
    pub(super) fn degrade(&mut self, cause: Option<Cause>, refusal: Option<&Rejection>) {
        self.coalesced
            .take()
            .iter_mut()
            .for_each(|read| read.failed());
        self.was_refused = refusal.is_some();
        let started = self.substitute.take();
        self.substitute =
            cause.and_then(|cause| started.or_else(|| self.substitute_for(cause, refusal)));
        if self.substitute.is_none() {
            self.give_up();
        }
    }

    /// Only a refused write is deferred: any other may have reached the app.
    fn substitute_for(
        &mut self,
        cause: Cause,
        refusal: Option<&Rejection>,
    ) -> Option<SubstituteFuture> {
        if !self.tier.degrades_on(cause) || self.is_deferred {
            return None;
        }
        let settings = self.tier.settings();
        if !self.tier.acts() {
            self.observe(match self.role {
                Role::Read => !settings.reads.is_empty(),
                Role::Write if settings.writes == Writes::Defer => refusal.is_some(),
                Role::Write => settings.writes == Writes::Fallback,
                Role::Neither => false,
            });
            return None;
        }
        let degraded = || Degraded {
            target: self.target.as_deref().cloned(),
            ..self.tier.degraded(cause, refusal)
        };
        match (self.role, settings.writes) {
            (Role::Read, _) => self.try_in_order(&settings.reads, degraded()),
            (Role::Write, Writes::Fallback) => self.try_in_order(&[Reads::Fallback], degraded()),
            #[cfg(feature = "deferred")]
            (Role::Write, Writes::Defer) if refusal.is_some() => {
                self.write.take()?.defer(&self.tier, Some(degraded()))
            }
            _ => None,
        }
    }

    #[cold]
    fn deliver<B>(&mut self, made: Substitution) -> Response<ResponseBody<B>> {
        let (substitute, source, degraded) = made;
        // Another request may record the response that this one will not see.
        (self.lookup, self.coalesced) = (None, None);
        if source == Source::Leader {
            self.served();
        }
        self.tier.count(match source {
            Source::Leader => Count::Coalesced,
            Source::Cache => Count::Cached,
            Source::Fallback => Count::Fallback,
            #[cfg(feature = "deferred")]
            Source::Deferred => Count::Deferred,
        });
        substitute.into_response(source, degraded, self.is_head)
    }

    fn try_in_order(&self, sources: &[Reads], degraded: Degraded) -> Option<SubstituteFuture> {
        let grpc = self.grpc;
        let mut function = None;
        let at_hand = sources.iter().find_map(|source| match source {
            Reads::Cache => {
                let copy =
                    (self.lookup.as_ref()?).copy(&self.tier, degraded.cause, self.failure)?;
                Some((copy, Source::Cache))
            }
            Reads::Fallback => {
                function = self.tier.function().load_full();
                let fixed = render(self.tier.settings().fallback.as_ref()?, grpc)?;
                Some((fixed, Source::Fallback))
            }
        });
        if function.is_none() && at_hand.is_none() {
            return None;
        }
        let timer = self.tier.timer();
        Some(Box::pin(async move {
            let made = match function {
                Some(function) => call(function, degraded.clone(), timer).await,
                None => None,
            };
            let made = made.and_then(|made| Some((render(&made, grpc)?, Source::Fallback)));
            let (substitute, source) = made.or(at_hand)?;
            Some((substitute, source, Some(degraded)))
        }))
    }
}

fn render(fallback: &Fallback, grpc: Option<Flavor>) -> Option<Substitute> {
    match grpc {
        None => Some(fallback.to_http()),
        Some(Flavor::Native) => fallback.to_grpc(),
        Some(_) => None,
    }
}

/// Runs a fallback function, for no longer than `timer` allows.
async fn call(
    function: Arc<FallbackFn>,
    degraded: Degraded,
    timer: Option<Sleep>,
) -> Option<Fallback> {
    let (mut made, mut timer) = (function(degraded), pin!(timer));
    let made = poll_fn(
        |cx| match (made.as_mut().poll(cx), timer.as_mut().as_pin_mut()) {
            (Poll::Pending, Some(timer)) => timer.poll(cx).map(|()| Err("it timed out".into())),
            (poll, _) => poll,
        },
    );
    let checked = made
        .await
        .and_then(|made| Ok(made.validate().map(|()| made)?));
    checked
        .inspect_err(|error| tracing::debug!(%error, "a fallback function failed"))
        .ok()
}
