//! One HTTP or gRPC request's way through its tier, whatever the types of the service.

use std::future::{poll_fn, ready};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use bytes::Bytes;
use floodwall_core::{Code, Outcome, Pause, Rank, Reason, Rejection, Side, Sleep, Timestamp};
use floodwall_http::__private::grpc::Flavor;
use floodwall_http::__private::{Fault, Unserved, code_of};
use floodwall_http::{Head, ResponseBody, Substituted};
use http::uri::PathAndQuery;
use http::{Extensions, Method, Response, StatusCode, Uri};
use http_body::Body;

use crate::cache::{CacheKey, Lookup, Resource};
use crate::handle::{BoxFuture, FallbackFn};
#[cfg(feature = "journal")]
use crate::journal::{CapturedWrite, Replayed};
use crate::role::Role;
use crate::stats::Count;
use crate::substitute::{Source, Substitute};
use crate::switches::WRITES;
use crate::{Cause, DEGRADED_HEADER, Degraded, Fallback, Reads, TierHandle, Writes};

/// The making of a substitute, which can come to nothing.
pub(crate) type SubstituteFuture = BoxFuture<Option<Substitution>>;
pub(crate) type Substitution = (Substitute, Source, Option<Degraded>);

pub(crate) struct TierRequest {
    tier: TierHandle,
    side: Side,
    role: Role,
    grpc: Option<Flavor>,
    is_head: bool,
    is_replay: bool,
    /// The status with which the service failed, if it gave one.
    failure: Option<StatusCode>,
    #[cfg_attr(not(feature = "journal"), expect(dead_code))]
    unserved: Unserved,
    rank: Option<Rank>,
    lookup: Option<Lookup>,
    /// The URI whose copies the answer may outdate, if there is no `lookup` to see to that.
    resource: Option<Resource>,
    /// The method and URI, if there is a fallback function to tell.
    target: Option<Box<(Method, Uri)>>,
    #[cfg(feature = "journal")]
    draft: Option<Box<CapturedWrite>>,
}

/// What to do with a request.
pub(crate) enum Start {
    Call,
    /// Keep it from the service, and refuse it unless it is rescued.
    Withhold(Rejection, Option<SubstituteFuture>),
}

impl TierRequest {
    /// A visit that has yet to [`start`](Self::start).
    #[inline]
    pub(crate) fn new(
        tier: TierHandle,
        request: &Head,
        side: Side,
        rank: Option<Rank>,
        unserved: Unserved,
    ) -> Self {
        #[cfg(feature = "journal")]
        let is_replay = request.extensions().get::<Replayed>().is_some();
        #[cfg(not(feature = "journal"))]
        let is_replay = false;
        Self {
            rank: if is_replay { Some(Rank::LAST) } else { rank },
            tier,
            side,
            role: Role::Neither,
            grpc: Flavor::of(request.headers()),
            is_head: request.method() == Method::HEAD,
            is_replay,
            failure: None,
            unserved,
            lookup: None,
            resource: None,
            target: None,
            #[cfg(feature = "journal")]
            draft: None,
        }
    }

