//! Requests in flight, by the same keys as a rate limit's.

use axum::Router;
use axum::body::Body;
use floodwall::concurrency::ConcurrencyLimit;
use floodwall::http::{client_ip, header, json};
use floodwall::prelude::*;
use tower::ServiceExt;

use super::support::{from_peer, post};

fn hello() -> Router {
    Router::new().fallback(async || "hello")
}

#[tokio::test]
async fn a_client_holds_its_slot_until_its_response_ends() {
    let app = hello().layer(ConcurrencyLimit::new(1).per(client_ip()).for_server());
    let call = async |peer| app.clone().oneshot(from_peer(peer, &[])).await.unwrap();
    let unread = call("2001:db8::1").await;
    assert!(unread.status().is_success());
    assert!(!call("2001:db8::2").await.status().is_success());
    assert!(call("192.0.2.1").await.status().is_success());
    drop(unread);
    assert!(call("2001:db8::2").await.status().is_success());
}

#[tokio::test]
async fn a_key_can_come_from_the_body_and_repeating_a_header_is_no_way_round() {
    let limit = ConcurrencyLimit::new(1).per(json("/user"));
    let app = hello().layer(limit.when(header("x-job").is("export")).for_server());
    let call = async |user: &str| {
        let mut request = post(Body::from(format!(r#"{{"user":"{user}"}}"#)));
        for job in ["other", "export"] {
            request.headers_mut().append("x-job", job.parse().unwrap());
        }
        app.clone().oneshot(request).await.unwrap()
    };
    let _unread = call("ada").await;
    assert!(!call("ada").await.status().is_success());
    assert!(call("bob").await.status().is_success());
}
