//! Rate limits beside governor and tower_governor.

use std::convert::Infallible;
use std::future::ready;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZeroU32;
use std::time::Duration;

use axum::body::Body;
use axum::extract::ConnectInfo;
use floodwall::http::client_ip;
use floodwall::prelude::*;
use floodwall::rate::{Rate, RateLimit, RateLimitConfig};
use floodwall_benches::{Results, Target, Timing, interleave, serve};
use governor::{Quota, RateLimiter};
use http::{Request, Response, StatusCode};
use tower::{Layer, service_fn};
use tower_governor::GovernorLayer;
use tower_governor::governor::GovernorConfigBuilder;

/// One a minute, so that no key turns idle and is forgotten, and a burst that is never used up.
const INTERVAL: Duration = Duration::from_secs(60);
const BURST: u32 = 1_000_000;

pub(crate) fn run(results: &mut Results) {
    let (governor, layer) = ("governor", "tower_governor");
    results.time("Bare token bucket", governor, Target::AtMost(1.25), bare);
    results.time(
        "Keyed by IP, 10,000 keys",
        governor,
        Target::Faster(1.3),
        || by_ip(10_000),
    );
    results.time(
        "Keyed by IP, 1,000,000 keys",
        governor,
        Target::Faster(1.6),
        || by_ip(1_000_000),
    );
    results.time(
        "Keyed by 24-byte string, 1,000,000 keys",
        governor,
        Target::Faster(2.5),
        || by_string(1_000_000),
    );
    results.time("Per-IP layer, admit", layer, Target::Faster(1.2), || {
        per_ip_layer(BURST, StatusCode::OK)
    });
    results.time("Per-IP layer, refuse", layer, Target::Faster(10.0), || {
        per_ip_layer(1, StatusCode::TOO_MANY_REQUESTS)
    });
}

/// A limit that forgets none of a million keys.
pub(crate) fn limit(burst: u32) -> RateLimit {
    let config = RateLimitConfig::new(Rate::per_minute(1)).burst(burst.into());
    config.max_keys(2_000_000).build().unwrap()
}

pub(crate) fn quota(burst: u32) -> Quota {
    Quota::with_period(INTERVAL)
        .unwrap()
        .allow_burst(NonZeroU32::new(burst).unwrap())
}

pub(crate) fn address(index: u32) -> IpAddr {
    Ipv4Addr::from_bits((10 << 24) + index).into()
}

pub(crate) fn token(index: u32) -> String {
    format!("key-{index:020}")
}

fn bare() -> Timing {
    let ours = RateLimit::new(Rate::per_second(1_000_000_000));
    let peer = RateLimiter::direct(Quota::per_second(NonZeroU32::new(1_000_000_000).unwrap()));
    interleave(
        || assert!(ours.try_acquire().is_ok()),
        || assert!(peer.check().is_ok()),
    )
}

fn by_ip(keys: u32) -> Timing {
    let (ours, peer) = (limit(BURST), RateLimiter::keyed(quota(BURST)));
    over_keys(
        (0..keys).map(address).collect(),
        |&key| assert!(ours.try_acquire_for(key).is_ok()),
        |key| assert!(peer.check_key(key).is_ok()),
    )
}

fn by_string(keys: u32) -> Timing {
    let (ours, peer) = (limit(BURST), RateLimiter::keyed(quota(BURST)));
    over_keys(
        (0..keys).map(token).collect(),
        |key| assert!(ours.try_acquire_for(key).is_ok()),
        |key| assert!(peer.check_key(key).is_ok()),
    )
}

fn per_ip_layer(burst: u32, expected: StatusCode) -> Timing {
    let app =
        service_fn(|_: Request<Body>| ready(Ok::<_, Infallible>(Response::new(Body::empty()))));
    let ours = limit(burst).per(client_ip()).for_server().layer(app);
    let config = GovernorConfigBuilder::default()
        .period(INTERVAL)
        .burst_size(burst)
        .finish();
    let peer = GovernorLayer::<_, _, Body>::new(config.unwrap()).layer(app);
    let request = |&ip: &IpAddr| {
        let mut request = Request::new(Body::empty());
        request
            .extensions_mut()
            .insert(ConnectInfo(SocketAddr::new(ip, 443)));
        request
    };
    let keys: Vec<_> = (0..1000).map(address).collect();
    for key in &keys {
        assert_eq!(serve(&ours, request(key)).unwrap().status(), StatusCode::OK);
        assert_eq!(serve(&peer, request(key)).unwrap().status(), StatusCode::OK);
    }
    over_keys(
        keys,
        |key| assert_eq!(serve(&ours, request(key)).unwrap().status(), expected),
        |key| assert_eq!(serve(&peer, request(key)).unwrap().status(), expected),
    )
}

/// Makes every key known to both, and then times both over the same shuffled order.
fn over_keys<K: Clone>(mut keys: Vec<K>, ours: impl Fn(&K), peer: impl Fn(&K)) -> Timing {
    keys.iter().for_each(&ours);
    keys.iter().for_each(&peer);
    fastrand::Rng::with_seed(1).shuffle(&mut keys);
    // Fresh copies lie in the order they are read, as a key that has just been parsed is in cache.
    let keys = keys.clone();
    let (mut our_keys, mut peer_keys) = (keys.iter().cycle(), keys.iter().cycle());
    interleave(
        || our_keys.next().map(&ours),
        || peer_keys.next().map(&peer),
    )
}
