//! Controls for the fleet, among nodes in one process.

use std::time::Duration;

use floodwall_admin::{Admin, Control, ControlErrorKind};
use floodwall_breaker::{Breaker, Force, State};
use floodwall_core::Mode;
use floodwall_rate::RateLimit;

use crate::eventually;
use crate::servers::Server;
use crate::site::{Site, policy};

const RULES: &str = "
    limit.api = { when.path = '/api', rate = '100/day', scope = 'node' }
    breaker.hosts = { when.path = '/hosts/{host}', key = 'path' }
    tier.reviews = { level = 3, when.path = '/reviews' }";
const READ_ONLY: &str = r#"{"action":"set-read-only","on":true,"fleet":true,"by":"ann"}"#;
const KEY: &str = "floodwall:overrides:{floodwall:nodes:1}";

fn pair(server: &Server) -> [Site; 2] {
    [(); 2].map(|()| Site::new(&server.url(), RULES))
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn every_override_reaches_running_nodes_and_holds_from_a_new_nodes_first_request() {
    let server = Server::start();
    let [one, other] = pair(&server);
    for control in [
        READ_ONLY,
        r#"{"action":"set-level","level":3,"on":false,"for":"1h","fleet":true}"#,
        r#"{"action":"set-limit","limit":"api","rate":"1/day","for":"1h","fleet":true}"#,
        r#"{"action":"force-circuit","breaker":"hosts","circuit":{"text":"/hosts/a"},"state":"open","fleet":true}"#,
    ] {
        assert_eq!(one.control(control).await.unwrap().others_told, Some(true));
    }
    eventually("the other has them", async || other.overrides().len() == 4).await;
    for node in [&one, &other, &Site::new(&server.url(), RULES)] {
        let statuses = [
            node.post("/").await,
            node.get("/reviews").await,
            node.get("/api").await,
            node.get("/api").await,
            node.get("/hosts/a").await,
            node.get("/hosts/b").await,
        ];
        assert_eq!(statuses, [503, 503, 200, 429, 503, 200]);
        let listed = node.admin.status().overrides;
        assert!(listed.iter().all(|one| one.fleet), "{listed:?}");
        assert_eq!(listed[1].by.as_deref(), Some("ann"));
        let minutes = listed
            .iter()
            .map(|one| one.expires_in.map(|left| left.as_secs().div_ceil(600)));
        assert_eq!(Vec::from_iter(minutes), [Some(6), None, Some(6), None]);
    }

    // The status's own controls name the circuit by an id that only that node knows.
    for listed in other.admin.status().overrides {
        other.admin.apply(listed.clear).await.unwrap();
    }
    eventually("they are cleared", async || one.overrides().is_empty()).await;
    assert!(Site::new(&server.url(), RULES).overrides().is_empty());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_modes_of_admission_and_of_its_pools_are_the_fleets_too() {
    let server = Server::start();
    let rules = "admission.limit = 1\npool.search = { when.path = '/search', limit = 1 }";
    let [one, other] = [(); 2].map(|()| Site::new(&server.url(), rules));
    for (name, mode) in [("policy", Mode::Observe), ("search", Mode::Off)] {
        one.admin
            .apply(Control::set_admission(name, mode).fleet(true))
            .await
            .unwrap();
    }
    let modes = |node: &Site| {
        [node.guard.admission(), node.guard.pool("search")].map(|it| it.unwrap().stats().mode)
    };
    assert_eq!(
        modes(&Site::new(&server.url(), rules)),
        [Mode::Observe, Mode::Off]
    );
    eventually("the other has both", async || {
        modes(&other) == [Mode::Observe, Mode::Off]
    })
    .await;
    one.admin
        .apply(Control::clear_admission("search").fleet(true))
        .await
        .unwrap();
    eventually("one is left", async || {
        modes(&other) == [Mode::Observe, Mode::Enforce]
    })
    .await;
    assert!(other.admin.status().overrides[0].fleet);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_override_ends_everywhere_at_its_time() {
    let server = Server::start();
    let [one, other] = pair(&server);
    let control = Control::set_limit("api", Mode::Off).ttl(Duration::from_secs(3));
    one.admin.apply(control.fleet(true)).await.unwrap();
    eventually("it has begun", async || other.overrides().len() == 1).await;
    let is_enforced = |node: &Site| node.guard.stats().limits[0].manual.is_none();
    eventually("it has ended", async || {
        is_enforced(&one) && is_enforced(&other)
    })
    .await;
    assert!(is_enforced(&Site::new(&server.url(), RULES)));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_nodes_own_control_tells_nobody_and_stands_in_front_of_the_fleets() {
    let server = Server::start();
    let [one, other] = pair(&server);
    let done = one
        .control(r#"{"action":"set-level","level":3,"on":false}"#)
        .await
        .unwrap();
    assert!(
        done.to_string().ends_with("other nodes were not told"),
        "{done}"
    );
    other.control(READ_ONLY).await.unwrap();
    eventually("both are read-only", async || one.is_read_only()).await;
    assert_eq!(other.get("/reviews").await, 200);

    one.control(r#"{"action":"set-read-only","on":false,"for":1}"#)
        .await
        .unwrap();
    assert!(!one.is_read_only());
    eventually("the fleet's is back", async || one.is_read_only()).await;

    one.control(r#"{"action":"clear-read-only"}"#)
        .await
        .unwrap();
    other
        .control(r#"{"action":"set-level","level":9,"on":false,"fleet":true}"#)
        .await
        .unwrap();
    eventually("a later control is there", async || {
        one.overrides().len() == 2
    })
    .await;
    assert!(!one.is_read_only() && other.is_read_only());

    other
        .control(r#"{"action":"clear-all","fleet":true}"#)
        .await
        .unwrap();
    eventually("its own are cleared too", async || {
        one.overrides().is_empty()
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn nodes_keep_the_overrides_through_an_outage_and_give_them_back_to_the_store() {
    let mut server = Server::start();
    let folder = tempfile::tempdir().unwrap();
    let with_file = format!(
        "overrides_file = {:?}\n{RULES}",
        folder.path().join("overrides.json")
    );
    let node = Site::new(&server.url(), &with_file);
    node.control(READ_ONLY).await.unwrap();

    server.kill();
    let error = node
        .control(r#"{"action":"clear-read-only","fleet":true}"#)
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ControlErrorKind::Failed);
    assert!(error.to_string().contains("nothing has changed"), "{error}");
    assert!(node.is_read_only());
    assert!(Site::new(&server.url(), &with_file).is_read_only());
    let unaware = Site::new(&server.url(), RULES);
    assert!(!unaware.is_read_only());
    assert!(unaware.admin.status().store.unwrap().warnings[0].contains("not been read"));

    server.restart();
    eventually("the store has them again", async || unaware.is_read_only()).await;
    assert!(node.is_read_only());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_override_waits_for_the_reload_that_brings_its_rule() {
    let server = Server::start();
    let (new, old) = (
        Site::new(&server.url(), RULES),
        Site::new(&server.url(), ""),
    );
    new.control(r#"{"action":"set-limit","limit":"api","rate":"0/s","fleet":true}"#)
        .await
        .unwrap();
    new.control(READ_ONLY).await.unwrap();
    eventually("it has read both", async || old.is_read_only()).await;
    old.guard.apply_toml(&policy(&server.url(), RULES)).unwrap();
    eventually("the limit is cut", async || old.get("/api").await == 429).await;

    let mistake = new
        .control(r#"{"action":"set-limit","limit":"apy","mode":"off","fleet":true}"#)
        .await;
    assert_eq!(mistake.unwrap_err().kind(), ControlErrorKind::NotFound);
    assert!(!server.run::<String>(&["GET", KEY]).contains("apy"));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn controls_at_the_same_time_are_all_kept() {
    let server = Server::start();
    let nodes = pair(&server);
    let set = |level: u8| {
        nodes[usize::from(level % 2)]
            .admin
            .apply(Control::set_level(level, false).fleet(true))
    };
    futures_util::future::try_join_all((1..=9).map(set))
        .await
        .unwrap();
    assert_eq!(Site::new(&server.url(), RULES).overrides().len(), 9);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_key_that_each_node_counts_for_itself_is_reset_on_all() {
    let server = Server::start();
    let rules = "limit.api = { key = 'path', rate = '1/day', scope = 'node' }";
    let [one, other] = [(); 2].map(|()| Site::new(&server.url(), rules));
    assert_eq!([other.get("/a").await, other.get("/a").await], [200, 429]);
    one.control(r#"{"action":"reset-key","limit":"api","key":{"text":"/a"},"fleet":true}"#)
        .await
        .unwrap();
    eventually("it is reset", async || other.get("/a").await == 200).await;

    // A later change does not bring the reset round again.
    one.control(READ_ONLY).await.unwrap();
    eventually("that has come", async || other.is_read_only()).await;
    assert_eq!(other.get("/a").await, 429);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn single_layers_follow_through_their_admin() {
    let server = Server::start();
    let node = || {
        let (admin, limit, breaker) = (
            Admin::default(),
            RateLimit::new("1/day".parse().unwrap()),
            Breaker::default(),
        );
        admin
            .register_store(&server.node())
            .register("logins", &limit)
            .register("search", &breaker);
        (admin, limit, breaker)
    };
    let (admin, ..) = node();
    for control in [
        Control::set_limit("logins", Mode::Off),
        Control::force_circuit("search", None, Force::Open),
    ] {
        admin.apply(control.fleet(true)).await.unwrap();
    }
    let (_admin, limit, breaker) = node();
    eventually("both hold", async || {
        (limit.stats().mode, breaker.state()) == (Mode::Off, State::Open)
    })
    .await;
    admin.apply(Control::clear_all().fleet(true)).await.unwrap();
    eventually("both end", async || {
        (limit.stats().mode, breaker.state()) == (Mode::Enforce, State::Closed)
    })
    .await;
}

#[test]
#[ignore = "needs redis-server"]
fn a_guard_that_is_built_with_no_runtime_follows_too() {
    let server = Server::start();
    let quiet = Site::new(&server.url(), RULES);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(async {
        Site::new(&server.url(), RULES)
            .control(READ_ONLY)
            .await
            .unwrap();
        eventually("it is read-only", async || quiet.is_read_only()).await;
    });
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn version_1_is_read_what_is_unknown_is_kept_and_a_newer_format_is_left_alone() {
    let server = Server::start();
    let kept = r#"1 1800000000000000 1700000000000000 [
        {"id":1,"set":["read-only","on"],"until":null,"by":"ann"},
        {"id":2,"set":[{"level":3},"off"],"until":9000000000000,"by":"ann"},
        {"id":3,"set":[{"level":4},"off"],"until":1700000000000,"by":"ann"},
        {"id":4,"set":[{"limit":"api"},{"terms":{"mode":"observe","rate":"5/s"}}],"until":null,"by":"ann"},
        {"id":5,"set":[{"circuit":["hosts",[{"text":"/hosts/a"}]]},"open"],"until":null,"by":"ann"},
        {"id":6,"clear":"all","until":9000000000000,"by":"ann"},
        {"id":7,"set":[{"of-a-later-release":1},"on"],"until":null,"by":"ann"}]"#;
    server.run::<()>(&["SET", KEY, kept]);
    let node = Site::new(&server.url(), RULES);
    let expected = [
        "level 3 is off",
        "read-only mode is on",
        "limit api has mode observe and rate 5/s",
        "circuit /hosts/a of hosts is held open",
    ];
    assert_eq!(node.overrides(), expected);
    node.control(READ_ONLY).await.unwrap();
    assert!(
        server
            .run::<String>(&["GET", KEY])
            .contains("of-a-later-release")
    );

    server.run::<()>(&["SET", KEY, "2 1 later"]);
    let error = node
        .control(r#"{"action":"clear-all","fleet":true}"#)
        .await
        .unwrap_err();
    assert!(error.to_string().contains("newer"), "{error}");
    assert_eq!(node.overrides(), expected);
    assert_eq!(server.run::<String>(&["GET", KEY]), "2 1 later");
}
