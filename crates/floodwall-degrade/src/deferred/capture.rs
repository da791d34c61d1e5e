//! From a request to a write in the journal.

use std::sync::{Arc, OnceLock};

use floodwall_core::{Code, Key, Pause, Selector};
use floodwall_http::__private::{DEFERRED_ID_HEADER, code_of, grpc, is_ours};
use floodwall_http::{Attrs, Head, client_ip};
use futures_util::FutureExt;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use uuid::Uuid;

use super::context::Context;
use super::deferrals::Setup;
use super::order::Place;
use super::successes::Route;
use super::{credentials, lane};
use crate::handle::{TierHandle, prepared};
use crate::headers::whole_uri;
use crate::journal::write::{OrderingKey, Write, encode};
use crate::substitute::{Source, Substitute, SubstituteFuture};
use crate::switches::WRITES;
use crate::{Degraded, Fallback};

/// A copy of a request, taken before the request is given away, in case it has to be deferred.
pub(crate) struct CapturedWrite {
    setup: Arc<Setup>,
    must_queue: bool,
    is_grpc: bool,
    route: Route,
    /// With its credentials. It is `None` if the body cannot be had, or nothing would run it.
    write: Option<(Write, Vec<u8>)>,
}

/// In the extensions of a request that has waited for the journal to say whether it must queue.
#[derive(Clone, Default)]
struct MustQueue(Arc<OnceLock<bool>>);

impl CapturedWrite {
    /// It is `None` if the journal has no say in the write.
    pub(crate) fn new(tier: &TierHandle, request: &mut Head) -> Result<Option<Self>, Pause> {
        let deferrals = &tier.shared().deferrals;
        let accepts = deferrals.accepts();
        let has_say = |setup: &Arc<Setup>| accepts || setup.journal.storage.is_shared();
        let Some(setup) = deferrals.setup().filter(has_say) else {
            return Ok(None);
        };
        let body = tier.body(request)?.filter(|_| accepts);
        let place = place_of(tier, request)?;
        let must_queue = must_queue(tier, &setup, place, request)?;
        let write = body.map(|body| {
            let (headers, secrets) = credentials::split_headers(request.headers());
            let attrs = request.extensions().get::<Attrs>();
            let write = Write {
                id: String::new(),
                tier: tier.settings().name.clone(),
                lane: place.lane,
                caller: place.caller,
                accepted_at: setup.journal.now(),
                lifetime: tier.settings().expire_after,
                method: request.method().to_string(),
                uri: credentials::without_credentials(&whole_uri(request).to_string()),
                headers,
                attrs: encode(attrs.into_iter().flat_map(Attrs::iter)),
                context: Context::of(request, place.legacy_key).encode(),
                body,
            };
            (write, secrets)
        });
        let is_grpc = grpc::Flavor::of(request.headers()).is_some();
        Ok(Some(Self {
            route: Route::of(tier.name(), request, is_grpc),
            is_grpc,
            setup,
            must_queue,
            write,
        }))
    }

    /// Whether earlier writes may be waiting that this one must not overtake.
    pub(crate) fn must_queue(&self) -> bool {
        self.must_queue
    }

    /// From now on it cannot be deferred.
    pub(crate) fn reaches_app(&mut self) {
        self.write = None;
    }

    /// Notes the app's answer. A good one shows that the route has no outage.
    pub(crate) fn answered<B>(&self, response: &Response<B>) {
        let code = code_of(response);
        let is_good = matches!(code, None | Some(Code::Http(200..400) | Code::Grpc(0)));
        if is_good && !is_ours(response.extensions()) {
            (self.setup.successes).note(self.route, self.setup.journal.now());
        }
    }

