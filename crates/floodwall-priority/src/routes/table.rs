//! Finds a route by its hash, in bounded memory however many paths callers invent.

use std::ops::{Index, IndexMut};
use std::time::Duration;

use floodwall_core::__private::RouteName;
use floodwall_core::Timestamp;

use super::label::Label;
use super::route::Route;
use crate::record::{ROUTES, RouteId};

/// Work with no route, and the routes that find the table full.
pub(super) const OTHERS: RouteId = 0;
const BUCKETS: usize = 2 * ROUTES;

/// A route that has been found this often is a real one.
const OFTEN: u64 = 10;
/// A recorder of metrics keeps every label that it has ever seen.
const MOST_ESTABLISHED: usize = 1024;
/// While the table is full, a route loses its place if it has not been found twice in its first
/// moments, or if it has been idle for long. A moment is long enough while real routes lack a place.
const PROBATION: Duration = Duration::from_secs(2);
const IDLE: Duration = Duration::from_secs(120);
/// At most this many places change hands at each upkeep, since each new route gets the benefit of
/// the doubt.
const TURNOVER: usize = 2;

#[derive(Debug)]
pub(super) struct Table {
    routes: Vec<Route>,
    hashes: [u64; ROUTES],
    /// Open addressing. An empty bucket holds `OTHERS`.
    buckets: [RouteId; BUCKETS],
    /// Places to give to the next new routes.
    spare: Vec<RouteId>,
    has_overflowed: bool,
    /// How often the routes with no place had been found at the last upkeep.
    others_found: u64,
    /// How many routes have ever been established.
    established: usize,
}

impl Table {
    pub(super) fn new(now: Timestamp) -> Self {
        let mut routes = Vec::with_capacity(ROUTES);
        routes.push(Route::new(Label::new(RouteName::NONE), true, now));
        Self {
            routes,
            hashes: [0; ROUTES],
            buckets: [OTHERS; BUCKETS],
            spare: Vec::with_capacity(TURNOVER),
            has_overflowed: false,
            others_found: 0,
            established: 0,
        }
    }

    /// A `hash` of 0 is that of work with no route.
    #[inline]
    pub(super) fn find(&self, hash: u64) -> Option<RouteId> {
        let id = self.buckets[self.bucket_of(hash)];
        (id != OTHERS || hash == 0).then_some(id)
    }

    #[cold]
    pub(super) fn add(&mut self, hash: u64, route: impl FnOnce() -> Route) -> RouteId {
        if self.routes.len() < ROUTES {
            let id = self.routes.len() as RouteId;
            self.routes.push(route());
            self.hashes[usize::from(id)] = hash;
            self.buckets[self.bucket_of(hash)] = id;
            return id;
        }
        self.has_overflowed = true;
        let Some(id) = self.spare.pop().filter(|id| self[*id].in_flight == 0) else {
            return OTHERS;
        };
        (self[id], self.hashes[usize::from(id)]) = (route(), hash);
        self.buckets.fill(OTHERS);
        for id in 1..ROUTES {
            self.buckets[self.bucket_of(self.hashes[id])] = id as RouteId;
        }
        id
    }

    pub(super) fn upkeep(&mut self, now: Timestamp) {
        for route in &mut self.routes {
            if !route.is_established
                && route.counts.found >= OFTEN
                && self.established < MOST_ESTABLISHED
            {
                route.is_established = true;
                self.established += 1;
            }
        }
        self.make_room(now);
    }

    /// Picks the routes that will make way, if others have found no place.
    fn make_room(&mut self, now: Timestamp) {
        self.spare.clear();
        let found = self[OTHERS].counts.found;
        let is_crowded = std::mem::replace(&mut self.others_found, found) < found;
        if !std::mem::take(&mut self.has_overflowed) {
            return;
        }
        let idle = if is_crowded { PROBATION } else { IDLE };
        for _ in 0..TURNOVER {
            let claim = |id: RouteId| {
                let route = &self[id];
                let is_invented = route.counts.found < 2 && now.since(route.first_seen) > PROBATION;
                let is_unused = is_invented || now.since(route.last_seen) > idle;
                (is_unused && route.in_flight == 0 && !self.spare.contains(&id)).then_some((
                    !is_invented,
                    route.last_seen,
                    id,
                ))
            };
            let weakest = (1..ROUTES as RouteId).filter_map(claim).min();
            self.spare.extend(weakest.map(|(_, _, id)| id));
        }
    }

    /// The routes that have had a request.
    pub(super) fn iter(&self) -> impl Iterator<Item = &Route> + Clone {
        self.routes.iter().filter(|route| route.counts.arrived > 0)
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Route> {
        self.routes
            .iter_mut()
            .filter(|route| route.counts.arrived > 0)
    }

    /// The bucket that has `hash`, or the empty one where it would go.
    #[inline]
    fn bucket_of(&self, hash: u64) -> usize {
        let mut at = hash as usize % BUCKETS;
        while self.buckets[at] != OTHERS
            && self.hashes[usize::from(self.buckets[at]) % ROUTES] != hash
        {
            at = (at + 1) % BUCKETS;
        }
        at
    }
}

impl Index<RouteId> for Table {
    type Output = Route;

    #[inline]
    fn index(&self, id: RouteId) -> &Route {
        &self.routes[usize::from(id)]
    }
}

impl IndexMut<RouteId> for Table {
    #[inline]
    fn index_mut(&mut self, id: RouteId) -> &mut Route {
        &mut self.routes[usize::from(id)]
    }
}
