//! A quota for each caller and method on a tonic server. The service is tonic's health check, whose
//! generated code needs no `protoc`.

use floodwall::prelude::*;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Endpoint, Server};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

#[tokio::main]
async fn main() -> Result<(), tower::BoxError> {
    let limit = RateLimit::new("2/min".parse()?).per((client_ip(), path()));
    let (_reporter, service) = tonic_health::server::health_reporter();

    let (listener, address) = floodwall_examples::listen().await?;
    let server = Server::builder()
        .layer(limit.for_server())
        .layer(Admission::default().for_server())
        .add_service(service);
    tokio::spawn(server.serve_with_incoming(TcpIncoming::from(listener)));

    let channel = Endpoint::new(format!("http://{address}"))?
        .connect()
        .await?;
    let mut client = HealthClient::new(channel);
    for _ in 0..3 {
        match client.check(HealthCheckRequest::default()).await {
            Ok(reply) => println!("{:?}", reply.get_ref().status()),
            Err(status) => println!("{:?}: {}", status.code(), status.message()),
        }
    }
    Ok(())
}
