//! A rank follows a call from one server to the next.

use axum::Router;
use axum::body::Body;
use floodwall::core::Rank;
use floodwall::http::RankTrust;
use floodwall::prelude::*;
use floodwall::priority::Admission;
use floodwall_tests::{TestServer, get, hyper_client, text};
use http::Request;
use tower::{Layer, ServiceExt};

/// Answers with the rank that it serves the request at.
async fn back_end(trusted: &str) -> TestServer {
    let trust = RankTrust::new([trusted.parse().unwrap()]);
    let admission = Admission::default().rank_from(move |head: &mut Head| trust.read(head));
    let app = Router::new().fallback(async || Rank::current().unwrap().to_string());
    TestServer::axum(app.layer(admission.for_server())).await
}

/// Has a gold class, trusts nobody's rank, and passes on the answer of `back_end`.
async fn front_end(back_end: &TestServer) -> TestServer {
    let client = Admission::default().for_http_client().layer(hyper_client());
    let url = back_end.url("/");
    let forward = async move || text(client.oneshot(get(&url)).await.unwrap()).await;
    let admission =
        Admission::default().class(1, |head: &Head| head.headers().contains_key("x-gold"));
    TestServer::axum(
        Router::new()
            .fallback(forward)
            .layer(admission.for_server()),
    )
    .await
}

async fn rank_when_claiming_the_first(server: &TestServer, plan: &str) -> String {
    let request = Request::get(server.url("/"))
        .header("floodwall-rank", "1.1")
        .header(plan, "");
    let response = hyper_client().request(request.body(Body::empty()).unwrap());
    text(response.await.unwrap()).await
}

#[tokio::test]
async fn a_trusted_servers_rank_is_believed_and_a_caller_cannot_promote_itself() {
    let back_end = back_end("127.0.0.0/8").await;
    let front_end = front_end(&back_end).await;
    assert_eq!(
        rank_when_claiming_the_first(&front_end, "x-gold").await,
        "2.1"
    );
    assert_eq!(
        rank_when_claiming_the_first(&front_end, "x-free").await,
        "2.5"
    );
}

#[tokio::test]
async fn an_untrusted_servers_rank_is_not_believed() {
    let back_end = back_end("10.0.0.0/8").await;
    let front_end = front_end(&back_end).await;
    assert_eq!(
        rank_when_claiming_the_first(&front_end, "x-gold").await,
        "2.5"
    );
    assert_eq!(
        rank_when_claiming_the_first(&back_end, "x-gold").await,
        "2.5"
    );
}
