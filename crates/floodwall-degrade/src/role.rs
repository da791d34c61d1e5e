//! Whether a request reads or writes.

use floodwall_core::{Pause, Side};
use floodwall_http::__private::grpc;
use floodwall_http::Head;
use http::Method;

use crate::Tier;
use crate::handle::prepared;

/// gRPC's own services, which change nothing although every call is a POST.
const STANDARD_SERVICES: [&str; 4] = [
    "grpc.health.v1.Health",
    "grpc.reflection.v1.ServerReflection",
    "grpc.reflection.v1alpha.ServerReflection",
    "grpc.channelz.v1.Channelz",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Read,
    Write,
    /// A request that changes nothing, but is no read either, such as OPTIONS.
    Neither,
}

impl Role {
    /// `is_grpc` is whether the request's content type is gRPC's.
    #[inline]
    pub(crate) fn of(
        request: &mut Head,
        tier: &Tier,
        side: Side,
        is_grpc: bool,
    ) -> Result<Self, Pause> {
        let method = request.method();
        // This opens a tunnel, such as a WebSocket over HTTP/2, which no copy or receipt can be.
        if method == Method::CONNECT {
            return Ok(Self::Neither);
        }
        // tonic runs a call whatever its method, so GET is no promise to change nothing.
        let is_disguised =
            method != Method::POST && side == Side::Server && (is_grpc || looks_like_grpc(request));
        let is_safe = method.is_safe() && !is_disguised;
        let is_read = match &tier.read_when {
            _ if is_disguised => false,
            Some(read_when) => {
                prepared(read_when.prepare(request))?.is_some() && read_when.holds(request)
            }
            None => matches!(*method, Method::GET | Method::HEAD),
        };
        Ok(match is_read {
            true => Self::Read,
            false if is_safe || (is_grpc && is_standard_call(request)) => Self::Neither,
            false => Self::Write,
        })
    }
}

/// Whether the request has a body and the path of a gRPC method, whatever it calls itself.
#[inline]
fn looks_like_grpc(request: &Head) -> bool {
    let length = request.body_len();
    if length == Some(0) {
        return false;
    }
    let Some((service, _)) = grpc::split_path(request.uri().path()) else {
        return false;
    };
    let (package, name) = service.rsplit_once('.').unzip();
    let is_capitalized = (name.unwrap_or(service)).starts_with(|c: char| c.is_ascii_uppercase());
    // A middleware can hide that a body is empty, so an unknown length needs the surer form.
    match length {
        Some(_) => package.is_some() || is_capitalized,
        None => package.is_some() && is_capitalized,
    }
}

fn is_standard_call(request: &Head) -> bool {
    grpc::split_path(request.uri().path())
        .is_some_and(|(service, _)| STANDARD_SERVICES.contains(&service))
}
