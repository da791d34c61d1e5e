//! Each setting of a tier and of degradation takes effect.

use std::time::Duration;

use axum::Router;
use floodwall::core::Rank;
use floodwall::degrade::Fallback;
use floodwall::prelude::*;
use http::StatusCode;
use tokio::sync::{mpsc, oneshot};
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
fn a_token_keeps_callers_at_one_address_apart() {
    let rig = tier("reads = 'cache', cache_by = 'attr:user|ip'");
    let holder = |token| get("/").peer("192.0.2.1").header("authorization", token);
    rig.send(holder("Bearer ann"));
    assert_eq!(source(&rig, holder("Bearer bob").answered(500)), "500");
    assert_eq!(
        source(&rig, get("/").peer("192.0.2.1").answered(500)),
        "500"
    );
    assert_eq!(source(&rig, holder("Bearer ann").answered(500)), "cache");
}

#[test]
fn a_header_that_the_policy_tells_callers_by_keeps_their_copies_apart() {
    for rule in [
        "limit.l = { key = 'attr:user|Header: X-Badge', rate = '9/s' }",
        "limit.l = { key = ['path', 'header:x-badge'], concurrency = 9 }",
        "admission.fair_by = 'header:x-badge'",
        "breaker.b.key = 'header:x-badge'",
        "tier.b = { level = 4, reads = 'cache', cache_by = 'header:x-badge' }",
        "degrade.identity_headers = 'X-Badge'",
    ] {
        let rig = Rig::new(&format!(
            "tier.a = {{ level = 3, reads = 'cache' }}\n{rule}"
        ));
        let badge = |name| get("/").header("x-badge", name);
        rig.send(badge("ann"));
        let asks = [badge("ann"), badge("bob"), get("/")];
        let sources = asks.map(|ask| source(&rig, ask.answered(500)));
        assert_eq!(sources, ["cache", "500", "500"], "{rule}");
    }
}

