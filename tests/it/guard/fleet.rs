//! Fleet limits that are divided by `nodes`, and the settings of a store.

use floodwall::redis::{OnError, RedisConfig};

use super::rig::{Rig, SECOND, get};

#[test]
fn a_node_gets_its_share() {
    // How many pass at once, and how many of one try a second in the next minute.
    for (settings, expected) in [
        ("rate = '25/min'", (2, 2)),
        ("rate = '25/min', burst = 39", (3, 2)),
        ("rate = '25/min', algorithm = 'fixed-window'", (2, 1)),
        ("rate = '5/min', algorithm = 'sliding-window'", (1, 0)),
        ("rate = '0/min'", (0, 0)),
        ("rate = '0/min', algorithm = 'fixed-window'", (0, 0)),
    ] {
        let rig = Rig::new(&format!(
            "nodes = 10\nlimit.a = {{ scope = 'fleet', {settings} }}"
        ));
        let at_once = rig.passes(30, || get("/"));
        let later = rig.passes(60, || {
            rig.time.advance(SECOND);
            get("/")
        });
        assert_eq!((at_once, later), expected, "{settings}");
    }
}

#[test]
fn only_the_rates_of_fleet_limits_are_divided() {
    let rig = Rig::new(
        r#"
        nodes = 2
        limit.plain = { when.path = "/plain", rate = "6/h" }
        limit.fleet = { when.path = "/fleet/{x}", rate = "100/h", scope = "fleet", concurrency = 2 }
        limit.own = { within = "fleet", when.path = "/fleet/own", rate = "6/h", scope = "node" }
        limit.inherited = { within = "fleet", when.path = "/fleet/inherited", rate = "6/h" }
        "#,
    );
    let paths = ["/plain", "/fleet/own", "/fleet/inherited"];
    assert_eq!(paths.map(|path| rig.passes(9, || get(path))), [6, 6, 3]);
    let _held = [(); 2].map(|()| rig.hold(get("/fleet/slow")));
    assert_eq!(rig.status(get("/fleet/slow")), 503);
}

#[test]
fn the_settings_of_the_store_reach_it() {
    // No limit is the fleet's and there is no runtime, so nothing connects.
    let rig = Rig::new(
        "store = { url = 'redis://127.0.0.1:1', cluster = true, seeds = ['127.0.0.1:2'], \
         prefix = 'shop', key_secret_env = 'PATH', timeout = '7ms', on_error = 'allow', \
         lease = '2s', recheck = '3s', heartbeat = '4s' }",
    );
    let expected = RedisConfig::new("redis://127.0.0.1:1")
        .cluster(true)
        .seeds(["127.0.0.1:2"])
        .prefix("shop")
        .key_secret(std::env::var("PATH").unwrap())
        .timeout(SECOND / 1000 * 7)
        .on_error(OnError::Allow)
        .lease(SECOND * 2)
        .recheck(SECOND * 3)
        .heartbeat(SECOND * 4);
    assert_eq!(rig.guard.store().unwrap().config(), expected);
}
