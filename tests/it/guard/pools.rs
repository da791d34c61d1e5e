//! Pools, and the modes of admission and of tiers.

use floodwall::admin::{Admin, Control};
use floodwall::core::Mode;
use floodwall::guard::Check;

use super::rig::{Rig, SECOND, get, policy, settle};

#[tokio::test]
async fn a_request_uses_the_first_pool_it_matches_and_a_pool_outlasts_reloads() {
    let rules = "admission = { limit = 1, queue = 0 }
        pool.a = { when.path = '/a', limit = 1, queue = 0 }
        pool.b = { when.path = ['/a', '/b'], limit = 1 }";
    let rig = Rig::new(rules);
    let _a = rig.hold(get("/a"));
    rig.apply(rules);
    assert_eq!(rig.refused_by(get("/a")).as_deref(), Some("a"));
    assert_eq!([rig.status(get("/b")), rig.status(get("/c"))], [200, 200]);
    assert!(rig.guard.pool("a").unwrap().is_strained());
    assert!(!rig.guard.admission().unwrap().is_strained());

    let (_b, waiter) = (rig.hold(get("/b")), rig.hold(get("/b")));
    rig.apply("pool.a = { when.path = '/a', limit = 1, queue = 0 }");
    assert_eq!(waiter.finish(), 200);
    let stats = rig.guard.stats();
    assert_eq!((stats.admission, stats.pools[0].refused), (None, 1));
}

#[tokio::test]
async fn a_reserve_holds_in_every_pool() {
    let rig = Rig::new(
        "pool.a = { limit = 2, queue = 0 }
        class.gold = { priority = 1, when.'attr:plan' = 'gold', reserve = '50%' }",
    );
    let _held = rig.hold(get("/"));
    assert_eq!(rig.status(get("/")), 503);
    assert_eq!(rig.status(get("/").attr("plan", "gold")), 200);
}

#[test]
fn bad_pools_and_weights_are_named() {
    for (rules, expected) in [
        ("pool.policy.when.path = '/'", "choose another"),
        ("pool.a = { min = 5, max = 4 }", "below `min`"),
        ("admission.weights.a = 2", "without `fair_by`"),
        ("pool.a = { fair_by = 'ip', weights.a = 0 }", "above zero"),
        ("pool.a = { fair_by = 'ip', weights.a = nan }", "above zero"),
    ] {
        let error = Check::from_toml(&policy(rules)).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn an_observer_counts_whom_it_would_refuse_until_a_reload_enforces() {
    let rig = Rig::new("admission = { limit = 1, queue = 0, mode = 'observe' }");
    let _held = rig.hold(get("/"));
    assert_eq!(rig.passes(3, || get("/")), 3);
    rig.time.advance(SECOND);
    let stats = rig.guard.stats().admission.unwrap();
    assert_eq!(
        (stats.would_have_refused, stats.refused, stats.strained),
        (3, 0, false)
    );
    assert_eq!(stats.overloads[0].would_have_refused, 3);
    rig.apply("admission = { limit = 1, queue = 0 }");
    assert_eq!(rig.status(get("/")), 503);
}

#[tokio::test]
async fn a_control_sets_the_mode_across_reloads_until_it_expires_or_is_cleared() {
    let rules = "pool.a = { limit = 1, queue = 1, max_wait = '1h' }";
    let rig = Rig::new(rules);
    let admin = Admin::new(&rig.guard);
    let (_held, mut waiter) = (rig.hold(get("/")), rig.start(get("/")));
    assert!(settle(&mut waiter).is_none());
    let off = Control::set_admission("a", Mode::Off).ttl(5 * SECOND);
    admin.apply(off).await.unwrap();
    assert_eq!(settle(&mut waiter).unwrap().status(), 200);
    rig.apply(rules);
    assert_eq!(rig.status(get("/")), 200);
    assert_eq!(
        admin.status().overrides[0].description,
        "admission a has mode off"
    );
    rig.time.advance(5 * SECOND);
    assert!(settle(&mut rig.start(get("/"))).is_none());

    admin
        .apply(Control::set_admission("a", Mode::Observe))
        .await
        .unwrap();
    admin.apply(Control::clear_all()).await.unwrap();
    assert_eq!(admin.status().admissions[0].mode, Mode::Enforce);
    assert!(
        admin
            .apply(Control::clear_admission("policy"))
            .await
            .is_err()
    );
}

#[tokio::test]
async fn an_observing_tier_changes_no_answer_and_counts_those_it_would() {
    let rules = |mode, keep| {
        format!(
            "degrade.keep = {keep}
            tier.a = {{ level = 4, mode = '{mode}', reads = 'fallback', fallback.body = 'spare' }}"
        )
    };
    let failing = || get("/").header("x-status", "500");
    let rig = Rig::new(&rules("observe", 9));
    assert_eq!([rig.status(get("/")), rig.status(failing())], [200, 500]);
    rig.apply(&rules("observe", 3));
    assert_eq!(rig.send(get("/")).body(), "live");
    assert_eq!(rig.status(failing()), 500);
    assert_eq!(rig.guard.stats().degrade.tiers[0].would_have_degraded, 3);
    rig.apply(&rules("off", 3));
    assert_eq!(rig.send(get("/")).body(), "live");
    rig.apply(&rules("enforce", 3));
    assert_eq!(rig.send(get("/")).body(), "spare");
}