    /// Decides whether the service is called. After a pause it must be asked again.
    pub(crate) fn start(&mut self, request: &mut Head) -> Result<Start, Pause> {
        self.prepare(request)?;
        let (settings, off) = (self.tier.settings(), self.tier.shared().off());
        let read_only = off.contains(WRITES);
        let is_barred = read_only && self.role == Role::Write && settings.writes != Writes::Allow;
        if is_barred || off.contains(settings.level) {
            let refusal = self.tier.refusal(Reason::SwitchedOff);
            let rescue = self.rescue(Cause::Level, Some(&refusal));
            return Ok(Start::Withhold(refusal, rescue));
        }
        #[cfg(feature = "journal")]
        if let Some(draft) = self.draft.take_if(|draft| draft.must_queue()) {
            let refusal = self.tier.refusal(Reason::Overloaded);
            return Ok(Start::Withhold(refusal, draft.defer(&self.tier, None)));
        }
        #[cfg(feature = "journal")]
        if self.draft.is_some() {
            request.extensions_mut().insert(self.unserved);
        }
        let cache = &self.tier.shared().cache;
        if let Some(lookup) = &mut self.lookup {
            if read_only && let Some(copy) = lookup.copy(cache, Cause::Level, None) {
                let degraded = Some(self.tier.degraded(Cause::Level, None));
                let rescue = Box::pin(ready(Some((copy, Source::Cache, degraded))));
                return Ok(Start::Withhold(
                    self.tier.refusal(Reason::SwitchedOff),
                    Some(rescue),
                ));
            }
            if !self.is_head {
                lookup.offer_to_record(cache, request.headers());
            }
        }
        Ok(Start::Call)
    }

    #[inline]
    pub(crate) fn rank(&self) -> Option<Rank> {
        self.rank
    }

    #[inline]
    pub(crate) fn timer(&self) -> Option<Sleep> {
        self.tier.timer()
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.tier.shared().clock.now()
    }

    /// Starts on a substitute, if the tier may have one. Only a refused write is deferred: any
    /// other may have reached the app.
    pub(crate) fn rescue(
        &mut self,
        cause: Cause,
        refusal: Option<&Rejection>,
    ) -> Option<SubstituteFuture> {
        if !self.tier.degrades_on(cause) || self.is_replay {
            return None;
        }
        let settings = self.tier.settings();
        let degraded = || Degraded {
            target: self.target.as_deref().cloned(),
            ..self.tier.degraded(cause, refusal)
        };
        match (self.role, settings.writes) {
            (Role::Read, _) => self.try_in_order(&settings.reads, degraded()),
            (Role::Write, Writes::Fallback) => self.try_in_order(&[Reads::Fallback], degraded()),
            #[cfg(feature = "journal")]
            (Role::Write, Writes::Defer) if refusal.is_some() => {
                self.draft.take()?.defer(&self.tier, Some(degraded()))
            }
            _ => None,
        }
    }

    /// Takes note of a refusal, and says why it degrades the request, if it does. `response` has the
    /// extensions of the response that brought it.
    #[cfg_attr(not(feature = "journal"), expect(unused_variables))]
    pub(crate) fn refused(
        &mut self,
        refusal: &Rejection,
        response: Option<&mut Extensions>,
    ) -> Option<Cause> {
        // Without the mark, a handler has passed the refusal on. The mark goes no further out, where
        // this request may be one that a handler has made.
        #[cfg(feature = "journal")]
        if self.draft.is_some() && response.and_then(Extensions::remove::<Unserved>).is_none() {
            self.draft = None;
        }
        Cause::of(refusal, self.side)
    }

    /// Takes note of the service's response, and of what the user's classifier says of it. It is an
    /// error if the service has failed.
    #[inline]
    pub(crate) fn answered<B: Body<Data = Bytes>>(
        &mut self,
        response: &mut Response<ResponseBody<B>>,
        classified: Option<Outcome>,
    ) -> Result<(), Cause> {
        // A gRPC call that has begun to answer is good so far.
        let code = code_of(response).unwrap_or(Code::Http(200));
        let has_failed = match classified {
            Some(outcome) => outcome == Outcome::Failure,
            None => Fault::of(code, response.headers(), self.side).is_some_and(Fault::is_outage),
        };
        if has_failed && response.extensions().get::<Substituted>().is_none() {
            self.failure = matches!(code, Code::Http(_)).then(|| response.status());
            return Err(Cause::Error);
        }
        self.tier.count(Count::Live);
        if (self.lookup.is_none() && self.resource.is_none())
            || classified == Some(Outcome::Overloaded)
            || response.headers().contains_key(DEGRADED_HEADER)
        {
            return Ok(());
        }
        let cache = &self.tier.shared().cache;
        match (self.lookup.take(), &self.resource, self.role, code) {
            (Some(lookup), ..) => lookup.answered(cache, code, response),
            (_, Some(resource), Role::Write, Code::Http(200..400 | 410))
            | (_, Some(resource), Role::Read, Code::Http(404 | 410)) => cache.outdate_all(resource),
            _ => {}
        }
        Ok(())
    }

