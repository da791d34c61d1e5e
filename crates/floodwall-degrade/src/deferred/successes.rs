//! When each route last took a write, which tells a bad write from an outage.

use std::hash::{DefaultHasher, Hash, Hasher};

use floodwall_core::Timestamp;
use floodwall_http::Head;
use quick_cache::sync::Cache;

/// A route that is forgotten counts as down, which sets nothing aside.
const MAX_ROUTES: usize = 1024;

/// A tier, a method, and axum's route. For gRPC, or without a matched route, it is the path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Route(u64);

/// The times are UTC.
pub(super) struct Successes(Cache<Route, Timestamp>);

impl Route {
    pub(super) fn of(tier: &str, request: &Head, is_grpc: bool) -> Self {
        let route = request.route().filter(|_| !is_grpc);
        let mut hasher = DefaultHasher::new();
        (
            tier,
            request.method(),
            route.unwrap_or(request.uri().path()),
        )
            .hash(&mut hasher);
        Self(hasher.finish())
    }
}

impl Successes {
    pub(super) fn new() -> Self {
        Self(Cache::new(MAX_ROUTES))
    }

    pub(super) fn note(&self, route: Route, time: Timestamp) {
        if self.last(route) < time {
            self.0.insert(route, time);
        }
    }

    pub(super) fn last(&self, route: Route) -> Timestamp {
        self.0.get(&route).unwrap_or_default()
    }
}
