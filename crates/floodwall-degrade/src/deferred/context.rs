//! What is stored of a request besides its head and body.

use std::net::IpAddr;

use floodwall_http::Head;

use crate::journal::write::{decode, encode};

/// A write from a file of version 1 has none.
#[derive(Clone, Debug, Default)]
pub(super) struct Context {
    /// The pattern that axum's router matched.
    route: Option<String>,
    /// How many bytes nested routers had taken off the path, or added to it.
    nesting: i64,
    /// For limits that go by address.
    pub(super) peer: Option<IpAddr>,
    pub(super) legacy_key: u64,
}

impl Context {
    pub(super) fn of(request: &Head, legacy_key: u64) -> Self {
        Self {
            route: request.route().map(Into::into),
            nesting: nesting(request),
            peer: request.peer_ip(),
            legacy_key,
        }
    }

    pub(super) fn has_route(&self) -> bool {
        self.route.is_some()
    }

    /// Whether the router has sent `replay` where it sent the write, as far as can be told when a
    /// deploy may have renamed a route or moved it into a nested router.
    pub(super) fn is_routed_like(&self, replay: &Head) -> bool {
        let is_catch_all = |route: &str| route.contains("{*");
        match (self.route.as_deref(), replay.route()) {
            (Some(then), Some(now)) if then == now => true,
            (Some(then), Some(now)) if is_catch_all(now) && !is_catch_all(then) => false,
            (Some(_), None) => false,
            _ => self.nesting == nesting(replay),
        }
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let pairs = [
            ("lane", Some(self.legacy_key.to_be_bytes().to_vec())),
            ("route", self.route.clone().map(String::into_bytes)),
            ("peer", self.peer.map(|peer| peer.to_string().into_bytes())),
            (
                "nesting",
                (self.nesting != 0).then(|| self.nesting.to_be_bytes().to_vec()),
            ),
        ];
        encode((pairs.into_iter()).filter_map(|(name, value)| Some((name, value?))))
    }

    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let mut context = Self::default();
        for (name, value) in decode(bytes).filter(|pairs| !pairs.is_empty())? {
            match name {
                b"lane" => context.legacy_key = u64::from_be_bytes(value.try_into().ok()?),
                b"route" => context.route = Some(str::from_utf8(value).ok()?.into()),
                b"peer" => context.peer = str::from_utf8(value).ok()?.parse().ok(),
                b"nesting" => context.nesting = i64::from_be_bytes(value.try_into().ok()?),
                _ => {}
            }
        }
        Some(context)
    }
}

fn nesting(request: &Head) -> i64 {
    request.full_path().len() as i64 - request.uri().path().len() as i64
}
