use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use floodwall_core::{Code, Timestamp};
use floodwall_http::ResponseBody;
use http::header::{AGE, SET_COOKIE};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use http_body::Body;

use super::address::Audience;
use super::recorder::{PendingRecording, Recorder, outdates};
use super::{Cache, CacheKey, HITS, MISSES, Stored, rules, variant};
use crate::digest::Digest;
use crate::substitute::Substitute;
use crate::{Cause, TierHandle};

/// How long a copy is kept before a newer response takes its place.
const RENEW_AFTER: Duration = Duration::from_secs(1);

/// One read's dealings with the cache.
pub(crate) struct Lookup {
    key: CacheKey,
    /// The request's variant, if there were copies to say what it varies by.
    variant: Option<Digest>,
    /// Present if this request's response is to be recorded.
    recording: Option<Box<PendingRecording>>,
}

impl Lookup {
    pub(crate) fn new(cache: &Cache, key: CacheKey, headers: &HeaderMap) -> Self {
        let copies = cache.copies(&key);
        let newest = copies.as_ref().and_then(|copies| copies.first());
        Self {
            key,
            variant: newest.map(|copy| variant(&copy.varies_by, headers)),
            recording: None,
        }
    }

    /// Takes on recording the response, unless the copy is recent or another request is at it.
    pub(crate) fn offer_to_record(&mut self, tier: &TierHandle, headers: &HeaderMap) {
        let cache = &tier.shared().cache;
        let renew_after = RENEW_AFTER.min(tier.settings().max_stale / 2);
        let replaces = self.find(cache);
        let is_due = |copy: &Arc<Stored>| copy.claim(cache.clock.now(), renew_after);
        if !rules::request_forbids_storing(headers) && replaces.as_ref().is_none_or(is_due) {
            self.recording = Some(Box::new(PendingRecording {
                stamp: cache.stamp(&self.key.resource).load(Ordering::Acquire),
                renew_after,
                headers: headers.clone(),
                replaces,
            }));
        }
    }

    /// The copy to serve, if there is one that is young enough. `failure` is the service's status.
    pub(crate) fn copy(
        &self,
        tier: &TierHandle,
        cause: Cause,
        failure: Option<StatusCode>,
    ) -> Option<Substitute> {
        let (cache, max_stale) = (&tier.shared().cache, tier.settings().max_stale);
        let now = cache.clock.now();
        let found = self.find(cache);
        let usable = found.filter(|copy| copy.age(now) <= max_stale.min(copy.oldest_allowed));
        (cache.counts).increment(if usable.is_some() { HITS } else { MISSES });
        let copy = usable?;
        let mut response = copy.response.clone();
        let headers = &mut response.headers;
        headers.insert(AGE, copy.age(now).as_secs().into());
        headers.append("cache-status", cache_status(cause, failure));
        Some(response)
    }

    /// Records the service's own answer, or removes what it outdates.
    pub(crate) fn answered<B: Body<Data = Bytes>>(
        self,
        cache: &Arc<Cache>,
        code: Code,
        response: &mut Response<ResponseBody<B>>,
    ) {
        let headers = response.headers();
        let may_store =
            || self.key.audience == Audience::OneCaller || !headers.contains_key(SET_COOKIE);
        match code {
            Code::Http(410) => cache.outdate_all(&self.key.resource),
            _ if outdates(code) => cache.outdate(&self.key),
            Code::Http(200 | 203 | 204 | 304) if rules::response_forbids_reuse(headers) => {
                cache.outdate(&self.key);
            }
            Code::Http(304) if may_store() => self.renew(cache, headers),
            Code::Http(200 | 203 | 204) if may_store() => {
                if let Some(recording) = self.recording
                    && let Some(varies_by) = rules::varies_by(headers)
                {
                    let variant = variant(&varies_by, &recording.headers);
                    Recorder::attach(cache, self.key, recording, (varies_by, variant), response);
                }
            }
            _ => {}
        }
    }

    /// Renews the copy, if a 304 with these headers says that it is still right.
    fn renew(&self, cache: &Cache, headers: &HeaderMap) {
        if let Some(recording) = &self.recording
            && let Some(copy) = self.find(cache)
            && copy.is_confirmed_by(&recording.headers, headers)
        {
            let renewed = copy.renewed(headers, cache.clock.now(), recording.renew_after);
            cache.store(&self.key, recording.stamp, renewed);
        }
    }

    fn find(&self, cache: &Cache) -> Option<Arc<Stored>> {
        let copies = cache.copies(&self.key)?;
        let wanted = match &self.recording {
            Some(recording) => variant(&copies.first()?.varies_by, &recording.headers),
            None => self.variant?,
        };
        copies.iter().find(|copy| copy.variant == wanted).cloned()
    }
}

/// Says whether the request was sent on before the copy was served (RFC 9211).
fn cache_status(cause: Cause, failure: Option<StatusCode>) -> HeaderValue {
    match (cause, failure) {
        (_, Some(status)) => format!("floodwall; fwd=stale; fwd-status={}", status.as_str())
            .try_into()
            .expect("it is ASCII"),
        (Cause::Error | Cause::Timeout, None) => HeaderValue::from_static("floodwall; fwd=stale"),
        _ => HeaderValue::from_static("floodwall; hit"),
    }
}

impl Stored {
    /// Gives one request at a time the job of renewing this copy. The claim lapses, in case that
    /// request hangs.
    fn claim(&self, now: Timestamp, lasts: Duration) -> bool {
        let take = |due| (now.as_nanos() >= due).then(|| (now + lasts).as_nanos());
        (self
            .renew_at
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, take))
        .is_ok()
    }
}
