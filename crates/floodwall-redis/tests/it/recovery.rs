//! The fleet's overrides and slots through lost data, restarts, reloads and exits.

use std::time::{Duration, Instant};

use tokio::runtime::Runtime;

use crate::eventually;
use crate::servers::Server;
use crate::site::{Site, policy};

const READ_ONLY: &str = r#"{"action":"set-read-only","on":true,"fleet":true}"#;
const CLEAR: &str = r#"{"action":"clear-read-only","fleet":true}"#;
const KEY: &str = "floodwall:overrides:{floodwall:nodes:1}";
/// With these, a node looks at the store only when it is told to.
const DEAF: &str = "store.heartbeat = '1h'";

fn with_file(folder: &tempfile::TempDir) -> String {
    format!(
        "overrides_file = {:?}",
        folder.path().join("overrides.json")
    )
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_control_in_a_store_that_has_lost_the_overrides_erases_none() {
    let server = Server::start();
    let old = Site::new(&server.url(), DEAF);
    old.control(READ_ONLY).await.unwrap();
    // The old node shares this thread, and so cannot notice before the new list is there.
    server.run::<()>(&["DEL", KEY]);
    let url = server.url();
    let new_node = move || {
        let control = r#"{"action":"set-level","level":3,"on":false,"fleet":true}"#;
        Runtime::new()
            .unwrap()
            .block_on(async { Site::new(&url, "").control(control).await.unwrap() })
    };
    std::thread::spawn(new_node).join().unwrap();
    eventually("it has both", async || old.overrides().len() == 2).await;
    assert_eq!(Site::new(&server.url(), "").overrides().len(), 2);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_empty_store_is_not_believed_at_once() {
    let (mut server, folder) = (Server::start(), tempfile::tempdir().unwrap());
    let node = Site::new(&server.url(), &with_file(&folder));
    node.control(READ_ONLY).await.unwrap();
    node.guard.shutdown().await;
    drop(node);
    eventually("it has gone", async || {
        server.run::<String>(&["CLIENT", "LIST"]).lines().count() == 1
    })
    .await;
    server.kill();
    let started = Instant::now();
    let waited = Site::new(&server.url(), "");
    server.restart();

    let restarted = Site::new(&server.url(), &with_file(&folder));
    eventually("the file's override ends", async || {
        !restarted.is_read_only()
    })
    .await;
    assert!(started.elapsed() >= Duration::from_secs(5));
    eventually("the other believes it", async || {
        waited.admin.status().store.unwrap().warnings.is_empty()
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_reload_to_an_empty_server_takes_the_overrides_along() {
    let (first, second) = (Server::start(), Server::start());
    let node = Site::new(&first.url(), "");
    node.control(READ_ONLY).await.unwrap();
    node.guard.apply_toml(&policy(&second.url(), "")).unwrap();
    eventually("they have moved", async || {
        second.run::<bool>(&["EXISTS", KEY])
    })
    .await;
    assert!(node.is_read_only() && Site::new(&second.url(), "").is_read_only());
}

#[test]
#[ignore = "needs redis-server"]
fn a_node_follows_after_its_first_runtime_ends_or_a_plain_thread_adds_the_store() {
    let server = Server::start();
    let set_up = Runtime::new()
        .unwrap()
        .block_on(async { Site::new(&server.url(), "") });
    let reloaded = Site::with_policy("version = 1");
    reloaded
        .guard
        .apply_toml(&policy(&server.url(), ""))
        .unwrap();
    Runtime::new().unwrap().block_on(async {
        Site::new(&server.url(), "")
            .control(READ_ONLY)
            .await
            .unwrap();
        eventually("both follow", async || {
            set_up.is_read_only() && reloaded.is_read_only()
        })
        .await;
    });
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_node_that_has_left_is_not_among_those_that_have_applied() {
    let server = Server::start();
    let node = Site::new(&server.url(), "");
    node.guard.shutdown().await;
    server.run::<()>(&["ZADD", "floodwall:nodes:1", "9000000000000", "deaf"]);
    let applied = node.control(READ_ONLY).await.unwrap();
    assert_eq!((applied.applied, applied.nodes), (Some(0), Some(1)));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_fleets_override_is_back_before_the_nodes_own_ends() {
    let (server, clock) = (Server::start(), floodwall_core::ManualClock::new());
    let guard = floodwall_guard::Guard::builder()
        .clock(&clock)
        .load_toml(&policy(&server.url(), ""))
        .unwrap();
    let node = Site {
        admin: floodwall_admin::Admin::new(&guard),
        guard,
    };
    node.control(READ_ONLY).await.unwrap();
    node.control(r#"{"action":"set-read-only","on":true,"for":60}"#)
        .await
        .unwrap();
    clock.advance(Duration::from_millis(59_900));
    let manual = || node.guard.degrade().stats().read_only.manual.unwrap();
    eventually("it has no end", async || manual().expires_in.is_none()).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_store_that_takes_no_writes_leaves_every_node_as_it_was() {
    let server = Server::start();
    let node = Site::new(&server.url(), "");
    node.control(READ_ONLY).await.unwrap();
    server.run::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    let error = node.control(CLEAR).await.unwrap_err();
    assert!(error.to_string().contains("nothing has changed"), "{error}");
    assert!(node.is_read_only());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_node_is_not_idle_while_an_override_stands() {
    let server = Server::start();
    let node = Site::new(&server.url(), "store.heartbeat = '50ms'");
    node.control(READ_ONLY).await.unwrap();
    tokio::time::sleep(Duration::from_millis(1200)).await;
    server.run::<()>(&["DEL", "floodwall:nodes:1"]);
    let life = || server.run::<i64>(&["PTTL", "floodwall:nodes:1"]);
    eventually("it has reported", async || life() > 0).await;
    assert!(life() <= 250);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_clear_for_the_fleet_reaches_the_file_of_a_node_that_was_restarting() {
    let (server, folder) = (Server::start(), tempfile::tempdir().unwrap());
    let own = r#"{"action":"set-read-only","on":true}"#;
    Site::new(&server.url(), &with_file(&folder))
        .control(own)
        .await
        .unwrap();
    tokio::time::sleep(Duration::from_millis(50)).await;
    Site::new(&server.url(), "").control(CLEAR).await.unwrap();
    let restarted = Site::new(&server.url(), &with_file(&folder));
    assert!(!restarted.is_read_only());

    tokio::time::sleep(Duration::from_millis(50)).await;
    restarted.control(own).await.unwrap();
    assert!(Site::new(&server.url(), &with_file(&folder)).is_read_only());
}

#[test]
#[ignore = "needs redis-server"]
fn a_node_gives_its_slots_back_when_its_runtime_ends() {
    let server = Server::start();
    let rules = "limit.streams = { concurrency = 1, concurrency_scope = 'fleet' }";
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    runtime.block_on(async {
        let node = Site::new(&server.url(), rules);
        eventually("it has reported", async || server.calls("subscribe") == 1).await;
        drop(node.hold("/").await.unwrap());
    });
    drop(runtime);
    Runtime::new()
        .unwrap()
        .block_on(async { assert_eq!(Site::new(&server.url(), rules).get("/").await, 200) });
}
