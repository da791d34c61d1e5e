//! Each setting of a tier and of degradation takes effect.

use std::time::Duration;

use axum::Router;
use floodwall::core::Rank;
use floodwall::degrade::Fallback;
use floodwall::prelude::*;
use tokio::sync::mpsc;
use tower::ServiceExt;

use super::rig::{Ask, Rig, SECOND, get, policy, post, settle};

fn tier(settings: &str) -> Rig {
    Rig::new(&format!("tier.a = {{ level = 3, {settings} }}"))
}

/// Where the answer comes from, or else its status.
fn source(rig: &Rig, request: Ask) -> String {
    let response = rig.send(request);
    let source = response
        .headers()
        .get("floodwall-degraded")
        .map(|source| source.to_str().unwrap());
    source.unwrap_or(response.status().as_str()).to_owned()
}

#[tokio::test]
async fn levels_breakers_and_admission_degrade_a_request_and_limits_do_not() {
    const TIER: &str = "tier.a = { level = 3, reads = 'fallback', fallback = { status = 203, content_type = 'text/csv', body = 'a,b' } }";
    for (more, expected) in [
        ("degrade.keep = 3", "200"),
        ("degrade.keep = 2", "fallback"),
        ("admission.limit = 0", "fallback"),
        ("breaker.b.consecutive_failures = 1", "fallback"),
        ("limit.l.rate = '0/s'\ndegrade.keep = 2", "429"),
    ] {
        let rig = Rig::new(&format!("{TIER}\n{more}"));
        rig.send(get("/").answered(500));
        assert_eq!(source(&rig, get("/")), expected, "{more}");
    }
    let response = Rig::new(TIER).send(get("/").answered(500));
    assert_eq!(response.status(), 203);
    assert_eq!(response.headers()["content-type"], "text/csv");
    assert_eq!(response.body(), "a,b");
}

#[test]
fn the_cache_serves_whom_and_as_long_as_the_tier_says() {
    let as_user = |name| get("/").attr("user", name);
    for (settings, expected) in [
        ("", ["500", "500"]),
        (", cache_by = 'attr:user'", ["cache", "500"]),
        (", public = true", ["cache", "cache"]),
    ] {
        let rules =
            format!("tier.a = {{ level = 3, reads = 'cache', max_stale = '5s' {settings} }}");
        let rig = Rig::new(&rules);
        rig.send(as_user("ann"));
        rig.apply(&rules);
        assert_eq!(
            ["ann", "bob"].map(|name| source(&rig, as_user(name).answered(500))),
            expected
        );
        rig.time.advance(SECOND * 6);
        assert_eq!(source(&rig, as_user("ann").answered(500)), "500");
    }
}

#[test]
fn the_cache_keeps_to_its_bounds() {
    for (bound, expected) in [
        ("", "cache"),
        ("max_entry = 100", "500"),
        ("cache_size = 500, max_entry = 500", "500"),
    ] {
        let rig = Rig::new(&format!(
            "degrade = {{ {bound} }}\ntier.a = {{ level = 3, reads = 'cache', read_when.path = '/search' }}"
        ));
        let search = || post("/search", "x".repeat(499));
        rig.send(search());
        assert_eq!(source(&rig, search().answered(500)), expected, "{bound}");
    }
}

#[test]
fn read_only_mode_treats_writes_as_the_tier_says() {
    for (writes, expected) in [
        ("'reject'", "503"),
        ("'allow'", "200"),
        ("'fallback', fallback.body = 'x'", "fallback"),
    ] {
        let rig = Rig::new(&format!(
            "degrade.read_only = true\ntier.a = {{ level = 3, writes = {writes} }}"
        ));
        assert_eq!(
            [source(&rig, post("/", "")), source(&rig, get("/"))],
            [expected, "200"]
        );
    }
}

#[test]
fn only_the_listed_causes_degrade() {
    let rig = tier("reads = 'fallback', fallback.body = 'late', timeout = '1s', on = 'timeout'");
    assert_eq!(source(&rig, get("/").answered(500)), "500");
    let mut slow = rig.hold(get("/"));
    rig.time.advance(SECOND);
    assert_eq!(settle(&mut slow.call).unwrap().body(), "late");
}

#[test]
fn a_fallback_function_outlives_a_reload() {
    let rules = "tier.a = { level = 3, reads = 'fallback' }";
    let rig = Rig::build(|builder| {
        let builder = builder.fallback("a", async |why| Ok(Fallback::new(why.cause().to_string())));
        builder.load_toml(&policy(rules)).unwrap()
    });
    rig.apply(&format!("degrade.keep = 1\n{rules}"));
    assert_eq!(rig.send(get("/")).body(), "level");
}

