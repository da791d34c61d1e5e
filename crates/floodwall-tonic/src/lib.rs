//! floodwall's layers for tonic clients. Servers need only `for_server()`.
//!
//! [`ForGrpcClient`] gives every mechanism a layer to put round a `Channel`. The result is `Clone`,
//! and generated clients accept it. [`BoxChannel`] gives any stack of such layers a short name.
//!
//! ```
//! use floodwall_breaker::{Breaker, Force};
//! use floodwall_core::{BoxError, Rejection};
//! use floodwall_tonic::ForGrpcClient;
//! use tonic::transport::Channel;
//! use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
//! use tower::Layer;
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
//! let breaker = Breaker::default();
//! let channel = Channel::from_static("http://127.0.0.1:50051").connect_lazy();
//! let mut client = HealthClient::new(breaker.for_grpc_client().layer(channel));
//!
//! // While the circuit is open, calls fail at once and nothing is sent.
//! breaker.force(Force::Open, None);
//! let status = client.check(HealthCheckRequest::default()).await.unwrap_err();
//! assert_eq!(status.code(), tonic::Code::Unavailable);
//! assert!(Rejection::find(&status).is_some());
//! # Ok(()) }
//! ```

mod channel;
mod resend;

use std::sync::Arc;
use std::time::Duration;

use floodwall_core::{BoxError, Call, Error, Mechanism, Outcome, Permit, Protocol, Rejection};
use floodwall_http::__private::grpc;
use floodwall_http::{Head, HttpClient, ResponseBody};
use http::{Request, Response};
use http_body::Body;
use tonic::{Code, Status};
use tower::timeout::error::Elapsed;

pub use self::channel::BoxChannel;

/// Adds [`for_grpc_client`](Self::for_grpc_client) to every mechanism.
pub trait ForGrpcClient: Mechanism {
    /// A layer for a tonic `Channel`. See [`GrpcClient`] for how it refuses.
    fn for_grpc_client(&self) -> Self::Layer<GrpcClient> {
        self.layer_for(GrpcClient::new())
    }
}

impl<M: Mechanism> ForGrpcClient for M {}

/// The protocol of tonic clients.
///
/// A refusal is a [`Status`]: `RESOURCE_EXHAUSTED` for quota and overload, `UNAVAILABLE` for an open
/// circuit. Its source is the [`Rejection`], so [`Rejection::find`] tells it from a server's reply.
/// The expiry of a tower `Timeout` further in is `DEADLINE_EXCEEDED`.
///
/// To change how answers are judged, convert from an [`HttpClient`] that has those settings.
#[derive(Clone, Debug, Default)]
pub struct GrpcClient(HttpClient);

impl GrpcClient {
    /// The protocol that `for_grpc_client()` uses.
    pub const fn new() -> Self {
        Self(HttpClient::new())
    }
}

impl From<HttpClient> for GrpcClient {
    fn from(client: HttpClient) -> Self {
        Self(client)
    }
}

impl<ReqBody, ResBody, E> Protocol<Request<ReqBody>, Response<ResBody>, E> for GrpcClient
where
    ReqBody: Body + 'static,
    ResBody: Body,
    E: Into<BoxError>,
{
    type View = Head;
    type Response = Response<ResponseBody<ResBody>>;
    type Error = Status;

    const INSPECTOR: floodwall_core::__private::Inspector<Head> = floodwall_http::__private::SENT;

    #[inline]
    fn view(request: &mut Request<ReqBody>) -> &mut Head {
        Head::of_mut(request)
    }

    #[inline]
    fn begin(&mut self, request: &mut Request<ReqBody>) -> Call {
        Protocol::<_, Response<ResBody>, E>::begin(&mut self.0, request)
    }

    fn waited(&self, request: &mut Request<ReqBody>, waited: Duration) {
        Protocol::<_, Response<ResBody>, E>::waited(&self.0, request, waited);
    }

    #[inline]
    fn classify(&self, response: Option<&Response<ResBody>>) -> Option<Outcome> {
        Protocol::<Request<ReqBody>, _, E>::classify(&self.0, response)
    }

    fn map_error(&self, error: E) -> Status {
        into_status(Error::new(error))
    }

    fn rejection_in(status: &Status) -> Option<&Rejection> {
        Rejection::find(status)
    }

    fn reject(&self, rejection: Rejection) -> Result<Self::Response, Status> {
        Err(into_status(rejection.into()))
    }

    #[inline]
    fn complete(
        &self,
        result: Result<Response<ResBody>, E>,
        permit: Permit,
    ) -> Result<Self::Response, Status> {
        Protocol::<Request<ReqBody>, _, _>::complete(&self.0, result, permit).map_err(into_status)
    }
}

fn into_status(error: Error) -> Status {
    match error {
        Error::Rejected(rejection) => {
            let code = Code::from_i32(grpc::refusal_code(rejection.reason()).into());
            let mut status = Status::new(code, rejection.to_string());
            status.set_source(Arc::new(rejection));
            status
        }
        Error::Inner(error) if error.is::<Elapsed>() => {
            let mut status = Status::deadline_exceeded(error.to_string());
            status.set_source(error.into());
            status
        }
        Error::Inner(error) => Status::from_error(error),
        error => Status::from_error(error.into()),
    }
}
