//! Before the service: whether a request may go on, and what to keep of it.

use std::future::ready;

use floodwall_core::{Call, Pause, Rank, Reason, Rejection, Unready};
#[cfg(feature = "deferred")]
use floodwall_http::__private::Unserved;
use floodwall_http::__private::grpc::Flavor;
use floodwall_http::Head;
use http::Method;

use super::TierRequest;
use crate::cache::{CacheKey, CoalescedRead, Lookup, Resource, Turn};
#[cfg(feature = "deferred")]
use crate::deferred::capture::CapturedWrite;
use crate::headers::whole_uri;
use crate::role::Role;
use crate::substitute::Source;
use crate::switches::WRITES;
use crate::{Cause, Writes};

impl TierRequest {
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

    fn is_switched_off(&self) -> bool {
        let (settings, off) = (self.tier.settings(), self.tier.shared().off());
        let is_barred = self.role == Role::Write && settings.writes != Writes::Allow;
        (off.contains(settings.level) && self.tier.acts()) || (is_barred && off.contains(WRITES))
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
                if settings.writes == Writes::Defer
                    && self.side == floodwall_core::Side::Server
                    && is_readable
                {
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
}
