//! One HTTP or gRPC request's way through its tier, whatever the types of the service.

use std::future::{poll_fn, ready};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use floodwall_core::{
    Call, Code, Outcome, Pause, Rank, Reason, Rejection, Side, Sleep, Timestamp, Unready,
};
#[cfg(feature = "deferred")]
use floodwall_http::__private::Unserved;
use floodwall_http::__private::grpc::Flavor;
use floodwall_http::__private::{Fault, code_of};
use floodwall_http::{Head, ResponseBody, Substituted};
use http::{Method, Response, StatusCode, Uri};
use http_body::Body;

use crate::cache::{CacheKey, CoalescedRead, Lookup, Resource, Turn};
#[cfg(feature = "deferred")]
use crate::deferred::capture::CapturedWrite;
use crate::handle::FallbackFn;
use crate::headers::whole_uri;
use crate::role::Role;
use crate::stats::Count;
use crate::substitute::{Source, Substitute, SubstituteFuture, Substitution};
use crate::switches::WRITES;
use crate::{Cause, DEGRADED_HEADER, Degraded, Fallback, Reads, TierHandle, Writes};

/// A request in its tier. It is [started](Self::start), and then hears how it is answered.
pub struct TierRequest {
    tier: TierHandle,
    side: Side,
    role: Role,
    grpc: Option<Flavor>,
    is_head: bool,
    is_deferred: bool,
    was_observed: bool,
    /// Whether the app has had it, and has not said what came of that.
    is_unsettled: bool,
    /// The status with which the service failed, if it gave one.
    failure: Option<StatusCode>,
    /// When the tier's timeout is up, or else never.
    deadline: Timestamp,
    timer: Option<Box<Sleep>>,
    substitute: Option<SubstituteFuture>,
    /// Whether the answer that the substitute would replace is a refusal.
    was_refused: bool,
    lookup: Option<Lookup>,
    /// The URI whose copies the answer may outdate, if there is no `lookup` to see to that.
    resource: Option<Resource>,
    /// Present from its start until it turns out to make a call for itself alone.
    coalesced: Option<Box<CoalescedRead>>,
    /// The method and URI, if there is a fallback function to tell.
    target: Option<Box<(Method, Uri)>>,
    #[cfg(feature = "deferred")]
    write: Option<Box<CapturedWrite>>,
}

impl TierRequest {
    /// `is_deferred` is whether the request is a deferred write that is being run.
    #[inline]
    pub fn new(tier: TierHandle, side: Side, is_deferred: bool) -> Self {
        Self {
            tier,
            side,
            role: Role::Neither,
            grpc: None,
            is_head: false,
            is_deferred,
            was_observed: false,
            is_unsettled: false,
            failure: None,
            deadline: Timestamp::MAX,
            timer: None,
            substitute: None,
            was_refused: false,
            lookup: None,
            resource: None,
            coalesced: None,
            target: None,
            #[cfg(feature = "deferred")]
            write: None,
        }
    }

    /// The rank to serve it at, unless it is in no tier.
    #[inline]
    pub fn rank(&self) -> Option<Rank> {
        match self.is_deferred {
            true => Some(Rank::LAST),
            false => self.tier.rank(),
        }
    }

    /// Gives the refusal of a request that must be kept from the service, for which a substitute may
    /// be [under way](Self::is_substituting). After a pause it must be asked again. The content type is
    /// read only if the protocol has said that it `may_be_grpc`.
    #[inline]
    pub fn start(
        &mut self,
        request: &mut Head,
        may_be_grpc: bool,
    ) -> Result<Option<Rejection>, Pause> {
        #[cfg(feature = "deferred")]
        if self.is_deferred
            && let Some(refusal) = crate::deferred::arrival::arrive(&self.tier, request)
        {
            return Ok(Some(refusal));
        }
        match self.tier.is_passive() && !self.tier.shared().off().any() {
            true => Ok(None),
            false => {
                self.grpc = may_be_grpc.then(|| Flavor::of(request.headers())).flatten();
                self.start_in_full(request)
            }
        }
    }

