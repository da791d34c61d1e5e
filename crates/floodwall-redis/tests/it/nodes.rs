//! Who counts as a node, and what that costs.

use std::time::Duration;

use crate::servers::Server;
use crate::site::Site;
use crate::{eventually, strict};

fn counted(server: &Server) -> u32 {
    server.run(&["ZCARD", "floodwall:nodes:1"])
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_stores_of_a_process_are_one_node() {
    let server = Server::start();
    let sites = [(); 3].map(|()| Site::new(&server.url(), ""));
    eventually("all have reported", async || server.calls("subscribe") == 3).await;
    assert_eq!(
        (
            counted(&server),
            sites[0].guard.stats().store.unwrap().nodes
        ),
        (1, 1)
    );
}

#[test]
#[ignore = "needs redis-server"]
fn a_node_stops_counting_when_it_is_dropped_shut_down_or_its_runtime_ends() {
    let server = Server::start();
    let config = strict(server.url())
        .heartbeat(Duration::from_secs(3600))
        .own_node_for_tests();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let last = runtime.block_on(async {
        let [dropped, shut_down, last] = [(); 3].map(|()| config.clone().build().unwrap());
        eventually("there are 3", async || last.stats().nodes == 3).await;
        drop(dropped);
        eventually("there are 2", async || last.stats().nodes == 2).await;
        shut_down.shutdown().await;
        eventually("there is 1", async || last.stats().nodes == 1).await;
        last
    });
    drop(runtime);
    assert_eq!(counted(&server), 0);
    drop(last);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_idle_node_reports_seldom_and_still_hears_of_a_control() {
    let server = Server::start();
    let idle = Site::new(&server.url(), "store.heartbeat = '100ms'");
    eventually("it is idle", async || {
        server.run::<i64>(&["PTTL", "floodwall:nodes:1"]) > 1000
    })
    .await;
    let (before, started) = (server.calls("evalsha"), std::time::Instant::now());
    tokio::time::sleep(Duration::from_secs(1)).await;
    let beats = server.calls("evalsha") - before;
    assert!(
        beats <= 1 + started.elapsed().as_millis() as u64 / 1500,
        "{beats}"
    );
    drop(idle);

    let deaf_unless_told = Site::new(&server.url(), "store.heartbeat = '1h'");
    let control = r#"{"action":"set-read-only","on":true,"fleet":true}"#;
    eventually("it listens", async || server.calls("subscribe") == 2).await;
    Site::new(&server.url(), "").control(control).await.unwrap();
    eventually("it is told", async || deaf_unless_told.is_read_only()).await;
}