#[tokio::test]
async fn a_deferred_write_runs_later_at_the_last_rank_and_is_not_charged_again() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("policy.toml");
    let rules = |keep| {
        policy(&format!(
            "degrade = {{ keep = {keep}, journal = 'writes.db', journal_size = '1MiB' }}\n\
             tier.a = {{ level = 3, writes = 'defer', order_by = 'query:cart', expire_after = '1h' }}\n\
             limit.l.rate = '2/h'\nadmission = {{}}\nclass.all.priority = 1"
        ))
    };
    std::fs::write(&file, rules(2)).unwrap();
    let guard = floodwall::guard::Guard::from_file(&file).unwrap();
    let (ran, mut runs) = mpsc::unbounded_channel();
    let write = async move |body: String| ran.send((body, Rank::current())).unwrap();
    let app = Router::new()
        .route("/", axum::routing::post(write))
        .layer(guard.for_server());
    tokio::spawn(guard.run_deferred(app.clone()));

    for body in ["first", "second"] {
        assert_eq!(
            app.clone()
                .oneshot(post("/?cart=1", body).0)
                .await
                .unwrap()
                .status(),
            202
        );
    }
    guard.apply_toml(&rules(3)).unwrap();
    for body in ["first", "second"] {
        let run = tokio::time::timeout(Duration::from_secs(20), runs.recv())
            .await
            .unwrap();
        assert_eq!(run, Some((body.to_owned(), Some(Rank::LAST))));
    }
}

#[tokio::test]
async fn a_deferred_write_stays_in_a_tier_that_it_matched_by_its_credentials() {
    let folder = tempfile::tempdir().unwrap();
    let journal = folder.path().join("writes.db");
    let rules = policy(&format!(
        "degrade = {{ keep = 2, journal = {journal:?} }}\n\
         tier.a = {{ level = 3, when.'header:x-api-key' = '*', writes = 'defer' }}"
    ));
    let guard = floodwall::guard::Guard::from_toml(&rules).unwrap();
    let (ran, mut runs) = mpsc::unbounded_channel();
    let write = async move || ran.send(Rank::current()).unwrap();
    let app = Router::new()
        .route("/", axum::routing::post(write))
        .layer(guard.for_server());
    tokio::spawn(guard.run_deferred(app.clone()));
    let answer = app.oneshot(post("/", "").header("x-api-key", "k").0).await;
    assert_eq!(answer.unwrap().status(), 202);

    guard.degrade().set_keep(9, None).unwrap();
    runs.recv().await.unwrap();
    while guard.stats().admitted == 0 {
        tokio::task::yield_now().await;
    }
    assert_eq!(guard.stats().degrade.no_tier.live, 0);
}

#[test]
fn the_settings_of_deferred_writes_reach_the_mechanism() {
    let folder = tempfile::tempdir().unwrap();
    let journal = folder.path().join("writes.db");
    let rig = Rig::new(&format!(
        "degrade = {{ journal = {journal:?}, journal_size = 4321 }}\n\
         tier.a = {{ level = 3, writes = 'defer', order_by = 'query:cart', expire_after = '77s' }}"
    ));
    let config = format!("{:?}", rig.guard.degrade().config());
    for setting in ["journal_size: 4321", "expire_after: 77s", "order_by: Some"] {
        assert!(config.contains(setting), "{setting}: {config}");
    }
}

#[test]
fn a_journal_that_cannot_be_opened_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let rig = Rig::new("limit.a.rate = '1/h'");
    let rules = policy(&format!(
        "limit.a.rate = '9/h'\ndegrade = {{ keep = 1, journal = {:?} }}",
        folder.path()
    ));
    let error = rig.guard.apply_toml(&rules).unwrap_err();
    assert_eq!(error.diagnostics()[0].setting().unwrap(), "degrade.journal");
    assert_eq!(rig.passes(5, || get("/")), 1);
}

#[test]
fn a_tier_that_defers_can_have_a_reply_for_grpc_callers() {
    let folder = tempfile::tempdir().unwrap();
    let rig = Rig::new(&format!(
        "degrade.journal = '{}'\ntier.a = {{ level = 3, writes = 'defer', fallback.body = 'kept' }}",
        folder.path().join("journal").display()
    ));
    assert!(rig.guard.policy().tier["a"].fallback.is_some());
}
