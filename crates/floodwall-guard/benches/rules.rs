//! What a request costs under 10 rules and under 1,000, of which 3 match, and how fast `Replay` is.
//!
//! Run it with `cargo bench -p floodwall-guard`.

use std::convert::Infallible;
use std::future::ready;
use std::hint::black_box;
use std::net::SocketAddr;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use floodwall_core::Timestamp;
use floodwall_guard::{Check, Guard, Replay};
use floodwall_http::ForHttp;
use http::{Request, Response};
use tower::{Layer, Service, ServiceExt, service_fn};

const ROUNDS: usize = 41;
const BATCH: u32 = 2000;

/// A name, the `when` of the rules for item `#`, and a request for item 1.
const KINDS: [(&str, &str, &str, &str); 4] = [
    ("literal paths", "path = '/api/item#'", "/api/item1", ""),
    (
        "path patterns",
        "path = '/api/{version}/item#/{id}', method = 'POST'",
        "/api/v1/item1/7",
        "",
    ),
    ("headers", "'header:x-item' = 'item#'", "/", ""),
    (
        "campaigns",
        "path = '/campaign', 'json:/id' = 'item#'",
        "/campaign",
        r#"{"id":"item1"}"#,
    ),
];

fn main() {
    for (name, when, uri, body) in KINDS {
        let guards = [10, 1000].map(|rules| Guard::from_toml(&policy(rules, when)).unwrap());
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..ROUNDS {
            for (guard, times) in guards.iter().zip(&mut times) {
                times.push(serve(guard, &request(uri, body)));
            }
        }
        let charged = guards[1]
            .stats()
            .limits
            .into_iter()
            .filter(|limit| limit.rate.admitted > 0);
        assert_eq!(charged.count(), 3);
        let [few, many] = times.map(median);
        let ratio = many.as_secs_f64() / few.as_secs_f64();
        println!("{name}: {few:?} with 10 rules, {many:?} with 1,000, {ratio:.2} times");
    }
    println!(
        "the service alone: {:?}",
        median(
            (0..ROUNDS)
                .map(|_| time(app(), &request("/", "")))
                .collect()
        )
    );
    let none = Guard::from_toml("version = 1").unwrap();
    let times = (0..ROUNDS).map(|_| serve(&none, &request("/", "")));
    println!("no rules: {:?}", median(times.collect()));
    let one =
        Guard::from_toml("version = 1\nlimit.a = { key = 'ip', rate = '999999999/s' }").unwrap();
    let times = (0..ROUNDS).map(|_| serve(&one, &request("/", "")));
    println!("one limit by address: {:?}", median(times.collect()));
    println!("replay of that, over 1,000 addresses: {:?}", replay());
}

fn policy(rules: usize, when: &str) -> String {
    let rule = |number: usize| {
        let when = when.replace('#', &(number / 3).to_string());
        format!("limit.r{number} = {{ when = {{ {when} }}, rate = '999999999/s' }}\n")
    };
    "version = 1\n".to_owned() + &(0..rules).map(rule).collect::<String>()
}

fn request(uri: &str, body: &str) -> Request<String> {
    let request = Request::post(uri).header("x-item", "item1");
    request
        .extension(SocketAddr::from(([192, 0, 2, 1], 80)))
        .body(body.to_owned())
        .unwrap()
}

fn app() -> impl Service<Request<String>, Response = Response<String>, Error = Infallible> + Clone {
    service_fn(|_| ready(Ok(Response::new(String::new()))))
}

fn serve(guard: &Guard, request: &Request<String>) -> Duration {
    time(guard.for_server().layer(app()), request)
}

/// The time for one request: clone, `poll_ready`, `call`, await, and dropping the request.
fn time<B>(
    service: impl Service<Request<String>, Response = Response<B>> + Clone,
    request: &Request<String>,
) -> Duration {
    let requests = vec![request.clone(); BATCH as usize];
    let started = Instant::now();
    for request in requests {
        let answer =
            pin!(service.clone().oneshot(request)).poll(&mut Context::from_waker(Waker::noop()));
        assert!(
            matches!(black_box(&answer), Poll::Ready(Ok(response)) if response.status() == 200)
        );
    }
    started.elapsed() / BATCH
}

fn replay() -> Duration {
    let check = Check::from_toml("version = 1\nlimit.a = { key = 'ip', rate = '5/s' }").unwrap();
    let (mut replay, mut request, mut at) =
        (Replay::new(&check), request("/", ""), Timestamp::EPOCH);
    let round = |_| {
        let started = Instant::now();
        for number in 0..BATCH {
            at += Duration::from_micros(100);
            request
                .extensions_mut()
                .insert(SocketAddr::from(((number % 1000).to_be_bytes(), 80)));
            black_box(replay.decide(at, &mut request, |limit| drop(black_box(limit))));
        }
        started.elapsed() / BATCH
    };
    median((0..ROUNDS).map(round).collect())
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}
