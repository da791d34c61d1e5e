use std::sync::{Arc, Mutex};

use floodwall::core::{GateLayer, Rank, Reason};
use floodwall::degrade::{
    DEFERRED_ID_HEADER, DegradeConfig, Entry, JournalStats, Replayed, Selection, Tier, Writes,
};
use floodwall::http::{Attrs, ForHttp, Refusal, Server, header};
use http::StatusCode;
use tempfile::TempDir;
use tower::{Layer, ServiceExt, service_fn};

use super::rig::{Headers, Refuser, Rig, SECOND, eventually, request};

const ADA: Headers<'_> = &[("attr:user", "ada")];

struct Shop {
    rig: Rig,
    /// The requests that have reached the app. A body that is a status gets that status.
    seen: Arc<Mutex<Vec<http::Request<String>>>>,
    _folder: TempDir,
}

impl Shop {
    /// A shop whose one tier defers, is switched off, and is being drained.
    fn new(change: impl FnOnce(DegradeConfig) -> DegradeConfig) -> Self {
        let shop = Self::undrained(change);
        tokio::spawn(shop.rig.degrade.run_deferred(shop.rig.app.clone()));
        shop
    }

    fn undrained(change: impl FnOnce(DegradeConfig) -> DegradeConfig) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let config = DegradeConfig::new()
            .tier(tier())
            .journal(folder.path().join("j"));
        let rig = Rig::with(change(config.keep(2)));
        let seen = Arc::<Mutex<Vec<_>>>::default();
        let log = seen.clone();
        rig.handle(move |request| {
            let log = log.clone();
            async move {
                let (mut head, body) = request.into_parts();
                head.extensions.insert(Rank::current());
                let body = floodwall_tests::text(http::Response::new(body)).await;
                assert_ne!(body, "panic", "as the test asks");
                let status = body.parse().unwrap_or(StatusCode::OK);
                log.lock()
                    .unwrap()
                    .push(http::Request::from_parts(head, body));
                status
            }
        });
        Self {
            rig,
            seen,
            _folder: folder,
        }
    }

    async fn defer(&self, headers: Headers<'_>, body: &str) -> String {
        let answer = self.rig.post("/reviews?item=7", headers, body).await;
        assert_eq!((answer.status, answer.source()), (202, "deferred"));
        let id = answer.headers[DEFERRED_ID_HEADER].to_str().unwrap();
        assert!(answer.body.contains(id));
        id.to_owned()
    }

    /// Switches the tier on, and lets time pass until nothing waits.
    async fn drain(&self) {
        self.rig.degrade.set_keep(9, None).unwrap();
        eventually(|| {
            self.rig.clock.advance(SECOND / 10);
            self.stats().waiting == 0
        })
        .await;
    }

    fn stats(&self) -> JournalStats {
        self.rig.degrade.stats().journal.unwrap()
    }

    fn bodies(&self) -> Vec<String> {
        self.seen
            .lock()
            .unwrap()
            .iter()
            .map(|request| request.body().clone())
            .collect()
    }

    async fn list(&self, selection: Selection) -> Vec<Entry> {
        self.rig
            .degrade
            .journal()
            .unwrap()
            .list(selection, 0, 100)
            .await
            .unwrap()
    }
}

fn tier() -> Tier {
    Tier::new("reviews", 3).writes(Writes::Defer)
}

#[tokio::test]
async fn a_write_stays_in_a_tier_that_it_matched_by_its_credentials() {
    let partners = Tier::new("partners", 1).when(header("x-api-key").is_present());
    let shop = Shop::new(|config| config.tier(partners.writes(Writes::Defer)));
    shop.rig.degrade.set_read_only(true, None);
    shop.defer(&[("x-api-key", "k")], "order").await;
    // The tier that it would match now is still off.
    shop.rig.degrade.set_read_only(false, None);
    eventually(|| {
        shop.rig.clock.advance(SECOND / 10);
        shop.bodies() == ["order"]
    })
    .await;
}

