//! The service: HTTP and gRPC handlers that all wait for one small pool, and now and then panic.

use std::convert::Infallible;
use std::fs::{self, File};
use std::io::Write;
use std::panic::panic_any;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use bytes::Bytes;
use floodwall::http::Attrs;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use http::StatusCode;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::sleep;
use tonic::service::Routes;
use tonic::{Response, Status};
use tonic_health::pb::health_server::{Health, HealthServer};
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};

const WORKERS: usize = 8;
const MEAN_MILLIS: u64 = 50;
/// Requests a second.
pub(crate) const CAPACITY: f64 = WORKERS as f64 * 1000.0 / MEAN_MILLIS as f64;
const WRITES_FILE: &str = "writes.log";
const SERVING: HealthCheckResponse = HealthCheckResponse { status: 1 };

/// What a handler panics with on purpose.
pub(crate) struct Planned;

/// Notes each finished write in a file, as memory must not grow with them.
#[derive(Clone)]
struct Ledger(Arc<File>);

pub(crate) fn routes(folder: &Path) -> Result<Router> {
    let mut options = File::options();
    let file = options
        .create(true)
        .append(true)
        .open(folder.join(WRITES_FILE))?;
    let ledger = Ledger(Arc::new(file));
    let grpc = Routes::new(HealthServer::new(ledger.clone())).into_axum_router();
    Ok(Router::new()
        .route("/items/{id}", get(item))
        .route("/account", get(account))
        .route("/flaky", get(flaky))
        .route("/download", get(download))
        .route("/reviews", post(review))
        .with_state(ledger)
        .merge(grpc))
}

/// Believes what the caller says about itself.
pub(crate) async fn authenticate(mut request: Request) -> Request {
    let said = |name| Some((name, request.headers().get(name)?.to_str().ok()?));
    let attrs: Attrs = ["user", "plan"].into_iter().filter_map(said).collect();
    request.extensions_mut().insert(attrs);
    request
}

/// The number of each write that has run to its end, once for each time that it did.
pub(crate) fn finished_writes(folder: &Path) -> Result<Vec<u64>> {
    let log = fs::read_to_string(folder.join(WRITES_FILE))?;
    Ok(log.lines().map(str::parse).collect::<Result<_, _>>()?)
}

/// As a database does, the pool finishes work whose caller has gone.
async fn work() {
    static POOL: Semaphore = Semaphore::const_new(WORKERS);
    let query = tokio::spawn(async {
        let _worker = POOL.acquire().await;
        let millis = fastrand::u64(MEAN_MILLIS / 2..MEAN_MILLIS * 3 / 2);
        sleep(Duration::from_millis(millis)).await;
    });
    query.await.expect("a query does not panic");
    maybe_panic();
}

fn maybe_panic() {
    if fastrand::u8(..100) == 0 {
        panic_any(Planned);
    }
}

async fn item() -> Vec<u8> {
    work().await;
    vec![b'x'; fastrand::usize(..4096)]
}

async fn account(Extension(attrs): Extension<Attrs>) -> String {
    work().await;
    attrs.get("user").unwrap_or_default().to_owned()
}

async fn flaky() -> StatusCode {
    work().await;
    match fastrand::bool() {
        true => StatusCode::OK,
        false => StatusCode::BAD_GATEWAY,
    }
}

async fn download() -> Body {
    static CHUNK: [u8; 16 << 10] = [0; 16 << 10];
    work().await;
    Body::from_stream(stream::repeat(Ok::<_, Infallible>(Bytes::from_static(
        &CHUNK,
    ))))
}

async fn review(State(ledger): State<Ledger>, Json(review): Json<Value>) {
    ledger.write(&review["number"].to_string()).await;
}

impl Ledger {
    async fn write(&self, number: &str) {
        work().await;
        let line = format!("{number}\n");
        (&*self.0)
            .write_all(line.as_bytes())
            .expect("the disk has room");
    }
}

#[tonic::async_trait]
impl Health for Ledger {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(
        &self,
        request: tonic::Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        match request.metadata().contains_key("x-write") {
            true => self.write(&request.get_ref().service).await,
            false => work().await,
        }
        Ok(Response::new(SERVING))
    }

    async fn watch(
        &self,
        _: tonic::Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        work().await;
        let updates = stream::iter(0..5).then(async |_| {
            sleep(Duration::from_millis(100)).await;
            maybe_panic();
            Ok(SERVING)
        });
        Ok(Response::new(updates.boxed()))
    }
}
