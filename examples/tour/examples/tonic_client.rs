//! A breaker round a tonic channel: once the server has failed three times, calls fail at once.

use axum::Router;
use axum::http::StatusCode;
use floodwall::prelude::*;
use tonic::transport::Endpoint;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tower::ServiceBuilder;

#[tokio::main]
async fn main() -> Result<(), tower::BoxError> {
    let proxy_with_no_backend = Router::new().fallback(StatusCode::BAD_GATEWAY);
    let address = floodwall_examples::serve(proxy_with_no_backend).await?;

    let breaker = BreakerConfig::default().consecutive_failures(3).build()?;
    let channel = Endpoint::new(format!("http://{address}"))?.connect_lazy();
    let channel = ServiceBuilder::new()
        .layer(breaker.for_grpc_client())
        .service(channel);
    let mut client = HealthClient::new(channel);

    for _ in 0..5 {
        let Err(status) = client.check(HealthCheckRequest::default()).await else {
            continue;
        };
        match Rejection::find(&status) {
            Some(rejection) => println!("{:?}, not sent: {rejection}", status.code()),
            None => println!("{:?}, from the server", status.code()),
        }
    }
    Ok(())
}