#[tokio::test]
async fn a_write_that_is_sent_elsewhere_is_set_aside_not_forgotten() {
    let shop = Shop::new(|config| config);
    for status in ["301", "302", "303", "307", "308"] {
        shop.defer(ADA, status).await;
    }
    shop.drain().await;
    let kept = shop.list(Selection::SetAside).await;
    let problems: Vec<_> = kept.into_iter().filter_map(|entry| entry.problem).collect();
    assert_eq!(problems, ["status 301", "status 307", "status 308"]);
}

#[tokio::test]
async fn a_write_runs_later_as_it_was_sent_but_last_in_rank_and_without_credentials() {
    let shop = Shop::new(|config| config);
    let secrets = [
        ("authorization", "secret"),
        ("cookie", "secret"),
        ("x-api-key", "secret"),
    ];
    let id = shop
        .defer(&[ADA, &secrets, &[("x-mood", "glad")]].concat(), "lovely")
        .await;
    shop.defer(&[ADA, &[("idempotency-key", "hers")]].concat(), "again")
        .await;
    assert_eq!(shop.list(Selection::Waiting).await[0].id, id);
    for file in std::fs::read_dir(shop._folder.path()).unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap();
        assert!(!bytes.windows(6).any(|window| window == b"secret"));
    }
    assert!(shop.bodies().is_empty());
    shop.drain().await;

    let seen = shop.seen.lock().unwrap();
    let (first, extensions) = (&seen[0], seen[0].extensions());
    assert_eq!(
        format!("{} {} {}", first.method(), first.uri(), first.body()),
        "POST /reviews?item=7 lovely"
    );
    assert_eq!(first.headers()["x-mood"], "glad");
    assert_eq!(first.headers()["idempotency-key"], format!("\"{id}\""));
    assert_eq!(extensions.get::<Attrs>().unwrap().get("user"), Some("ada"));
    assert_eq!(extensions.get::<Replayed>().unwrap().id(), id);
    assert_eq!(extensions.get(), Some(&Some(Rank::LAST)));
    assert_eq!(seen[1].headers()["idempotency-key"], "hers");
    assert_eq!((shop.stats().completed, shop.stats().bytes), (2, 0));
}

#[tokio::test]
async fn only_a_write_that_never_reached_the_app_is_deferred() {
    let shop = Shop::new(|config| config.keep(9));
    assert_eq!(shop.rig.post("/", ADA, "503").await.status, 503);
    shop.rig.refuse(Reason::RateLimited);
    assert_eq!(shop.rig.post("/", ADA, "over quota").await.status, 429);
    for (reason, user) in [(Reason::Overloaded, "ada"), (Reason::CircuitOpen, "bob")] {
        shop.rig.refuse(reason);
        shop.defer(&[("attr:user", user)], "refused").await;
    }
    shop.rig.degrade.set_read_only(true, None);
    shop.defer(&[], "read-only").await;
    shop.rig.degrade.clear_overrides();
    shop.rig.refuse(None);
    shop.drain().await;
    assert_eq!((shop.bodies().len(), shop.stats().completed), (4, 3));
}

#[tokio::test]
async fn nothing_is_deferred_without_a_drainer_or_on_a_client() {
    let shop = Shop::undrained(|config| config);
    assert_eq!(shop.rig.post("/", ADA, "lovely").await.status, 503);
    let drainer = shop.rig.degrade.run_deferred(shop.rig.app.clone());
    let client = service_fn(async |_| Ok::<_, std::io::Error>(http::Response::new(String::new())));
    let client = shop.rig.degrade.for_http_client().layer(client);
    let error = client
        .oneshot(request("POST", "/", ADA, "lovely"))
        .await
        .unwrap_err();
    assert_eq!(error.rejection().unwrap().reason(), Reason::SwitchedOff);
    drop(drainer);
    assert_eq!(shop.rig.post("/", ADA, "lovely").await.status, 503);
}

#[tokio::test]
async fn a_callers_new_writes_queue_behind_its_waiting_ones() {
    let by_cart = tier().order_by(header("x-cart"));
    for (tier, name) in [(tier(), "attr:user"), (by_cart, "x-cart")] {
        let shop = Shop::undrained(|config| config.tier(tier));
        let drainer = shop.rig.degrade.run_deferred(shop.rig.app.clone());
        shop.defer(&[(name, "ada")], "first").await;
        shop.rig.degrade.set_keep(9, None).unwrap();
        shop.defer(&[(name, "ada")], "second").await;
        assert_eq!(
            shop.rig.post("/", &[(name, "bob")], "bob's").await.status,
            200
        );
        tokio::spawn(drainer);
        shop.drain().await;
        assert_eq!(
            shop.rig.post("/", &[(name, "ada")], "third").await.status,
            200
        );
        assert_eq!(shop.bodies(), ["bob's", "first", "second", "third"]);
    }
}