    /// As [`start`](Self::start), for work whose answer cannot be replaced.
    pub fn check_switches(&mut self, request: &mut Head) -> Result<Option<Rejection>, Pause> {
        let is_grpc = Flavor::of(request.headers()).is_some();
        self.role = Role::of(request, self.tier.settings(), self.side, is_grpc)?;
        let is_off = self.is_switched_off();
        // With no role, it gets no substitute.
        self.role = Role::Neither;
        let refusal = is_off.then(|| self.tier.refusal(Reason::SwitchedOff));
        Ok(refusal.inspect(|refusal| self.refused(refusal)))
    }

    /// Stops a started read that can share the call of another. After a pause it must be asked again.
    /// A refusal stands for the shared answer if that is [under way](Self::is_substituting).
    #[inline]
    pub fn coalesce(
        &mut self,
        request: &Head,
        rank: Option<Rank>,
        call: Call,
    ) -> Result<(), Unready> {
        match self.coalesced.take() {
            Some(read) => self.take_turn(read, request, rank, call),
            None => Ok(()),
        }
    }

    /// Notes that the request goes to the app. From now on it cannot be deferred.
    #[inline]
    pub fn reaches_app(&mut self) {
        self.is_unsettled = true;
        self.coalesced.iter().for_each(|read| read.admitted());
        #[cfg(feature = "deferred")]
        self.write.iter_mut().for_each(|write| write.reaches_app());
    }

    /// Notes that the request goes on to a service that may have gates. If it could be deferred, they
    /// are to say whether they refused this very request.
    #[cfg_attr(not(feature = "deferred"), expect(unused_variables))]
    pub(crate) fn goes_on(&mut self, request: &mut Head) {
        self.is_unsettled = true;
        #[cfg(feature = "deferred")]
        if self.write.is_some() {
            request.extensions_mut().insert(Unserved);
        }
    }

    /// Takes note of a gate's refusal, and starts on a substitute if the tier has one.
    pub fn refused(&mut self, refusal: &Rejection) {
        self.degrade(Cause::of(refusal, self.side), Some(refusal));
    }

    /// Counts a request that was served.
    #[inline]
    pub fn served(&self) {
        self.tier.count(Count::Live);
    }

    /// Whether `response` is good and the cache has no use for it, so that
    /// [`served`](Self::served) can stand in for [`answered`](Self::answered).
    #[inline]
    pub fn passes<B>(&self, response: &Response<B>, classified: Option<Outcome>) -> bool {
        #[cfg(feature = "deferred")]
        if self.write.is_some() {
            return false;
        }
        self.lookup.is_none()
            && self.resource.is_none()
            && self.coalesced.is_none()
            && response.extensions().get::<Rejection>().is_none()
            && !self.has_failed(response, classified)
    }

    /// Takes note of the service's answer, and of what the user's classifier says of it. For an
    /// error, that is the refusal in it, if any. It starts on a substitute for one that will not do.
    pub fn answered<B: Body<Data = Bytes>>(
        &mut self,
        answer: Result<&mut Response<ResponseBody<B>>, Option<&Rejection>>,
        classified: Option<Outcome>,
    ) {
        let (refusal, response) = match answer {
            Ok(response) => (response.extensions().get().cloned(), Some(response)),
            Err(refusal) => (refusal.cloned(), None),
        };
        match (refusal, response) {
            (Some(refusal), response) => {
                self.is_unsettled = false;
                self.check_unserved(response.map(Response::extensions_mut));
                self.refused(&refusal);
            }
            (None, Some(response)) if self.has_failed(response, classified) => {
                let is_http = matches!(code(response), Code::Http(_));
                self.failure = is_http.then(|| response.status());
                self.degrade(Some(Cause::Error), None);
            }
            (None, Some(response)) => {
                (self.substitute, self.is_unsettled) = (None, false);
                self.served();
                #[cfg(feature = "deferred")]
                self.write.iter().for_each(|write| write.answered(response));
                self.update_cache(response, classified);
                match &mut self.coalesced {
                    Some(read) if classified == Some(Outcome::Overloaded) => read.failed(),
                    Some(read) => read.answered(code(response), response),
                    None => {}
                }
            }
            (None, None) => {
                let has_failed = matches!(classified, None | Some(Outcome::Failure));
                self.degrade(has_failed.then_some(Cause::Error), None);
            }
        }
    }

