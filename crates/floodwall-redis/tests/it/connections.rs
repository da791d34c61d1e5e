//! Servers that are not what the node took them for.

use std::time::Duration;

use floodwall_rate::Limits;
use floodwall_redis::Health;
use futures_util::future::join_all;

use crate::cluster::add_slots;
use crate::servers::Server;
use crate::sharing::admits;
use crate::{ask, config, eventually, limit, passed, strict};

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_connection_that_the_server_has_closed_costs_no_request() {
    let server = Server::start();
    let store = strict(server.url())
        .heartbeat(Duration::from_secs(3600))
        .build()
        .unwrap();
    let limit = limit(&store, "3/day");
    for _ in 0..3 {
        ask(&limit, "ann").await.unwrap();
        server.run::<()>(&["CLIENT", "KILL", "TYPE", "normal"]);
        // The runtime looks at its sockets meanwhile.
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    assert_eq!(
        (passed(&limit, "ann", 1).await, store.stats().fallbacks),
        (0, 0)
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_master_that_is_demoted_is_left() {
    let (server, successor) = (Server::start(), Server::start());
    let store = strict(server.url())
        .heartbeat(Duration::from_secs(3600))
        .build()
        .unwrap();
    let limit = limit(&store, "9/day");
    ask(&limit, "ann").await.unwrap();
    eventually("it has settled", async || server.calls("publish") == 1).await;
    server.run::<()>(&["REPLICAOF", "127.0.0.1", &successor.port.to_string()]);
    let connections = || {
        server
            .run::<String>(&["CLIENT", "LIST"])
            .matches("cmd=eval")
            .count()
    };
    ask(&limit, "bob").await.unwrap_err();
    eventually("the connection is closed", async || connections() == 0).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_cluster_of_one_shard_works_without_the_setting_and_is_pointed_out() {
    let server = Server::with(|_| "--cluster-enabled yes".into());
    add_slots(&server, 0..16384);
    let is_up = async || {
        server
            .run::<String>(&["CLUSTER", "INFO"])
            .contains("cluster_state:ok")
    };
    eventually("the cluster is up", is_up).await;

    let [two_limits, many_requests, refunds] = [(); 3].map(|()| server.node());
    let [user, shop] =
        ["user", "shop"].map(|name| config(name, "1/day").store(&two_limits).build().unwrap());
    let both: Limits<(u32, u32)> = user
        .per(|ids: &(u32, u32)| ids.0)
        .and(shop.per(|ids: &(u32, u32)| ids.1));
    assert!(admits(&both, (1, 2)).await && !admits(&both, (1, 3)).await);

    let (together, apart) = (limit(&many_requests, "1/day"), limit(&refunds, "1/day"));
    let answers = join_all((0..20_u32).map(|key| ask(&together, key % 10))).await;
    assert_eq!(answers.iter().flatten().count(), 10);

    let receipts = [apart.spend_now("a", 1).await, apart.spend_now("b", 1).await];
    receipts
        .into_iter()
        .for_each(|receipt| receipt.unwrap().refund());
    refunds.flush().await;
    assert_eq!(passed(&apart, "b", 2).await, 1);

    for stats in [two_limits, many_requests, refunds].map(|store| store.stats()) {
        assert_eq!(
            (stats.health, stats.fallbacks, stats.lost_corrections),
            (Health::Up, 0, 0)
        );
        assert!(stats.warnings[0].contains("set `cluster`"));
    }
}
