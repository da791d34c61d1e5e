//! The pool, the replicas in front of it, and the front ends that call those.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::convert::Infallible;
use std::f64::consts::TAU;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use floodwall::core::{Clock, Sleep, Timestamp};
use floodwall::prelude::*;
use floodwall::priority::Limit;
use futures_util::future::{LocalBoxFuture, try_join_all};
use http::{StatusCode, header::COOKIE};
use tower::{Layer, Service, ServiceExt, service_fn};

use crate::scenarios::{Scenario, Shape};

pub(crate) type Request = http::Request<String>;
type Response = http::Response<String>;
/// Sends a request to one of some servers at random, and gives the status.
pub(crate) type Servers = Rc<dyn Fn(Request) -> LocalBoxFuture<'static, StatusCode>>;

const FRONT_ENDS: usize = 3;

/// The servers that users reach. With no cohorts they have no `session`, and trust nobody.
pub(crate) fn servers(scenario: &Scenario, has_cohorts: bool, clock: &Clock) -> Servers {
    let pool = Rc::new(RefCell::new(Pool::new(scenario, clock)));
    let query = service_fn(move |_: Request| {
        let done = pool.borrow_mut().query();
        async {
            done.await;
            Ok(answer(StatusCode::OK))
        }
    });
    let admissions = |count, limit: Limit| {
        (0..count).map(move |_| {
            AdmissionConfig::new()
                .limit(limit)
                .build_with_clock(clock.clone())
                .expect("valid settings")
        })
    };
    let replicas = admissions(scenario.replicas, Limit::Adaptive);
    match (scenario.shape, has_cohorts) {
        (Shape::Purchase, true) => {
            balance(replicas.map(|it| it.session(header(COOKIE)).for_server().layer(query.clone())))
        }
        (Shape::Purchase, false) => {
            balance(replicas.map(|it| it.for_server().layer(query.clone())))
        }
        _ => {
            let trust = RankTrust::new(has_cohorts.then(|| "10.0.0.0/8".parse().expect("a range")));
            let trusted = move |head: &mut Head| trust.read(head);
            let back_end = balance(replicas.map(|it| {
                it.rank_from(trusted.clone())
                    .for_server()
                    .layer(query.clone())
            }));
            let scenario = *scenario;
            let handler = service_fn(move |_: Request| make_calls(scenario, back_end.clone()));
            let limit = if scenario.fronts_shed {
                Limit::Adaptive
            } else {
                Limit::Fixed(usize::MAX)
            };
            balance(admissions(FRONT_ENDS, limit).map(|it| it.for_server().layer(handler.clone())))
        }
    }
}

/// A front end's handler.
async fn make_calls(scenario: Scenario, back_end: Servers) -> Result<Response, Infallible> {
    let network = service_fn(|mut request: Request| {
        request
            .extensions_mut()
            .insert(SocketAddr::from(([10, 0, 0, 1], 80)));
        // Only the headers cross a network.
        let status = CallContext::default().scope(back_end(request));
        async { Ok::<_, Infallible>(answer(status.await)) }
    });
    let client = Propagate::new().for_http_client().layer(network);
    let call = async |_| {
        let status = client
            .clone()
            .oneshot(Request::default())
            .await
            .expect("it is sent")
            .status();
        status.is_success().then_some(()).ok_or(status)
    };
    let at_once = if scenario.shape == Shape::AtOnce {
        scenario.steps
    } else {
        1
    };
    for _ in 0..scenario.steps / at_once {
        if let Err(status) = try_join_all((0..at_once).map(call)).await {
            return Ok(answer(status));
        }
    }
    Ok(answer(StatusCode::OK))
}

fn balance<S, B>(servers: impl Iterator<Item = S>) -> Servers
where
    S: Service<Request, Response = http::Response<B>, Error = Infallible> + Clone + 'static,
{
    let servers: Vec<_> = servers.collect();
    Rc::new(move |request| {
        let server = servers[fastrand::usize(..servers.len())].clone();
        Box::pin(async {
            let Ok(response) = server.oneshot(request).await;
            response.status()
        })
    })
}

fn answer(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

/// Workers with an unbounded queue, which finish a query even if its caller has gone.
struct Pool {
    free_at: BinaryHeap<Reverse<Timestamp>>,
    work: Duration,
    clock: Clock,
}

impl Pool {
    fn new(scenario: &Scenario, clock: &Clock) -> Self {
        Self {
            free_at: vec![Reverse(Timestamp::EPOCH); scenario.workers].into(),
            work: scenario.work,
            clock: clock.clone(),
        }
    }

    /// Its time is log-normal, with the mean that the scenario gives.
    fn query(&mut self) -> Sleep {
        const SIGMA: f64 = 0.5;
        let normal = (-2.0 * (1.0 - fastrand::f64()).ln()).sqrt() * (TAU * fastrand::f64()).cos();
        let work = self
            .work
            .mul_f64((SIGMA * normal - SIGMA * SIGMA / 2.0).exp());
        let Reverse(free) = self.free_at.pop().expect("there are workers");
        let ends = free.max(self.clock.now()) + work;
        self.free_at.push(Reverse(ends));
        self.clock.sleep_until(ends)
    }
}