#[tokio::test]
async fn a_write_that_keeps_failing_or_is_invalid_is_set_aside_for_an_operator() {
    let shop = Shop::new(|config| config.max_attempts(3));
    let mut ids = Vec::new();
    for body in ["500", "422", "panic", "fine"] {
        ids.push(shop.defer(ADA, body).await);
    }
    shop.drain().await;
    assert_eq!(shop.bodies(), ["500", "500", "500", "422", "fine"]);
    let key = |run: usize| shop.seen.lock().unwrap()[run].headers()["idempotency-key"].clone();
    assert!(key(0) == key(2) && key(0) != key(3));
    let aside = shop.list(Selection::SetAside).await;
    let problems: Vec<_> = aside
        .iter()
        .map(|entry| (entry.attempts, entry.problem.as_deref().unwrap()))
        .collect();
    assert_eq!(
        problems,
        [
            (3, "status 500"),
            (1, "status 422"),
            (3, "the handler panicked")
        ]
    );

    let journal = shop.rig.degrade.journal().unwrap();
    assert_eq!(
        journal
            .list(Selection::All, aside[0].position, 1)
            .await
            .unwrap(),
        aside[1..2]
    );
    assert_eq!(
        journal.discard(Selection::Id(ids.remove(0))).await.unwrap(),
        1
    );
    shop.rig.answer(200, &[], "mended");
    assert_eq!(journal.retry(Selection::All).await.unwrap(), 2);
    shop.drain().await;
    assert_eq!(
        (
            shop.stats().completed,
            shop.stats().set_aside,
            shop.stats().bytes
        ),
        (3, 0, 0)
    );
}

#[tokio::test]
async fn an_old_write_is_set_aside_unrun_and_can_be_retried() {
    let shop = Shop::new(|config| config);
    shop.defer(ADA, "old").await;
    shop.rig.clock.advance(SECOND * 86_401);
    shop.drain().await;
    assert_eq!(
        shop.list(Selection::SetAside).await[0].problem.as_deref(),
        Some("expired")
    );
    assert!(shop.bodies().is_empty());
    shop.rig
        .degrade
        .journal()
        .unwrap()
        .retry(Selection::SetAside)
        .await
        .unwrap();
    shop.drain().await;
    assert_eq!(shop.bodies(), ["old"]);
}

#[tokio::test]
async fn a_full_journal_or_a_long_body_gives_503() {
    let shop = Shop::new(|config| config.journal_size(3_000).max_body(2_000));
    assert_eq!(
        shop.rig.post("/", ADA, &"x".repeat(2_001)).await.status,
        503
    );
    let body = "x".repeat(1_000);
    shop.defer(ADA, &body).await;
    shop.defer(ADA, &body).await;
    assert_eq!(shop.rig.post("/", ADA, &body).await.status, 503);
    shop.drain().await;
    assert_eq!((shop.stats().completed, shop.stats().refused), (2, 1));
    assert_eq!(
        shop.rig.post("/", ADA, &"x".repeat(2_001)).await.status,
        200
    );
}

#[tokio::test]
async fn draining_starts_with_one_write_and_keeps_to_its_concurrency() {
    let shop = Shop::undrained(|config| config.drain_concurrency(3));
    let drainer = shop.rig.degrade.run_deferred(shop.rig.app.clone());
    for user in 0..20 {
        shop.defer(&[("attr:user", &user.to_string())], "").await;
    }
    let (gate, running) = (Arc::new(tokio::sync::Semaphore::new(0)), Arc::new(()));
    let (theirs, token) = (gate.clone(), Arc::downgrade(&running));
    shop.rig.handle(move |_| {
        let (gate, running) = (theirs.clone(), token.upgrade());
        async move { drop((gate.acquire().await.unwrap().forget(), running)) }
    });
    shop.rig.degrade.set_keep(9, None).unwrap();
    tokio::spawn(drainer);
    for (done, at_once) in (0..).zip([1, 2, 3, 3, 3]) {
        eventually(|| shop.stats().completed == done && Arc::strong_count(&running) > at_once)
            .await;
        // The journal answers in order, so any further turn has been given its write by now.
        shop.list(Selection::All).await;
        tokio::task::yield_now().await;
        assert_eq!(Arc::strong_count(&running) - 1, at_once);
        gate.add_permits(1);
    }
}

