//! Deferred writes on a node that starts while its fleet is read-only.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use bytes::Bytes;
use floodwall_http::ForHttp;
use http::{Request, Response};
use http_body_util::Full;
use tower::{Layer, ServiceExt, service_fn};

use crate::eventually;
use crate::servers::Server;
use crate::site::Site;

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_new_node_drains_nothing_until_it_knows_that_the_fleet_is_writable() {
    let (mut server, folder) = (
        Server::with(|_| "--appendonly yes --appendfsync always".into()),
        tempfile::tempdir().unwrap(),
    );
    let rules = format!(
        "degrade.journal = {:?}\ntier.all = {{ level = 2, writes = 'defer' }}",
        folder.path().join("journal.db")
    );
    let (url, ran) = (server.url(), Arc::new(AtomicUsize::new(0)));
    let start = || {
        let (site, ran) = (Site::new(&url, &rules), Arc::clone(&ran));
        let app = site
            .guard
            .for_server()
            .layer(service_fn(move |_: Request<Full<Bytes>>| {
                ran.fetch_add(1, SeqCst);
                async { Ok::<_, Infallible>(Response::new(Full::<Bytes>::default())) }
            }));
        tokio::spawn(site.guard.run_deferred(app.clone()));
        (site, app)
    };
    let nothing_runs = async || {
        tokio::time::sleep(Duration::from_millis(1200)).await;
        assert_eq!(ran.load(SeqCst), 0);
    };

    let (site, app) = start();
    site.control(r#"{"action":"set-read-only","on":true,"fleet":true}"#)
        .await
        .unwrap();
    let write = Request::post("/").body(Full::default()).unwrap();
    assert_eq!(app.oneshot(write).await.unwrap().status(), 202);
    site.guard.shutdown().await;
    drop(site);

    server.kill();
    let (site, _app) = start();
    assert!(!site.is_read_only());
    nothing_runs().await;
    server.restart();
    eventually("it has read the overrides", async || site.is_read_only()).await;
    nothing_runs().await;
    site.control(r#"{"action":"clear-read-only","fleet":true}"#)
        .await
        .unwrap();
    eventually("the write runs", async || ran.load(SeqCst) == 1).await;
}
