//! gRPC through tonic-health's generated client and server, so that nothing needs `protoc`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use floodwall::core::BoxError;
use futures_util::stream::{self, BoxStream, StreamExt};
use tonic::client::GrpcService;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Response, Status, Streaming};
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::health_server::{Health, HealthServer};
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};

use crate::TestServer;

const REPLY: HealthCheckResponse = HealthCheckResponse { status: 1 };

/// A gRPC service that does as each request's text says.
///
/// `"hang"` never ends, a number ends with that status code, and anything else ends well. A unary
/// call fails in its headers. A streaming call sends one message first, so it fails in its trailers.
#[derive(Clone, Debug, Default)]
pub struct Probe {
    calls: Arc<AtomicUsize>,
}

impl Probe {
    /// The service, to add to a tonic server.
    pub fn service(&self) -> HealthServer<Self> {
        HealthServer::new(self.clone())
    }

    /// Serves it with no layers.
    pub async fn serve(&self) -> TestServer {
        TestServer::axum(tonic::service::Routes::new(self.service()).into_axum_router()).await
    }

    /// How many calls have reached it.
    pub fn calls(&self) -> usize {
        self.calls.load(Ordering::SeqCst)
    }
}

async fn end(order: String) -> Result<(), Status> {
    match order.parse() {
        Ok(code @ 1..) => Err(Status::new(Code::from_i32(code), "as ordered")),
        _ if order == "hang" => std::future::pending().await,
        _ => Ok(()),
    }
}

#[tonic::async_trait]
impl Health for Probe {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        self.calls.fetch_add(1, Ordering::SeqCst);
        end(request.into_inner().service).await?;
        Ok(Response::new(REPLY))
    }

    async fn watch(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        self.calls.fetch_add(1, Ordering::SeqCst);
        let ending = stream::once(end(request.into_inner().service));
        let failure = ending.filter_map(async |ending| ending.err().map(Err));
        Ok(Response::new(
            stream::iter([Ok(REPLY)]).chain(failure).boxed(),
        ))
    }
}

/// A channel to `server` that connects on its first call.
pub fn channel(server: &TestServer) -> Channel {
    Endpoint::new(server.url("")).unwrap().connect_lazy()
}

/// Makes a unary call to a [`Probe`] through a generated client.
pub async fn ask<T>(transport: T, order: &str) -> Result<(), Status>
where
    T: GrpcService<tonic::body::Body, Error: Into<BoxError>>,
    T::ResponseBody: http_body::Body<Data = Bytes, Error: Into<BoxError> + Send> + Send + 'static,
{
    let service = order.to_owned();
    let mut client = HealthClient::new(transport);
    client.check(HealthCheckRequest { service }).await.map(drop)
}

/// Starts a streaming call to a [`Probe`] through a generated client.
pub async fn ask_stream<T>(
    transport: T,
    order: &str,
) -> Result<Streaming<HealthCheckResponse>, Status>
where
    T: GrpcService<tonic::body::Body, Error: Into<BoxError>>,
    T::ResponseBody: http_body::Body<Data = Bytes, Error: Into<BoxError> + Send> + Send + 'static,
{
    let service = order.to_owned();
    let mut client = HealthClient::new(transport);
    Ok(client
        .watch(HealthCheckRequest { service })
        .await?
        .into_inner())
}
