//! Two routes of one axum or tonic server, one of which is flooded or gets slow uploads.
//!
//! The server and its callers share this process. For gRPC the routes are the health service's methods.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::routing::post;
use axum::serve::ListenerExt;
use bytes::Bytes;
use floodwall::prelude::*;
use floodwall::priority::Admission;
use futures_util::{StreamExt, stream};
use http::Request;
use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tonic::Status;
use tonic::transport::server::TcpIncoming;
use tonic_health::pb::health_server::{Health, HealthServer};
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};

const CALM: Duration = Duration::from_secs(3);
const DEADLINE: Duration = Duration::from_secs(1);
const UPLOADS: usize = 200;
/// An empty gRPC message.
const MESSAGE: &[u8] = &[0; 5];

/// Prints a row for each server and kind of trouble, which lasts for `length`. The flood is of `rate`
/// requests a second, and the pool and the other route are in proportion to it.
pub(crate) async fn measure(rate: u32, length: Duration) -> io::Result<()> {
    let (workers, rate) = ((rate as usize / 150).max(1), f64::from(rate));
    println!("| Server | Trouble | Healthy route answered | Other route |\n|---|---|--:|--:|");
    for (name, is_grpc) in [("axum", false), ("tonic", true)] {
        let caller = Caller::new(serve(is_grpc, workers).await?, is_grpc);
        let (healthy, flooded) = tokio::join!(
            caller.offer(false, [rate / 2.4; 2], length),
            caller.offer(true, [rate / 6.0, rate], length),
        );
        let goodput = flooded.0 / length.as_secs_f64();
        println!(
            "| {name} | a flood | {:.2}% | {goodput:.0} answers a second |",
            100.0 * healthy.0 / healthy.1
        );

        let caller = Caller::new(serve(is_grpc, workers).await?, is_grpc);
        let (healthy, uploaded) = tokio::join!(
            caller.offer(false, [50.0; 2], length),
            caller.upload(length)
        );
        println!(
            "| {name} | slow uploads | {:.2}% | {uploaded} of {UPLOADS} answered |",
            100.0 * healthy.0 / healthy.1
        );
    }
    Ok(())
}

/// One route needs a worker of a pool for about 20 ms. The other takes 1 to 50 ms, and needs none.
#[derive(Clone)]
struct App(Arc<Semaphore>);

impl App {
    /// The work is finished even if its caller has gone.
    async fn db(self) {
        let query = async move {
            let _worker = self.0.acquire().await;
            sleep(Duration::from_micros(fastrand::u64(9_000..29_000))).await;
        };
        let _ = tokio::spawn(query).await;
    }

    async fn cache() {
        sleep(Duration::from_millis(fastrand::u64(..50))).await;
    }
}

#[tonic::async_trait]
impl Health for App {
    type WatchStream = stream::Empty<Result<HealthCheckResponse, Status>>;

    async fn check(
        &self,
        _: tonic::Request<HealthCheckRequest>,
    ) -> Result<tonic::Response<HealthCheckResponse>, Status> {
        Self::cache().await;
        Ok(HealthCheckResponse::default().into())
    }

    async fn watch(
        &self,
        _: tonic::Request<HealthCheckRequest>,
    ) -> Result<tonic::Response<Self::WatchStream>, Status> {
        self.clone().db().await;
        Ok(stream::empty().into())
    }
}

async fn serve(is_grpc: bool, workers: usize) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let (address, app) = (
        listener.local_addr()?,
        App(Arc::new(Semaphore::new(workers))),
    );
    let layer = Admission::default().for_server();
    if is_grpc {
        let mut server = tonic::transport::Server::builder().layer(layer);
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        tokio::spawn(
            server
                .add_service(HealthServer::new(app))
                .serve_with_incoming(incoming),
        );
    } else {
        let router = Router::new()
            .route("/db", post(async move |_: Bytes| app.db().await))
            .route("/cache", post(async |_: Bytes| App::cache().await));
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        tokio::spawn(axum::serve(listener, router.layer(layer).into_make_service()).into_future());
    }
    Ok(address)
}

#[derive(Clone)]
struct Caller {
    server: SocketAddr,
    is_grpc: bool,
    client: Client<HttpConnector, Body>,
}

impl Caller {
    fn new(server: SocketAddr, is_grpc: bool) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let client = Client::builder(TokioExecutor::new())
            .http2_only(is_grpc)
            .build(connector);
        Self {
            server,
            is_grpc,
            client,
        }
    }

    /// Sends at the first rate while it is calm, and then at the second. Returns how many of those
    /// were answered in time, and how many there were.
    async fn offer(&self, needs_db: bool, rates: [f64; 2], length: Duration) -> (f64, f64) {
        let (mut rng, mut calls) = (fastrand::Rng::with_seed(1), JoinSet::new());
        let mut due = Instant::now();
        let trouble = due + CALM;
        while due < trouble + length {
            sleep_until(due).await;
            let call = timeout_at(due + DEADLINE, self.clone().call(needs_db, MESSAGE.into()));
            let is_measured = due >= trouble;
            calls.spawn(async move { Some(call.await == Ok(Some(()))).filter(|_| is_measured) });
            due +=
                Duration::from_secs_f64(-(1.0 - rng.f64()).ln() / rates[usize::from(is_measured)]);
        }
        let measured: Vec<bool> = calls.join_all().await.into_iter().flatten().collect();
        let answered = measured.iter().filter(|is_answered| **is_answered).count();
        (answered as f64, measured.len() as f64)
    }

    /// Starts all the uploads once the calm is over, and returns how many were answered.
    async fn upload(&self, length: Duration) -> usize {
        sleep(CALM).await;
        let mut uploads = JoinSet::new();
        for _ in 0..UPLOADS {
            let pieces = stream::iter(MESSAGE.chunks(1)).then(move |piece| async move {
                sleep(length / MESSAGE.len() as u32).await;
                Ok::<_, Infallible>(piece)
            });
            let call = Self::new(self.server, self.is_grpc).call(true, Body::from_stream(pieces));
            uploads.spawn(timeout_at(Instant::now() + length + 5 * DEADLINE, call));
        }
        uploads
            .join_all()
            .await
            .into_iter()
            .flatten()
            .flatten()
            .count()
    }

    /// `Some` if the answer is a success.
    async fn call(self, needs_db: bool, body: Body) -> Option<()> {
        let (path, content_type) = match (self.is_grpc, needs_db) {
            (true, true) => ("/grpc.health.v1.Health/Watch", "application/grpc"),
            (true, false) => ("/grpc.health.v1.Health/Check", "application/grpc"),
            (false, true) => ("/db", "application/octet-stream"),
            (false, false) => ("/cache", "application/octet-stream"),
        };
        let request = Request::post(format!("http://{}{path}", self.server));
        let request = request
            .header("content-type", content_type)
            .body(body)
            .ok()?;
        let (head, body) = self.client.request(request).await.ok()?.into_parts();
        body.collect().await.ok()?;
        let is_refused = head
            .headers
            .get("grpc-status")
            .is_some_and(|status| status != "0");
        (head.status.is_success() && !is_refused).then_some(())
    }
}