#[test]
fn a_reload_that_learns_of_an_identity_header_forgets_the_copies_that_may_be_personal() {
    for (public, key, expected) in [
        (false, "x-badge", "500"),
        (true, "x-badge", "cache"),
        (false, "x-real-ip", "cache"),
    ] {
        let rules = format!("tier.a = {{ level = 3, reads = 'cache', public = {public} }}");
        let rig = Rig::new(&rules);
        rig.send(get("/").header(key, "ann"));
        rig.apply(&format!(
            "{rules}\nlimit.l = {{ key = 'header:{key}', rate = '9/s' }}"
        ));
        assert_eq!(source(&rig, get("/").answered(500)), expected, "{key}");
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

/// A guard that defers every write until its level is switched on, round an app that passes on each
/// write's query, and then answers with the status that it is sent.
struct Deferring {
    rig: Rig,
    app: Router,
    runs: mpsc::UnboundedReceiver<(String, oneshot::Sender<StatusCode>)>,
    _folder: tempfile::TempDir,
}

impl Deferring {
    fn new(degrade: &str, tier: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let journal = folder.path().join("writes.db");
        let rig = Rig::new(&format!(
            "[degrade]\nkeep = 2\njournal = {journal:?}\n{degrade}\n\
             [tier.a]\nlevel = 3\nwrites = 'defer'\n{tier}"
        ));
        let (ran, runs) = mpsc::unbounded_channel();
        let write = async move |uri: http::Uri| {
            let (answer, answered) = oneshot::channel();
            let query = uri.query().unwrap_or_default().to_owned();
            ran.send((query, answer)).unwrap();
            answered.await.unwrap_or(StatusCode::OK)
        };
        let app = Router::new().fallback(write).layer(rig.guard.for_server());
        tokio::spawn(rig.guard.run_deferred(app.clone()));
        Self {
            rig,
            app,
            runs,
            _folder: folder,
        }
    }

    async fn write(&self, query: &str, body: &str) -> u16 {
        let request = post(&format!("/?{query}"), body.to_owned());
        let response = self.app.clone().oneshot(request.0).await.unwrap();
        response.status().as_u16()
    }

    fn switch_on(&self) {
        self.rig.guard.degrade().set_keep(9, None).unwrap();
    }

    async fn next_run(&mut self) -> (String, oneshot::Sender<StatusCode>) {
        let run = tokio::time::timeout(20 * SECOND, self.runs.recv());
        run.await.unwrap().unwrap()
    }

    async fn until_set_aside(&self, writes: u64) {
        let set_aside = || self.rig.guard.stats().degrade.journal.unwrap().set_aside;
        let wait = async {
            while set_aside() != writes {
                tokio::time::sleep(SECOND / 1000).await;
            }
        };
        tokio::time::timeout(20 * SECOND, wait).await.unwrap();
    }
}

#[tokio::test]
async fn a_write_that_does_not_fit_in_journal_size_is_refused() {
    let deferring = Deferring::new("journal_size = 4321", "");
    for expected in [202, 202, 503] {
        assert_eq!(deferring.write("", &"x".repeat(1500)).await, expected);
    }
}

#[tokio::test]
async fn a_write_older_than_expire_after_is_set_aside_and_a_younger_one_runs() {
    let mut deferring = Deferring::new("", "expire_after = '77s'");
    deferring.write("old", "").await;
    deferring.rig.time.advance(2 * SECOND);
    deferring.write("young", "").await;
    deferring.rig.time.advance(76 * SECOND);
    deferring.switch_on();
    assert_eq!(deferring.next_run().await.0, "young");
    deferring.until_set_aside(1).await;
}

#[tokio::test]
async fn a_write_waits_only_for_those_with_its_value_of_order_by() {
    let mut deferring = Deferring::new("", "order_by = 'query:cart'");
    deferring.write("cart=1", "").await;
    deferring.switch_on();
    let _running = deferring.next_run().await;
    assert_eq!(deferring.write("cart=1&again", "").await, 202);
    let other = deferring.app.clone().oneshot(post("/?cart=2", "").0);
    let other = tokio::spawn(other);
    assert_eq!(deferring.next_run().await.0, "cart=2");
    assert_eq!(other.await.unwrap().unwrap().status(), 200);
}

#[tokio::test]
async fn a_write_is_set_aside_after_max_attempts() {
    let mut deferring = Deferring::new("max_attempts = 2", "order_by = 'query:cart'");
    deferring.write("", "").await;
    deferring.switch_on();
    let (_, answer) = deferring.next_run().await;
    answer.send(StatusCode::BAD_GATEWAY).unwrap();
    let journal = deferring.rig.guard.degrade().journal().unwrap();
    while journal
        .list(floodwall::degrade::Selection::All, 0, 1)
        .await
        .unwrap()[0]
        .attempts
        == 0
    {}
    // It fails again after another has succeeded.
    deferring.rig.time.advance(SECOND / 10);
    let other = tokio::spawn(deferring.app.clone().oneshot(post("/?cart=2", "").0));
    drop(deferring.next_run().await);
    other.await.unwrap().unwrap();
    deferring.rig.time.advance(SECOND);
    let (_, answer) = deferring.next_run().await;
    answer.send(StatusCode::BAD_GATEWAY).unwrap();
    deferring.until_set_aside(1).await;
}

#[tokio::test]
async fn no_more_writes_run_at_once_than_drain_concurrency() {
    let mut deferring = Deferring::new("drain_concurrency = 2", "order_by = 'query:cart'");
    for cart in 0..9 {
        deferring.write(&format!("cart={cart}"), "").await;
    }
    deferring.switch_on();
    // Each that is answered would let one more run.
    for _ in 0..4 {
        deferring.next_run().await;
    }
    let _running = [deferring.next_run().await, deferring.next_run().await];
    let third = tokio::time::timeout(SECOND / 5, deferring.runs.recv());
    assert!(third.await.is_err());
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
