//! Layers round a plain service, beside tower's and tower-resilience's.

use std::future::{Ready, ready};
use std::hint::black_box;
use std::io;
use std::time::Duration;

use floodwall::prelude::*;
use tower::{Service, ServiceBuilder};
use tower_resilience::bulkhead::BulkheadLayer;
use tower_resilience::circuitbreaker::CircuitBreakerLayer;
use tower_resilience::ratelimiter::RateLimiterLayer;

use super::{Case, Contender, Instrument, serve};
use crate::Target::{AtMost, Faster};

const SLOTS: usize = 1000;
const PER_SECOND: u32 = 1_000_000_000;

pub(super) fn run(instrument: &mut impl Instrument) {
    let case = |name, peer, target| Case { name, peer, target };
    instrument.measure(
        case("Fixed concurrency layer", "tower", AtMost(1.15)),
        concurrency,
    );
    instrument.measure(
        case("Closed breaker layer", "tower-resilience", Faster(3.0)),
        breaker,
    );
    instrument.measure(
        case(
            "Rate + concurrency + breaker",
            "tower-resilience",
            Faster(5.0),
        ),
        three,
    );
}

fn no_op(number: u64) -> Ready<io::Result<u64>> {
    ready(Ok(black_box(number)))
}

/// tower-resilience's timers need a runtime to be there, so both sides run inside one.
struct InRuntime<S> {
    runtime: tokio::runtime::Runtime,
    service: S,
}

impl<S: Service<u64, Response = u64> + Clone + Sync> Contender for InRuntime<S> {
    fn caller(&self, _: usize) -> impl FnMut() {
        // Leaked, since a thread's guards must be dropped in the reverse of the order they came in.
        Box::leak(Box::new(self.runtime.enter()));
        || assert_eq!(serve(&self.service, 7), 7)
    }
}

fn calling<S: Service<u64, Response = u64> + Clone + Sync>(service: S) -> impl Contender {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    InRuntime { runtime, service }
}

fn concurrency() -> (impl Contender, impl Contender) {
    let ours = ServiceBuilder::new().layer(ConcurrencyLimit::new(SLOTS).for_service());
    let peer = ServiceBuilder::new().load_shed().concurrency_limit(SLOTS);
    (
        calling(ours.service_fn(no_op)),
        calling(peer.service_fn(no_op)),
    )
}

fn breaker() -> (impl Contender, impl Contender) {
    let ours = ServiceBuilder::new().layer(Breaker::default().for_service());
    let peer = ServiceBuilder::new().layer(CircuitBreakerLayer::builder().build().unwrap());
    (
        calling(ours.service_fn(no_op)),
        calling(peer.service_fn(no_op)),
    )
}

fn three() -> (impl Contender, impl Contender) {
    let ours = ServiceBuilder::new()
        .layer(RateLimit::new(Rate::per_second(PER_SECOND.into())).for_service())
        .layer(ConcurrencyLimit::new(SLOTS).for_service())
        .layer(Breaker::default().for_service());
    let rate = RateLimiterLayer::builder()
        .limit_for_period(PER_SECOND as usize)
        .refresh_period(Duration::from_secs(1))
        .timeout_duration(Duration::ZERO);
    let slots = BulkheadLayer::builder()
        .max_concurrent_calls(SLOTS)
        .reject_when_full();
    let peer = ServiceBuilder::new()
        .layer(rate.build().unwrap())
        .layer(slots.build().unwrap())
        .layer(CircuitBreakerLayer::builder().build().unwrap());
    (
        calling(ours.service_fn(no_op)),
        calling(peer.service_fn(no_op)),
    )
}
