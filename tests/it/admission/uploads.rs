//! Under an adaptive limit, a request holds no slot while it waits for its caller's body.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::{Router, routing};
use bytes::Bytes;
use floodwall::core::{ManualClock, Rank};
use floodwall::guard::Guard;
use floodwall::prelude::*;
use floodwall::priority::{Admission, AdmissionConfig};
use floodwall_tests::{TestServer, get, hyper_client, open_body, text};
use http::{Request, Response};
use http_body_util::BodyExt;
use tokio_test::task::{Spawn, spawn};
use tower::{Layer, ServiceExt, service_fn};

/// Starts an upload to a handler that answers with the whole body.
fn upload(admission: &Admission, body: Body) -> Spawn<impl Future<Output = Option<Bytes>> + use<>> {
    let echo = service_fn(async |request: Request<Body>| {
        let whole = request.into_body().collect().await.unwrap().to_bytes();
        Ok::<_, Infallible>(Response::new(Body::from(whole)))
    });
    let answer = admission
        .for_server()
        .layer(echo)
        .oneshot(Request::new(body));
    let mut task = spawn(async { Some(answer.await.ok()?.collect().await.ok()?.to_bytes()) });
    assert!(task.poll().is_pending() && task.poll().is_pending());
    task
}

fn counts(admission: &Admission) -> (usize, usize) {
    let stats = admission.stats();
    (stats.in_flight, stats.uploading)
}

#[tokio::test]
async fn an_upload_gives_up_its_slot_gets_it_back_first_and_is_timed_from_then() {
    let clock = ManualClock::new();
    let admission = AdmissionConfig::new()
        .max(1)
        .build_with_clock(&clock)
        .unwrap();
    let (sender, body) = open_body();
    let mut upload = upload(&admission, body);
    assert_eq!(counts(&admission), (0, 1));
    clock.advance(Duration::from_secs(30));

    let other = admission.try_acquire().unwrap();
    let mut later = spawn(admission.acquire());
    sender.data("piece");
    drop(sender);
    assert!(upload.poll().is_pending() && later.poll().is_pending());
    drop(other);
    assert!(upload.is_woken() && !later.is_woken());
    assert_eq!(upload.await.unwrap(), "piece");
    drop(later.await.unwrap());
    assert_eq!(counts(&admission), (0, 0));
    assert_eq!(admission.stats().latency, Some(Duration::ZERO));
}

#[tokio::test]
async fn an_upload_that_is_dropped_at_any_point_leaves_nothing_held() {
    for steps in 0..3 {
        let admission = AdmissionConfig::new().max(1).build().unwrap();
        let (sender, body) = open_body();
        let mut upload = upload(&admission, body);
        let mut other = admission.try_acquire().ok();
        if steps > 0 {
            sender.data("piece");
            assert!(upload.poll().is_pending());
        }
        if steps > 1 {
            other = None;
        }
        drop((upload, other));
        assert_eq!(counts(&admission), (0, 0), "{steps}");
    }
}

#[tokio::test]
async fn slow_uploads_leave_a_guarded_server_its_slots_and_routes_go_by_pattern() {
    let guard =
        Guard::from_toml("version = 1\nadmission = { max = 3, max_wait = '1min' }").unwrap();
    let app = Router::new()
        .route("/files/{name}", routing::post(async |body: Bytes| body))
        .route("/", routing::get(async || "page"));
    let server = TestServer::axum(app.layer(guard.for_server())).await;
    let start = |name| {
        let (sender, body) = open_body();
        sender.data("first ");
        let request = Request::post(server.url(name)).body(body).unwrap();
        (sender, tokio::spawn(hyper_client().request(request)))
    };
    let uploads = ["/files/a", "/files/b", "/files/c"].map(start);
    let admission = guard.admission().unwrap();
    let all_waiting = async {
        while counts(&admission) != (0, 3) {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), all_waiting)
        .await
        .unwrap();
    let page = hyper_client().request(get(&server.url("/"))).await;
    assert_eq!(text(page.unwrap()).await, "page");
    for (sender, answer) in uploads {
        sender.data("last");
        drop(sender);
        assert_eq!(text(answer.await.unwrap().unwrap()).await, "first last");
    }
    let routes = admission.stats().routes.into_iter().map(|it| it.route);
    assert_eq!(Vec::from_iter(routes), ["/files/{name}", "/"]);
}

#[tokio::test]
async fn a_fixed_limit_counts_a_handler_that_waits_for_its_body() {
    let admission = Admission::new(1);
    let (_sender, body) = open_body();
    let _upload = upload(&admission, body);
    assert_eq!(counts(&admission), (1, 0));
}

#[tokio::test]
async fn an_upload_takes_its_reserved_slot_although_a_later_rank_came_back_first() {
    let config = AdmissionConfig::new().min(2).max(2).reserve(1, 0.5);
    let (admission, gold) = (config.build().unwrap(), Rank::clamped(2, 1));
    let ((low_sender, low_body), (gold_sender, gold_body)) = (open_body(), open_body());
    let mut low = upload(&admission, low_body);
    let mut paid = gold.in_scope(|| upload(&admission, gold_body));
    let (_slow, quick) = (admission.try_acquire(), admission.try_acquire_at(gold));
    drop((low_sender, gold_sender));
    assert!(low.poll().is_pending() && paid.poll().is_pending());
    drop(quick);
    assert!(low.poll().is_pending() && paid.poll().is_ready());
}