    /// Whether a substitute is being made, which [`poll_substitute`](Self::poll_substitute) gives.
    #[inline]
    pub fn is_substituting(&self) -> bool {
        self.substitute.is_some()
    }

    /// Whether the service's answer must wait, for a substitute or to be [shared](Self::poll_share).
    pub fn holds_answer(&self) -> bool {
        self.is_substituting() || (self.coalesced.as_ref()).is_some_and(|read| read.is_reading())
    }

    /// Reads the service's answer for the identical reads that wait for it, if there are any.
    pub fn poll_share<B: Body<Data = Bytes>>(
        &mut self,
        cx: &mut Context<'_>,
        response: &mut Response<ResponseBody<B>>,
    ) -> Poll<()> {
        (self.coalesced.as_mut()).map_or(Poll::Ready(()), |read| read.poll_share(cx, response))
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

    fn start_in_full(&mut self, request: &mut Head) -> Result<Option<Rejection>, Pause> {
        // It has started already, and comes back from waiting for another read.
        if self.coalesced.is_some() {
            return Ok(None);
        }
        self.prepare(request)?;
        self.observe(!self.tier.is_on());
        if self.is_switched_off() {
            let refusal = self.tier.refusal(Reason::SwitchedOff);
            self.refused(&refusal);
            return Ok(Some(refusal));
        }
        #[cfg(feature = "deferred")]
        if let Some(write) = self.write.take_if(|write| write.must_queue()) {
            self.substitute = write.defer(&self.tier, None);
            self.was_refused = true;
            if self.substitute.is_none() {
                self.give_up();
            }
            return Ok(Some(self.tier.refusal(Reason::Overloaded)));
        }
        let shared = self.tier.shared();
        if let Some(lookup) = &mut self.lookup {
            if shared.off().contains(WRITES)
                && let Some(copy) = lookup.copy(&self.tier, Cause::Level, None)
            {
                let degraded = Some(self.tier.degraded(Cause::Level, None));
                self.substitute = Some(Box::pin(ready(Some((copy, Source::Cache, degraded)))));
                return Ok(Some(self.tier.refusal(Reason::SwitchedOff)));
            }
            if !self.is_head {
                lookup.offer_to_record(&self.tier, request.headers());
            }
        }
        if let Some(timeout) = self.tier.settings().timeout {
            self.deadline = shared.clock.now() + timeout;
        }
        Ok(None)
    }

    #[cold]
    fn take_turn(
        &mut self,
        mut read: Box<CoalescedRead>,
        request: &Head,
        rank: Option<Rank>,
        call: Call,
    ) -> Result<(), Unready> {
        let rank = rank.or_else(Rank::current).unwrap_or_default();
        let result = match read.turn(request, rank, call.timeout()) {
            Turn::Lead => Ok(()),
            Turn::Follow(pause) => Err(Unready::Pending(pause)),
            Turn::Alone => return Ok(()),
            Turn::TooLate => {
                return Err(Unready::Failed(self.tier.refusal(Reason::DeadlineTooShort)));
            }
            Turn::Share(answer) => {
                self.substitute = Some(Box::pin(ready(Some((answer, Source::Leader, None)))));
                return Err(Unready::Failed(self.tier.refusal(Reason::SwitchedOff)));
            }
        };
        self.coalesced = Some(read);
        result
    }

    /// Counts the request once, if an observing tier `would_degrade` it.
    fn observe(&mut self, would_degrade: bool) {
        if would_degrade && !std::mem::replace(&mut self.was_observed, true) {
            self.tier.observed();
        }
    }

    fn is_switched_off(&self) -> bool {
        let (settings, off) = (self.tier.settings(), self.tier.shared().off());
        let is_barred = self.role == Role::Write && settings.writes != Writes::Allow;
        (off.contains(settings.level) && self.tier.acts()) || (is_barred && off.contains(WRITES))
    }

    #[inline]
    fn has_failed<B>(&self, response: &Response<B>, classified: Option<Outcome>) -> bool {
        let fault = || Fault::of(code(response), response.headers(), self.side);
        let has_failed = match classified {
            Some(outcome) => outcome == Outcome::Failure,
            None => fault().is_some_and(Fault::is_outage),
        };
        has_failed && response.extensions().get::<Substituted>().is_none()
    }

    /// Without the mark, a handler has passed the refusal on. The mark goes no further out, where
    /// this request may be one that a handler has made.
    #[cfg_attr(not(feature = "deferred"), expect(unused_variables))]
    fn check_unserved(&mut self, refusal: Option<&mut http::Extensions>) {
        #[cfg(feature = "deferred")]
        if self.write.is_some()
            && refusal
                .and_then(http::Extensions::remove::<Unserved>)
                .is_none()
        {
            self.write = None;
        }
    }

    /// Starts on a substitute, unless the timeout has, or counts an answer that stands.
    fn degrade(&mut self, cause: Option<Cause>, refusal: Option<&Rejection>) {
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

    fn update_cache<B: Body<Data = Bytes>>(
        &mut self,
        response: &mut Response<ResponseBody<B>>,
        classified: Option<Outcome>,
    ) {
        if (self.lookup.is_none() && self.resource.is_none())
            || classified == Some(Outcome::Overloaded)
            || response.headers().contains_key(DEGRADED_HEADER)
        {
            return;
        }
        let (cache, code) = (&self.tier.shared().cache, code(response));
        match (self.lookup.take(), &self.resource, self.role, code) {
            (Some(lookup), ..) => lookup.answered(cache, code, response),
            (_, Some(resource), Role::Write, Code::Http(200..400 | 410))
            | (_, Some(resource), Role::Read, Code::Http(404 | 410)) => cache.outdate_all(resource),
            _ => {}
        }
    }

    /// Counts a request whose refusal or failure stands.
    fn give_up(&self) {
        match (self.was_refused, self.is_deferred) {
            // A deferred write that finds no room stays in the journal. No caller has been refused.
            (true, true) => {}
            (true, false) => self.tier.count(Count::Refused),
            (false, _) => self.tier.count(Count::Failed),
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

    /// Takes from the request all that will be needed once the service has it.
    fn prepare(&mut self, request: &mut Head) -> Result<(), Pause> {
        self.tier.used_on(self.side);
        self.is_head = request.method() == Method::HEAD;
        let settings = self.tier.settings();
        self.role = Role::of(request, settings, self.side, self.grpc.is_some())?;
        // gRPC-Web's status is inside the body, where neither the cache nor the journal looks.
        let is_readable = self.grpc != Some(Flavor::Web) && !self.is_deferred && self.tier.acts();
        match self.role {
            Role::Read if settings.shares_answers() && is_readable => {
                let cache = &self.tier.shared().cache;
                let key = CacheKey::of(&self.tier, request, self.side)?;
                let look_up = |key| Lookup::new(cache, key, request.headers());
                self.lookup = key.filter(|_| settings.caches()).map(look_up);
                self.coalesced = (key.filter(|_| settings.coalesce))
                    .and_then(|key| CoalescedRead::new(cache, &key, request));
                if key.is_none() && settings.cache_by.is_empty() && request.method().is_safe() {
                    self.resource = Some(Resource::of(request, self.side));
                }
            }
            Role::Write => {
                #[cfg(feature = "deferred")]
                if settings.writes == Writes::Defer && self.side == Side::Server && is_readable {
                    self.write = CapturedWrite::new(&self.tier, request)?.map(Box::new);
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

impl std::fmt::Debug for TierRequest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TierRequest").finish_non_exhaustive()
    }
}

/// A write that failed or was dropped may have taken effect, so later reads share no earlier call.
impl Drop for TierRequest {
    #[inline]
    fn drop(&mut self) {
        if let (Some(resource), Role::Write, true) = (&self.resource, self.role, self.is_unsettled)
        {
            self.tier.shared().cache.note_write(resource);
        }
    }
}

/// The name of the tier that deferred the request, if it is a deferred write that is being run.
#[inline]
#[cfg_attr(not(feature = "deferred"), expect(unused_variables))]
pub fn deferring_tier(request: &Head) -> Option<&str> {
    #[cfg(feature = "deferred")]
    if let Some(write) = request.extensions().get::<crate::Replayed>() {
        return Some(write.tier());
    }
    None
}

/// A gRPC call that has begun to answer is good so far.
#[inline]
fn code<B>(response: &Response<B>) -> Code {
    code_of(response).unwrap_or(Code::Http(200))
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
