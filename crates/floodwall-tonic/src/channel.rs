use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use floodwall_core::{BoxError, Error};
use http::{Request, Response};
use tonic::Status;
use tonic::body::Body;
use tower::util::BoxCloneSyncService;
use tower::{Service, ServiceExt};

use crate::into_status;

/// A channel behind any layers, as one type that is easy to name in a struct's field.
///
/// It boxes each call's future and response body. Errors become a [`Status`] as they do in
/// [`GrpcClient`](crate::GrpcClient), so the outermost layer can also be tower's `Timeout`.
///
/// ```
/// use floodwall_breaker::Breaker;
/// use floodwall_tonic::{BoxChannel, ForGrpcClient};
/// use tonic::transport::Channel;
/// use tonic_health::pb::health_client::HealthClient;
/// use tower::Layer;
///
/// fn client(channel: Channel) -> HealthClient<BoxChannel> {
///     let guarded = Breaker::default().for_grpc_client().layer(channel);
///     HealthClient::new(BoxChannel::new(guarded))
/// }
/// ```
#[derive(Clone, Debug)]
pub struct BoxChannel(BoxCloneSyncService<Request<Body>, Response<Body>, Status>);

impl BoxChannel {
    /// Hides the type of `channel`.
    pub fn new<S, B>(channel: S) -> Self
    where
        S: Service<Request<Body>, Response = Response<B>> + Clone + Send + Sync + 'static,
        S::Error: Into<BoxError>,
        S::Future: Send,
        B: http_body::Body<Data = Bytes> + Send + 'static,
        B::Error: Into<BoxError>,
    {
        let channel = channel
            .map_response(|response| response.map(Body::new))
            .map_err(|error| into_status(Error::new(error)));
        Self(BoxCloneSyncService::new(channel))
    }
}

impl Service<Request<Body>> for BoxChannel {
    type Response = Response<Body>;
    type Error = Status;
    type Future = Pin<Box<dyn Future<Output = Result<Response<Body>, Status>> + Send>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Status>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        self.0.call(request)
    }
}