#[tokio::test]
async fn a_reload_keeps_the_journal_and_will_not_abandon_waiting_writes() {
    let shop = Shop::new(|config| config);
    let (degrade, config) = (&shop.rig.degrade, shop.rig.degrade.config());
    shop.defer(ADA, "first").await;
    degrade
        .reconfigure(config.clone().journal_size(1 << 20))
        .unwrap();
    let moved = config.journal(shop._folder.path().join("other"));
    assert!(
        degrade
            .reconfigure(moved.clone())
            .unwrap_err()
            .problem()
            .contains("waiting")
    );
    shop.drain().await;
    degrade.reconfigure(moved).unwrap();
    degrade.clear_overrides();
    shop.defer(ADA, "second").await;
    shop.drain().await;
    assert_eq!(shop.bodies(), ["first", "second"]);
}

#[tokio::test]
async fn the_journals_own_tries_are_not_counted_as_refusals() {
    let shop = Shop::undrained(|config| config);
    let tries = Arc::new(Mutex::new(0));
    let counted = tries.clone();
    let app = tower::ServiceExt::map_request(shop.rig.app.clone(), move |request| {
        *counted.lock().unwrap() += 1;
        request
    });
    tokio::spawn(shop.rig.degrade.run_deferred(app));
    shop.defer(ADA, "later").await;
    eventually(|| {
        shop.rig.clock.advance(SECOND);
        *tries.lock().unwrap() > 2
    })
    .await;
    assert_eq!(shop.rig.degrade.stats().tiers[0].refused, 0);
}

#[tokio::test]
async fn a_write_that_is_slow_is_not_deferred() {
    let shop = Shop::new(|config| config.keep(9).tier(tier().timeout(SECOND)));
    shop.rig.hang();
    let mut write = tokio_test::task::spawn(shop.rig.post("/", ADA, "slow"));
    for _ in 0..2 {
        assert!(write.poll().is_pending());
        shop.rig.clock.advance(SECOND);
    }
    assert!(shop.list(Selection::All).await.is_empty());
}

#[tokio::test]
async fn a_deferred_write_that_hangs_is_cut_off_and_counts_as_an_attempt() {
    let shop = Shop::new(|config| config.max_attempts(1));
    shop.defer(ADA, "slow").await;
    shop.rig.hang();
    shop.drain().await;
    let aside = shop.list(Selection::SetAside).await;
    assert_eq!(aside[0].problem.as_deref(), Some("timed out"));
}

#[tokio::test]
async fn the_reason_of_a_refusal_decides_whether_a_write_waits_whatever_its_status() {
    for (reason, status, waits) in [
        (Reason::Overloaded, StatusCode::TOO_MANY_REQUESTS, true),
        (Reason::BodyTooLarge, StatusCode::OK, false),
        (Reason::TooCostly, StatusCode::TOO_MANY_REQUESTS, false),
    ] {
        let (shop, gate) = (Shop::undrained(|config| config), Refuser::default());
        gate.refuse(reason);
        let tries = Arc::new(Mutex::new(0));
        let counted = tries.clone();
        let server = Server::new().render_with(move |_| {
            *counted.lock().unwrap() += 1;
            Refusal::new().status(status)
        });
        let app = GateLayer::new(gate, server).layer(shop.rig.app.clone());
        tokio::spawn(shop.rig.degrade.run_deferred(app));
        shop.defer(ADA, "later").await;
        eventually(|| {
            shop.rig.clock.advance(SECOND);
            *tries.lock().unwrap() > 2 || shop.stats().set_aside > 0
        })
        .await;
        assert_eq!(shop.stats().waiting == 1, waits, "{reason:?}");
    }
}
