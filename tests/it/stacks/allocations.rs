//! Admitting a request with a known key allocates nothing, as axum does it: clone, ready, call.

use std::convert::Infallible;
use std::fmt::Debug;
use std::future::ready;
use std::net::SocketAddr;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use axum::body::Body;
use axum::extract::ConnectInfo;
use floodwall::core::Rank;
use floodwall::http::RANK_HEADER;
use floodwall::prelude::*;
use http::{Request, Response};
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};

use super::five::Five;

const CALLS: usize = 100;

/// Counts the allocations of all calls but the first two, and returns the last answer. Two answers
/// are alive at a time, and the thread makes room for a permit the first time that it needs one.
fn allocations<S, Req>(service: S, request: fn() -> Req) -> (u64, S::Response)
where
    S: Service<Req, Error: Debug> + Clone,
{
    let call = |request| {
        let answer = pin!(service.clone().oneshot(request));
        match answer.poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(answer) => answer.unwrap(),
            Poll::Pending => panic!("the request was kept waiting"),
        }
    };
    let mut requests: Vec<_> = (0..CALLS).map(|_| request()).collect();
    let [_, mut last] = [request(), request()].map(call);
    let counted =
        allocation_counter::measure(|| requests.drain(..).for_each(|request| last = call(request)));
    (counted.count_total, last)
}

fn request() -> Request<Body> {
    let peer = ConnectInfo(SocketAddr::from(([192, 0, 2, 1], 5000)));
    let request = Request::get("/pay")
        .header("x-api-key", "k".repeat(500))
        .extension(peer);
    request.body(Body::empty()).unwrap()
}

fn answer(_: Request<Body>) -> std::future::Ready<Result<Response<Page>, Infallible>> {
    ready(Ok(Response::new(Page::from(
        "a body, so that permits move into it",
    ))))
}

fn answer_ranked(request: Request<Body>) -> std::future::Ready<Result<Response<Page>, Infallible>> {
    assert_eq!(request.headers()[RANK_HEADER], "3.7");
    answer(request)
}

type Page = http_body_util::Full<bytes::Bytes>;

macro_rules! assert_no_allocation {
    ($($mechanism:expr),* $(,)?) => {$({
        let (mechanism, name) = ($mechanism, stringify!($mechanism));
        let (count, last) = allocations(mechanism.for_server().layer(service_fn(answer)), request);
        assert_eq!((count, last.status().as_u16()), (0, 200), "{name} on a server");
        let client = mechanism.for_http_client().layer(service_fn(answer_ranked));
        let (count, _) = Rank::clamped(3, 7).in_scope(|| allocations(client, request));
        assert_eq!(count, 0, "{name} on a client");
    })*};
}

#[test]
fn no_layer_allocates_to_admit_an_http_request() {
    assert_no_allocation!(
        Five::new().rate,
        Five::new().rate.per(client_ip()),
        Five::new().rate.per((header("x-api-key"), path())),
        Five::new().concurrency,
        Five::new().concurrency.per(client_ip()),
        Five::new().breaker,
        Five::new().breaker.per(path()),
        Five::new().degrade,
    );
}

#[test]
fn admission_allocates_nothing_to_admit() {
    for admission in [Five::new().admission, Admission::default()] {
        let layer = admission
            .class(1, header("x-api-key").is("gold"))
            .for_server();
        let (count, last) = allocations(layer.layer(service_fn(answer)), request);
        assert_eq!((count, last.status().as_u16()), (0, 200));
    }
}

#[test]
fn the_five_together_allocate_nothing_round_a_plain_service() {
    let five = Five::new();
    let stack = ServiceBuilder::new()
        .layer(five.rate.for_service())
        .layer(five.degrade.for_service())
        .layer(five.concurrency.for_service())
        .layer(five.breaker.for_service())
        .layer(five.admission.for_service())
        .service_fn(|()| ready(Ok::<_, Infallible>(())));
    assert_eq!(allocations(stack, || ()).0, 0);
}

#[test]
fn the_counter_sees_an_allocation() {
    let boxing = service_fn(|()| ready(Ok::<_, Infallible>(Box::new(1))));
    assert_eq!(allocations(boxing, || ()).0, CALLS as u64);
}