    /// Keeps the write, and gives its receipt only once it is stored.
    pub(crate) fn defer(
        self,
        tier: &TierHandle,
        degraded: Option<Degraded>,
    ) -> Option<SubstituteFuture> {
        let (mut write, secrets) = self.write?;
        let id = Uuid::new_v4().to_string();
        let mut receipt = match self.is_grpc {
            true => grpc_receipt(tier.settings().fallback.as_ref())?,
            false => http_receipt(&id),
        };
        (receipt.headers).insert(DEFERRED_ID_HEADER, id.parse().ok()?);
        write.id.clone_from(&id);
        if !lane::is_ordered(write.lane.scheme) {
            write.lane.key = lane::stripe(write.caller, self.setup.next_stripe());
        }
        Some(Box::pin(async move {
            self.setup.credentials.remember(&id, secrets);
            if self.setup.journal.storage.append(write).await {
                return Some((receipt, Source::Deferred, degraded));
            }
            self.setup.credentials.forget(&id);
            None
        }))
    }
}

fn place_of(tier: &TierHandle, request: &mut Head) -> Result<Place, Pause> {
    let (settings, peer) = (tier.settings(), client_ip());
    let address: &dyn Selector<Head> = tier.reading().client_ip.as_deref().unwrap_or(&peer);
    let order_by = (settings.order_by.as_ref()).and_then(|order_by| order_by.selector.as_deref());
    let has_attrs = (request.extensions().get::<Attrs>()).is_some_and(|attrs| !attrs.is_empty());
    let mut ready = [Some(address).filter(|_| !has_attrs), order_by];
    for selector in &mut ready {
        let outcome = selector.map(|selector| prepared(selector.prepare(request)));
        *selector = selector.filter(|_| matches!(outcome, Some(Ok(Some(())))));
        outcome.transpose()?;
    }
    let request = &*request;
    let [address, value] = ready.map(|selector| {
        let mut key = Key::new();
        selector?.select(request, &mut key).ok().map(|()| key)
    });
    let attrs = request.extensions().get::<Attrs>().filter(|_| has_attrs);
    let caller = attrs.map_or_else(|| lane::of_value("ip", address.as_ref()), lane::of_attrs);
    let (key, legacy_key) = match order_by {
        Some(_) => (
            lane::of_value("order_by", value.as_ref()),
            lane::legacy_key(tier.name(), None, value.as_ref()),
        ),
        None => (
            caller,
            lane::legacy_key(tier.name(), attrs, address.as_ref()),
        ),
    };
    let scheme = lane::scheme(settings);
    Ok(Place {
        lane: OrderingKey { key, scheme },
        caller,
        legacy_key,
    })
}

/// A shared journal can take a moment to answer. If it cannot tell, the write must not go ahead.
fn must_queue(
    tier: &TierHandle,
    setup: &Arc<Setup>,
    place: Place,
    request: &mut Head,
) -> Result<bool, Pause> {
    if let Some(answer) = request.extensions_mut().remove::<MustQueue>() {
        return Ok(answer.0.get() != Some(&false));
    }
    if !lane::is_ordered(place.lane.scheme) {
        return Ok(false);
    }
    if !tier.is_on() || tier.shared().off().contains(WRITES) {
        // It will be deferred in any case.
        return Ok(true);
    }
    let setup = Arc::clone(setup);
    let mut asked = Box::pin(async move {
        match place.ahead(&setup, u64::MAX).await {
            Ok(ahead) => ahead.has_waiting || ahead.overtake(&setup, u64::MAX).await.is_err(),
            Err(_) => !setup.journal.storage.allows_on_error(),
        }
    });
    (&mut asked).now_or_never().ok_or_else(|| {
        let answer = MustQueue::default();
        request.extensions_mut().insert(answer.clone());
        Pause::new(async move { _ = answer.0.set(asked.await) })
    })
}

fn http_receipt(id: &str) -> Substitute {
    let body = format!(r#"{{"id":"{id}","status":"deferred"}}"#);
    let mut receipt = Substitute::new(StatusCode::ACCEPTED, body.into());
    let json = HeaderValue::from_static("application/json");
    receipt.headers.insert(CONTENT_TYPE, json);
    receipt
}

/// gRPC has no 202, so the call ends well, with the tier's fallback or else an empty message.
fn grpc_receipt(fallback: Option<&Fallback>) -> Option<Substitute> {
    let message = fallback.and_then(Fallback::to_grpc);
    (message.filter(|message| message.trailers.is_some())).or_else(|| Substitute::grpc_message(&[]))
}
