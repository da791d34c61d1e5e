//! Rate limits beside governor and tower_governor.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::hash::{BuildHasher, RandomState};
use std::hint::black_box;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZeroU32;
use std::time::Duration;

use axum::body::Body;
use axum::extract::ConnectInfo;
use floodwall::prelude::*;
use governor::{Quota, RateLimiter};
use http::{Request, Response, StatusCode};
use tower::{Layer, service_fn};
use tower_governor::GovernorLayer;
use tower_governor::governor::GovernorConfigBuilder;

use super::{Case, Contender, Instrument, OverKeys, serve};
use crate::Target::{AtMost, Faster};

/// One a minute, so that no key turns idle and is forgotten, and a burst that is never used up.
const INTERVAL: Duration = Duration::from_secs(60);
const BURST: u32 = 1_000_000;

pub(super) fn run(instrument: &mut impl Instrument) {
    let case = |name, target| Case {
        name,
        peer: "governor",
        target,
    };
    instrument.measure(case("Bare token bucket", AtMost(1.25)), bare);
    instrument.measure(case("Keyed by IP, 10,000 keys", Faster(1.3)), || {
        by_ip(10_000, RandomState::new())
    });
    instrument.measure(case("Keyed by IP, 1,000,000 keys", Faster(1.6)), || {
        by_ip(1_000_000, RandomState::new())
    });
    instrument.measure(
        case("Keyed by 24-byte string, 1,000,000 keys", Faster(2.5)),
        || by_string(1_000_000),
    );

    // governor's default is SipHash, and floodwall's keys are hashed by foldhash.
    let case = |name, target| Case {
        name,
        peer: "governor with foldhash",
        target,
    };
    instrument.measure(case("Same hasher, 10,000 IP keys", Faster(1.1)), || {
        by_ip(10_000, foldhash::fast::RandomState::default())
    });
    instrument.measure(case("Same hasher, 1,000,000 IP keys", Faster(1.6)), || {
        by_ip(1_000_000, foldhash::fast::RandomState::default())
    });

    let case = |name, target| Case {
        name,
        peer: "tower_governor",
        target,
    };
    instrument.measure(case("Per-IP layer, admit", Faster(1.1)), || {
        per_ip_layer(BURST, StatusCode::OK)
    });
    instrument.measure(case("Per-IP layer, refuse", Faster(10.0)), || {
        per_ip_layer(1, StatusCode::TOO_MANY_REQUESTS)
    });
}

/// A limit that forgets none of a million keys.
pub fn limit(burst: u32) -> RateLimit {
    let config = RateLimitConfig::new(Rate::per_minute(1)).burst(burst.into());
    config.max_keys(2_000_000).build().unwrap()
}

/// The same quota as [`limit`] has, for governor.
pub fn quota(burst: u32) -> Quota {
    let burst = NonZeroU32::new(burst).unwrap();
    Quota::with_period(INTERVAL).unwrap().allow_burst(burst)
}

/// A different address for each index.
pub fn address(index: u32) -> IpAddr {
    Ipv4Addr::from_bits((10 << 24) + index).into()
}

/// A different string of 24 bytes for each index.
pub fn token(index: u32) -> String {
    format!("key-{index:020}")
}

/// A request as axum gives it to a layer.
pub(super) fn request_from(ip: IpAddr) -> Request<Body> {
    let mut request = Request::new(Body::empty());
    request
        .extensions_mut()
        .insert(ConnectInfo(SocketAddr::new(ip, 443)));
    request
}

/// An app that does nothing.
pub(super) fn app(_: Request<Body>) -> Ready<Result<Response<Body>, Infallible>> {
    ready(Ok(Response::new(Body::empty())))
}

fn bare() -> (impl Contender, impl Contender) {
    let ours = RateLimit::new(Rate::per_second(1_000_000_000));
    let peer = RateLimiter::direct(Quota::per_second(NonZeroU32::new(1_000_000_000).unwrap()));
    (
        move || assert!(ours.try_acquire().is_ok()),
        move || assert!(peer.check().is_ok()),
    )
}

fn by_ip(
    keys: u32,
    hasher: impl BuildHasher + Clone + Default + Send + Sync,
) -> (impl Contender, impl Contender) {
    let (ours, peer) = (
        limit(BURST),
        RateLimiter::dashmap_with_hasher(quota(BURST), hasher),
    );
    let keys: Vec<_> = (0..keys).map(address).collect();
    (
        OverKeys::new(&keys, move |&key| {
            assert!(ours.try_acquire_for(key).is_ok())
        }),
        OverKeys::new(&keys, move |key| assert!(peer.check_key(key).is_ok())),
    )
}

fn by_string(keys: u32) -> (impl Contender, impl Contender) {
    let (ours, peer) = (limit(BURST), RateLimiter::keyed(quota(BURST)));
    let keys: Vec<_> = (0..keys).map(token).collect();
    (
        OverKeys::new(&keys, move |key| assert!(ours.try_acquire_for(key).is_ok())),
        OverKeys::new(&keys, move |key| assert!(peer.check_key(key).is_ok())),
    )
}

fn per_ip_layer(burst: u32, expected: StatusCode) -> (impl Contender, impl Contender) {
    let ours = limit(burst)
        .per(client_ip())
        .for_server()
        .layer(service_fn(app));
    let config = GovernorConfigBuilder::default()
        .period(INTERVAL)
        .burst_size(burst)
        .finish();
    let peer = GovernorLayer::<_, _, Body>::new(config.unwrap()).layer(service_fn(app));
    let keys: Vec<_> = (0..1000).map(address).collect();
    for &key in &keys {
        assert_eq!(serve(&ours, request_from(key)).status(), StatusCode::OK);
        assert_eq!(serve(&peer, request_from(key)).status(), StatusCode::OK);
    }
    (
        OverKeys::new(&keys, move |&key| {
            assert_eq!(
                black_box(&serve(&ours, request_from(key))).status(),
                expected
            );
        }),
        OverKeys::new(&keys, move |&key| {
            assert_eq!(
                black_box(&serve(&peer, request_from(key))).status(),
                expected
            );
        }),
    )
}
