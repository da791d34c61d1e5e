//! From a request to a row of the journal, and back.

use bytes::{Buf, Bytes};
use floodwall_core::{Key, Pause, Selector};
use floodwall_http::__private::grpc;
use floodwall_http::{Attrs, Head, RANK_HEADER, client_ip};
use http::header::{CONTENT_TYPE, EXPECT};
use http::{HeaderMap, HeaderName, HeaderValue, Request, StatusCode};
use http_body_util::Full;
use uuid::Uuid;

use super::replayed::{DEFERRED_ID_HEADER, Replayed};
use crate::digest::Fields;
use crate::handle::{TierHandle, prepared};
use crate::headers::{is_credential, is_hop_by_hop, whole_uri};
use crate::journal::{Journal, OrderingKey, Write, decode, encode};
use crate::substitute::{Source, Substitute, SubstituteFuture};
use crate::{Degraded, Fallback};

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// A copy of a request, taken before the request is given away, in case it has to be deferred.
pub(crate) struct CapturedWrite {
    journal: Journal,
    lane: OrderingKey,
    is_grpc: bool,
    /// It is `None` if the body cannot be had.
    write: Option<Write>,
}

impl CapturedWrite {
    /// It is `None` if nothing would run the write.
    pub(crate) fn new(tier: &TierHandle, request: &mut Head) -> Result<Option<Self>, Pause> {
        let deferrals = &tier.shared().deferrals;
        let Some(journal) = deferrals.journal().filter(|_| deferrals.is_draining()) else {
            return Ok(None);
        };
        let lane = lane_of(tier, request)?;
        let body = tier.body(request)?;
        let attrs = request.extensions().get::<Attrs>();
        let write = body.map(|body| Write {
            id: String::new(),
            tier: tier.settings().name.clone(),
            lane,
            accepted_at: journal.clock.utc(journal.clock.now()),
            lifetime: tier.settings().expire_after,
            method: request.method().to_string(),
            uri: whole_uri(request).to_string(),
            headers: encode(kept(request.headers())),
            attrs: encode(attrs.into_iter().flat_map(Attrs::iter)),
            body,
        });
        Ok(Some(Self {
            is_grpc: grpc::Flavor::of(request.headers()).is_some(),
            journal,
            lane,
            write,
        }))
    }

    /// Whether earlier writes are waiting that this one must not overtake.
    pub(crate) fn must_queue(&self) -> bool {
        self.journal.index().has_waiting(self.lane)
    }

    /// Keeps the write, and gives its receipt only once it is on disk.
    pub(crate) fn defer(
        self,
        tier: &TierHandle,
        degraded: Option<Degraded>,
    ) -> Option<SubstituteFuture> {
        let mut write = self.write?;
        write.id = Uuid::new_v4().to_string();
        let mut receipt = match self.is_grpc {
            true => grpc_receipt(tier.settings().fallback.as_ref())?,
            false => http_receipt(&write.id),
        };
        (receipt.headers).insert(DEFERRED_ID_HEADER, write.id.parse().ok()?);
        Some(Box::pin(async move {
            let is_on_disk = self.journal.writer.append(write).await;
            is_on_disk.then_some((receipt, Source::Deferred, degraded))
        }))
    }
}

impl Write {
    /// The request to run, unless the row makes no sense.
    pub(super) fn to_request(&self) -> Option<Request<Full<Bytes>>> {
        let mut request = Request::builder().method(&*self.method).uri(&self.uri);
        for (name, value) in decode(&self.headers)? {
            request = request.header(name, value);
        }
        if !request.headers_ref()?.contains_key(IDEMPOTENCY_KEY) {
            request = request.header(IDEMPOTENCY_KEY, format!("\"{}\"", self.id));
        }
        let text = |(name, value)| Some((str::from_utf8(name).ok()?, str::from_utf8(value).ok()?));
        let attrs: Attrs = (decode(&self.attrs)?.into_iter().map(text)).collect::<Option<_>>()?;
        if !attrs.is_empty() {
            request = request.extension(attrs);
        }
        let replayed = Replayed {
            id: self.id.as_str().into(),
            tier: self.tier.clone(),
            accepted_at: self.accepted_at.into(),
        };
        request
            .extension(replayed)
            .body(Full::new(self.body.clone()))
            .ok()
    }
}

/// Requests with no single value to be ordered by share one lane.
fn lane_of(tier: &TierHandle, request: &mut Head) -> Result<OrderingKey, Pause> {
    let mut fields = Fields::default();
    fields.add(tier.name());
    let peer = client_ip();
    let attrs = request
        .extensions()
        .get::<Attrs>()
        .filter(|attrs| !attrs.is_empty());
    let selector: Option<&dyn Selector<Head>> = match (&tier.settings().order_by, attrs) {
        (Some(order_by), _) => Some(&**order_by),
        (None, None) => Some(tier.reading().client_ip.as_deref().unwrap_or(&peer)),
        (None, Some(attrs)) => {
            fields.add(encode(attrs.iter()));
            None
        }
    };
    if let Some(selector) = selector
        && prepared(selector.prepare(request))?.is_some()
    {
        let mut key = Key::new();
        if selector.select(request, &mut key).is_ok() {
            fields.key(&key);
        }
    }
    Ok((&fields.finish()[..]).get_i64())
}

/// The headers that still mean something later, less credentials.
fn kept(headers: &HeaderMap) -> impl Iterator<Item = (&HeaderName, &HeaderValue)> {
    headers.iter().filter(|&(name, _)| {
        let is_passing = name == EXPECT || name == RANK_HEADER || name == "grpc-timeout";
        name == IDEMPOTENCY_KEY
            || !(is_passing || is_credential(name) || is_hop_by_hop(name, headers))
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
