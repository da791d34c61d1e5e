//! The handlers, and the stacks that try to protect them.

use std::net::SocketAddr;
use std::time::{Duration, Instant};
use std::{hint, io};

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use bytes::Bytes;
use clap::ValueEnum;
use floodwall::prelude::*;
use floodwall::priority::Admission;
use http::StatusCode;
use little_loadshedder::{LoadShedLayer, LoadShedResponse};
use tokio::net::TcpListener;
use tower::{BoxError, Layer, Service, ServiceBuilder, ServiceExt};
use tower_resilience::adaptive::{AdaptiveLimiterLayer, Aimd, Vegas};

use crate::pool;

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Handler {
    /// Asks the pool, which is another process that all the servers share.
    Pool,
    /// Computes for 1 ms.
    Cpu,
    /// Reads the request's body, then computes for 1 ms.
    BodyThenCpu,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Stack {
    Nothing,
    /// tower's limit, with load shedding, at each server's share of the 24 that suits the pool.
    TowerTuned,
    /// tower-resilience's Vegas at its defaults, with load shedding.
    Vegas,
    /// tower-resilience's AIMD at its defaults, with load shedding.
    Aimd,
    /// With a target of 100 ms.
    LittleLoadshedder,
    /// `Admission` at its defaults, with one class.
    Floodwall,
}

/// One of several servers that are alike.
#[derive(Clone, Copy)]
pub(crate) struct Server {
    pub(crate) handler: Handler,
    pub(crate) stack: Stack,
    pub(crate) replicas: usize,
    pub(crate) pool: SocketAddr,
}

impl Server {
    pub(crate) async fn serve(self, listener: TcpListener) -> io::Result<()> {
        let route = match self.handler {
            Handler::Pool => {
                let pool = pool::Client::connect(self.pool).await?;
                get(async move || pool.query().await)
            }
            Handler::Cpu => get(async || compute()),
            Handler::BodyThenCpu => post(async |_: Bytes| compute()),
        };
        let app = protect(Router::new().route("/", route), self.stack, self.replicas);
        tokio::spawn(axum::serve(listener, app.into_make_service()).into_future()).await?
    }
}

fn compute() {
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(1) {
        hint::spin_loop();
    }
}

fn protect(app: Router, stack: Stack, replicas: usize) -> Router {
    let shedding = ServiceBuilder::new().load_shed();
    match stack {
        Stack::Nothing => app,
        Stack::TowerTuned => {
            let share = 24_usize.div_ceil(replicas);
            errors_as_503(shedding.concurrency_limit(share).service(app))
        }
        Stack::Vegas => {
            let vegas = Vegas::builder().build().expect("the defaults are valid");
            errors_as_503(
                shedding
                    .layer(AdaptiveLimiterLayer::new(vegas))
                    .service(app),
            )
        }
        Stack::Aimd => {
            let aimd = Aimd::builder().build().expect("the defaults are valid");
            errors_as_503(shedding.layer(AdaptiveLimiterLayer::new(aimd)).service(app))
        }
        Stack::LittleLoadshedder => {
            let shedder = LoadShedLayer::new(0.05, Duration::from_millis(100)).layer(app);
            errors_as_503(ServiceExt::<Request>::map_result(
                shedder,
                |result| match result {
                    Ok(LoadShedResponse::Inner(response)) => Ok(response),
                    _ => Err(BoxError::from("overloaded")),
                },
            ))
        }
        Stack::Floodwall => {
            let is_gold = |head: &Head| {
                head.headers()
                    .get("x-plan")
                    .is_some_and(|plan| plan == "gold")
            };
            app.layer(Admission::default().class(1, is_gold).for_server())
        }
    }
}

fn errors_as_503<S>(service: S) -> Router
where
    S: Service<Request<Body>, Response = Response, Error = BoxError, Future: Send>,
    S: Clone + Send + Sync + 'static,
{
    Router::new().fallback(move |request: Request| {
        let answer = service.clone().oneshot(request);
        async {
            answer
                .await
                .unwrap_or_else(|_| StatusCode::SERVICE_UNAVAILABLE.into_response())
        }
    })
}