    /// Counts a request whose refusal or failure stands.
    pub(crate) fn give_up(&self, was_refused: bool) {
        // A deferred write that finds no room stays in the journal. No caller has been refused.
        if was_refused && self.is_replay {
            return;
        }
        (self.tier).count(if was_refused {
            Count::Refused
        } else {
            Count::Failed
        });
    }

    pub(crate) fn deliver<B>(&self, rescued: Substitution) -> Response<ResponseBody<B>> {
        let (substitute, source, degraded) = rescued;
        self.tier.count(match source {
            Source::Cache => Count::Cached,
            Source::Fallback => Count::Fallback,
            #[cfg(feature = "journal")]
            Source::Deferred => Count::Deferred,
        });
        substitute.into_response(source, degraded, self.is_head)
    }

    /// Takes from the request all that will be needed once the service has it.
    fn prepare(&mut self, request: &mut Head) -> Result<(), Pause> {
        self.tier.used_on(self.side);
        let settings = self.tier.settings();
        self.role = Role::of(request, settings, self.side, self.grpc.is_some())?;
        // gRPC-Web's status is inside the body, where neither the cache nor the journal looks.
        let is_readable = self.grpc != Some(Flavor::Web) && !self.is_replay;
        match self.role {
            Role::Read if settings.caches() && is_readable => {
                let cache = &self.tier.shared().cache;
                let key = CacheKey::of(&self.tier, request, self.side)?;
                let look_up = |key| Lookup::new(cache, key, settings.max_stale, request.headers());
                self.lookup = key.map(look_up);
                if key.is_none() && settings.cache_by.is_empty() && request.method().is_safe() {
                    self.resource = Some(Resource::of(request, self.side));
                }
            }
            Role::Write => {
                #[cfg(feature = "journal")]
                if settings.writes == Writes::Defer && self.side == Side::Server && is_readable {
                    self.draft = CapturedWrite::new(&self.tier, request)?.map(Box::new);
                }
                let may_outdate = self.tier.any_caches() && self.grpc.is_none();
                self.resource = may_outdate.then(|| Resource::of(request, self.side));
            }
            Role::Read | Role::Neither => {}
        }
        if self.tier.function().load().is_some() {
            self.target = Some(Box::new((request.method().clone(), whole_uri(request))));
        }
        Ok(())
    }

    fn try_in_order(&self, sources: &[Reads], degraded: Degraded) -> Option<SubstituteFuture> {
        let grpc = self.grpc;
        let mut function = None;
        let at_hand = sources.iter().find_map(|source| match source {
            Reads::Cache => {
                let (lookup, cache) = (self.lookup.as_ref()?, &self.tier.shared().cache);
                let copy = lookup.copy(cache, degraded.cause, self.failure)?;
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

/// The URI as it was sent, also inside a nested router, but without a user name or password.
pub(crate) fn whole_uri(request: &Head) -> Uri {
    let uri = request.uri();
    let mut parts = uri.clone().into_parts();
    if request.full_path() != uri.path() {
        let query = uri.query().map(|query| format!("?{query}"));
        let whole = format!("{}{}", request.full_path(), query.unwrap_or_default());
        parts.path_and_query = PathAndQuery::try_from(whole).ok();
    }
    if uri
        .authority()
        .is_some_and(|authority| authority.as_str().contains('@'))
    {
        parts.authority = request.host().and_then(|host| host.parse().ok());
    }
    Uri::from_parts(parts).unwrap_or_default()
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
