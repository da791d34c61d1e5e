//! The handlers, and the stacks that try to protect them.

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};
use std::{hint, io, process, thread};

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
use tokio::net::TcpSocket;
use tokio::sync::Semaphore;
use tower::{BoxError, Layer, Service, ServiceBuilder, ServiceExt};
use tower_resilience::adaptive::{AdaptiveLimiterLayer, Aimd, Vegas};

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Handler {
    /// Sixteen workers that take about 20 ms, and finish abandoned work.
    Pool,
    /// Computes for 1 ms.
    Cpu,
    /// Reads the request's body, then computes for 1 ms.
    BodyThenCpu,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Stack {
    Nothing,
    /// tower's limit at 24, which suits the pool, with load shedding.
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

/// Prints its address, then serves until standard input closes.
pub(crate) async fn serve(handler: Handler, stack: Stack) -> io::Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let listener = socket.listen(4096)?;
    println!("{}", listener.local_addr()?);
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(0);
    });
    let app = protect(app(handler), stack).into_make_service();
    tokio::spawn(axum::serve(listener, app).into_future()).await?
}

fn app(handler: Handler) -> Router {
    let route = match handler {
        Handler::Pool => get(use_pool),
        Handler::Cpu => get(async || compute()),
        Handler::BodyThenCpu => post(async |_: Bytes| compute()),
    };
    Router::new().route("/", route)
}

async fn use_pool() {
    static WORKERS: Semaphore = Semaphore::const_new(16);
    let work = tokio::spawn(async {
        let _worker = WORKERS.acquire().await;
        // tokio rounds a sleep up to the next millisecond.
        tokio::time::sleep(Duration::from_millis(fastrand::u64(9..=29))).await;
    });
    work.await.expect("the worker does not panic");
}

fn compute() {
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(1) {
        hint::spin_loop();
    }
}

fn protect(app: Router, stack: Stack) -> Router {
    let shedding = ServiceBuilder::new().load_shed();
    match stack {
        Stack::Nothing => app,
        Stack::TowerTuned => errors_as_503(shedding.concurrency_limit(24).service(app)),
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
