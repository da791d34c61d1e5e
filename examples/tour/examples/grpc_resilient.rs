//! A gRPC client with a fallback, retries and a breaker, whose server is down for a second.

use std::time::{Duration, Instant};

use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use floodwall::core::BoxError;
use floodwall::prelude::*;
use floodwall::retry::RetryPolicy;
use floodwall_examples::serve;
use tonic::Status;
use tonic::service::Routes;
use tonic::transport::Endpoint;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tower::ServiceBuilder;

const CHECK: &str = "/grpc.health.v1.Health/Check";

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let channel = Endpoint::new(flaky_server().await?)?.connect_lazy();

    // An empty message decodes as the status `Unknown`.
    let tier = Tier::new("health", 2)
        .read_when(path().matches(CHECK)?)
        .reads([Reads::Fallback])
        .fallback(Fallback::grpc(""));
    let degrade = DegradeConfig::new().tier(tier).build()?;
    let breaker = BreakerConfig::default()
        .consecutive_failures(4)
        .open_for(Duration::from_secs(1))
        .build()?;
    breaker.on_change(|change| println!("  the circuit is {}: {}", change.to, change.cause));

    let channel = ServiceBuilder::new()
        .layer(degrade.for_grpc_client())
        .layer(
            RetryPolicy::default()
                .grpc_methods([CHECK])
                .for_grpc_client(),
        )
        .layer(breaker.for_grpc_client())
        .service(channel);
    let mut client = HealthClient::new(channel);

    for call in 1..=12 {
        let reply = client.check(HealthCheckRequest::default()).await?;
        let source = match reply.metadata().contains_key("floodwall-degraded") {
            true => "the fallback",
            false => "the server",
        };
        println!("call {call}: {:?}, from {source}", reply.get_ref().status());
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    Ok(())
}

/// Starts a health service that fails from 0.5 s to 1.5 s, and returns its URL.
async fn flaky_server() -> std::io::Result<String> {
    let start = Instant::now();
    let outage = from_fn(move |request: Request, next: Next| async move {
        match start.elapsed().as_millis() {
            500..1500 => Status::unavailable("restarting").into_http(),
            _ => next.run(request).await,
        }
    });
    let (_, health) = tonic_health::server::health_reporter();
    let app = Routes::new(health).into_axum_router().layer(outage);
    Ok(format!("http://{}", serve(app).await?))
}
