use std::convert::Infallible;
use std::panic::{AssertUnwindSafe, catch_unwind};

use floodwall::prelude::*;
use tower::{Layer, Service, ServiceExt, service_fn};

use super::rig::{Rig, get};

#[tokio::test]
async fn a_service_works_again_after_its_app_has_panicked_in_call() {
    let rig = Rig::new("limit.a.concurrency = 1\nadmission.limit = 1");
    let app = service_fn(|request: http::Request<axum::body::Body>| {
        assert_ne!(request.uri(), "/panic");
        std::future::ready(Ok::<_, Infallible>(http::Response::new(String::new())))
    });
    let mut service = rig.guard.for_server().layer(app);
    assert!(catch_unwind(AssertUnwindSafe(|| drop(service.call(get("/panic").0)))).is_err());
    assert_eq!(
        (&mut service).oneshot(get("/").0).await.unwrap().status(),
        200
    );
}
