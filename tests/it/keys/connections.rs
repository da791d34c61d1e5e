use std::net::SocketAddr;
use std::time::Duration;

use axum::extract::ConnectInfo;
use axum::serve::Listener;
use axum::{Router, routing};
use floodwall::http::ConnectionCap;
use floodwall_tests::{TestServer, listen, reqwest_client};
use tokio::net::TcpStream;
use tokio_test::{assert_pending, task};

#[tokio::test]
async fn at_the_cap_a_connection_waits_until_one_closes_or_the_cap_is_raised() {
    let cap = ConnectionCap::new(1);
    let mut listener = cap.apply(listen().await);
    let mut callers = Vec::new();
    for _ in 0..3 {
        callers.push(
            TcpStream::connect(listener.local_addr().unwrap())
                .await
                .unwrap(),
        );
    }
    let first = listener.accept().await;

    let mut second = task::spawn(listener.accept());
    assert_pending!(second.poll());
    drop(first);
    assert!(second.is_woken());
    let _second = second.await;

    let mut third = task::spawn(listener.accept());
    assert_pending!(third.poll());
    cap.set_max(2);
    assert!(third.is_woken());
    let _third = third.await;
    assert_eq!(cap.open(), 2);
}

#[tokio::test]
async fn a_capped_server_has_connect_info_and_frees_closed_connections() {
    let peer = async |ConnectInfo(peer): ConnectInfo<SocketAddr>| peer.ip().to_string();
    let app = Router::new().route("/", routing::get(peer));
    let app = app.into_make_service_with_connect_info::<SocketAddr>();
    let server = TestServer::start(|listener| async {
        axum::serve(ConnectionCap::new(1).apply(listener), app)
            .await
            .unwrap();
    })
    .await;
    for _ in 0..3 {
        let call = reqwest_client()
            .get(server.url("/"))
            .header("connection", "close");
        let answer = call.timeout(Duration::from_secs(20)).send().await.unwrap();
        assert_eq!(answer.text().await.unwrap(), "127.0.0.1");
    }
}
