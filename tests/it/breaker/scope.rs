//! Which requests a breaker covers, and under which key.

use std::convert::Infallible;

use floodwall::breaker::{Force, State};
use floodwall::core::{Error, Missing, Mode};
use floodwall::prelude::*;
use http::{Request, Response};
use tower::{Layer, Service, ServiceExt, service_fn};

fn strict() -> BreakerConfig {
    BreakerConfig::default().consecutive_failures(1)
}

async fn failing(_: Request<String>) -> Result<Response<String>, Infallible> {
    Ok(Response::builder().status(500).body(String::new()).unwrap())
}

/// Why a request for `uri` is refused, if it is.
async fn refusal<S>(client: &S, uri: &str) -> Option<Reason>
where
    S: Service<Request<String>, Error = Error> + Clone,
{
    let request = Request::get(uri).body(String::new()).unwrap();
    let error = client.clone().oneshot(request).await.err()?;
    Some(error.rejection().unwrap().reason())
}

#[tokio::test]
async fn requests_outside_when_and_unless_are_neither_counted_nor_refused() {
    let breaker = strict().build().unwrap();
    let scoped = breaker
        .when(path().matches("/api/{*rest}").unwrap())
        .unless(path().matches("/api/health").unwrap());
    let client = scoped.for_http_client().layer(service_fn(failing));
    for state in [State::Closed, State::Open] {
        assert_eq!(refusal(&client, "/other").await, None);
        assert_eq!(refusal(&client, "/api/health").await, None);
        assert_eq!(breaker.state(), state);
        let expected = (state == State::Open).then_some(Reason::CircuitOpen);
        assert_eq!(refusal(&client, "/api/search").await, expected);
    }
    assert_eq!((breaker.stats().admitted, breaker.stats().failed), (1, 1));
}

#[tokio::test]
async fn requests_that_lack_the_key_share_a_circuit_or_pass_or_are_refused() {
    let (open, no_key) = (Some(Reason::CircuitOpen), Some(Reason::MissingKey));
    for (missing, mode, expected, failed) in [
        (Missing::Shared, Mode::Enforce, [None, open], 1),
        (Missing::Skip, Mode::Enforce, [None, None], 0),
        (Missing::Reject, Mode::Enforce, [no_key, no_key], 0),
        (Missing::Reject, Mode::Observe, [None, None], 0),
        (Missing::Reject, Mode::Off, [None, None], 0),
    ] {
        let breaker = strict().mode(mode).build().unwrap();
        let layer = breaker.per(host()).missing(missing).for_http_client();
        let client = layer.layer(service_fn(failing));
        let refusals = [refusal(&client, "/").await, refusal(&client, "/").await];
        assert_eq!(refusals, expected, "{missing:?} {mode:?}");
        assert_eq!(breaker.stats().failed, failed);
        assert_eq!(
            breaker.stats().refused,
            refusals.iter().flatten().count() as u64
        );
        assert_eq!(refusal(&client, "http://a.test/").await, None);
    }
}

#[tokio::test]
async fn forcing_it_open_spares_what_it_does_not_cover() {
    let breaker = strict().build().unwrap().per(host()).missing(Missing::Skip);
    let client = breaker.for_http_client().layer(service_fn(failing));
    breaker.force(Force::Open, None);
    assert_eq!(refusal(&client, "/").await, None);
    let refused = refusal(&client, "http://a.test/").await;
    assert_eq!(refused, Some(Reason::CircuitOpen));
}
