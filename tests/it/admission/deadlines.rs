//! `grpc-timeout`, through a real tonic client and server.

use std::time::Duration;

use floodwall::core::ManualClock;
use floodwall::prelude::*;
use floodwall::priority::AdmissionConfig;
use floodwall_tests::{Probe, TestServer, channel};
use tokio_stream::wrappers::TcpListenerStream;
use tonic::transport::Server;
use tonic::{Code, Request};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

#[tokio::test]
async fn a_call_whose_deadline_cannot_be_met_never_reaches_the_service() {
    const MINUTE: Duration = Duration::from_secs(60);
    let clock = ManualClock::new();
    let admission = AdmissionConfig::default()
        .limit(1)
        .build_with_clock(&clock)
        .unwrap();
    for _ in 0..3 {
        let _slow_work = admission.try_acquire().unwrap();
        clock.advance(2 * MINUTE);
    }
    let probe = Probe::default();
    let router = Server::builder()
        .layer(admission.for_server())
        .add_service(probe.service());
    let serve = async |listener| {
        router
            .serve_with_incoming(TcpListenerStream::new(listener))
            .await
            .unwrap()
    };
    let server = TestServer::start(serve).await;
    let call = async |timeout| {
        let mut request = Request::new(HealthCheckRequest::default());
        request.set_timeout(timeout);
        HealthClient::new(channel(&server)).check(request).await
    };

    assert_eq!(
        call(MINUTE).await.unwrap_err().code(),
        Code::DeadlineExceeded
    );
    assert_eq!(probe.calls(), 0);
    call(3 * MINUTE).await.unwrap();
}
