//! "Later" is not "never", and a bad write holds up nobody else.

use axum::Router;
use axum::routing::post;
use floodwall::core::Timestamp;
use floodwall::degrade::{Selection, Tier, Writes};
use floodwall::http::{ForHttp, header};
use http::StatusCode;
use tower::ServiceExt;

use super::rig::{SECOND, eventually, request};
use super::shop::{ADA, BOB, Shop, Storage, on_each_storage, tier};

on_each_storage!(
    without_a_matched_route_each_path_has_its_own_outage,
    a_long_outage_sets_nothing_aside_and_keeps_the_order,
    an_outage_of_one_route_is_an_outage_whatever_else_succeeds,
    an_outage_that_outlasts_expire_after_sets_writes_aside,
    retry_after_is_obeyed_for_that_write_alone,
    a_write_that_keeps_failing_while_others_succeed_is_set_aside_for_an_operator,
    writes_that_fail_hold_up_good_ones_only_briefly,
    writes_that_hang_hold_up_neither_other_callers_nor_other_tiers,
    a_write_that_is_set_aside_is_dropped_after_keep_set_aside,
    a_queue_that_only_grows_is_shown_until_it_shrinks,
);

fn seconds(shop: &Shop) -> u64 {
    shop.rig.clock.now().since(Timestamp::EPOCH).as_secs()
}

async fn a_long_outage_sets_nothing_aside_and_keeps_the_order(on: &Storage) {
    for status in [408, 429, 500, 502, 503] {
        let shop = Shop::new(on, |config| config.max_attempts(1));
        for body in ["a1", "b1", "a2", "b2", "a3"] {
            shop.defer(if body < "b" { ADA } else { BOB }, body).await;
        }
        shop.fail_with(status);
        shop.switch_on();
        shop.until(5 * SECOND, || shop.bodies().len() > 30).await;
        shop.fail_with(None);
        shop.drain().await;
        assert_eq!((shop.stats().completed, shop.stats().set_aside), (5, 0));
        let mut adas = shop.bodies();
        adas.retain(|body| body.starts_with('a'));
        adas.dedup();
        assert_eq!(adas, ["a1", "a2", "a3"], "{status}");
    }
}

async fn an_outage_of_one_route_is_an_outage_whatever_else_succeeds(on: &Storage) {
    let shop = Shop::undrained(on, |config| config.max_attempts(2));
    let down = async |body: String| StatusCode::from_u16(body.parse().unwrap()).unwrap();
    let app = Router::new()
        .route("/reviews", post(down).get("read"))
        .route("/votes", post("counted"))
        .layer(shop.rig.degrade.for_server());
    tokio::spawn(shop.rig.degrade.run_deferred(app.clone()));
    let send = |method, uri, who, body| app.clone().oneshot(request(method, uri, who, body));
    assert_eq!(
        send("POST", "/reviews", ADA, "500").await.unwrap().status(),
        202
    );
    shop.switch_on();
    while shop.list(Selection::All).await[0].attempts < 5 {
        shop.rig.clock.advance(SECOND);
        // A refusal of bad input needs no database.
        for (method, uri) in [
            ("GET", "/reviews"),
            ("POST", "/votes"),
            ("POST", "/reviews"),
        ] {
            send(method, uri, BOB, "422").await.unwrap();
        }
        assert_eq!(shop.stats().set_aside, 0);
    }
}

async fn an_outage_that_outlasts_expire_after_sets_writes_aside(on: &Storage) {
    let shop = Shop::new(on, |config| config.tier(tier().expire_after(600 * SECOND)));
    shop.defer(&[ADA[0], ("x-wait", "99999999")], "429").await;
    shop.defer(BOB, "500").await;
    shop.switch_on();
    shop.until(10 * SECOND, || shop.stats().set_aside > 0).await;
    assert!(seconds(&shop) >= 600);
    shop.until(10 * SECOND, || shop.stats().set_aside == 2)
        .await;
    let kept = shop.list(Selection::SetAside).await;
    assert!(
        kept.iter()
            .all(|it| it.problem.as_deref() == Some("expired"))
    );
}

async fn retry_after_is_obeyed_for_that_write_alone(on: &Storage) {
    for status in ["409", "429", "500", "503"] {
        let shop = Shop::new(on, |config| config);
        shop.defer(&[ADA[0], ("x-wait", "120")], status).await;
        shop.defer(BOB, "fine").await;
        shop.switch_on();
        shop.until(SECOND / 100, || shop.stats().completed == 1)
            .await;
        shop.until(2 * SECOND, || shop.bodies().len() > 2).await;
        assert!(seconds(&shop) >= 120, "{status}");
    }
}

async fn a_write_that_keeps_failing_while_others_succeed_is_set_aside_for_an_operator(
    on: &Storage,
) {
    let shop = Shop::new(on, |config| config.max_attempts(3));
    let mut ids = Vec::new();
    for body in ["500", "422", "panic", "hang", "fine"] {
        ids.push(shop.defer(ADA, body).await);
    }
    shop.defer(&[("attr:user", "cy")], "429").await;
    shop.switch_on();
    while shop.stats().completed == 0 {
        shop.rig.clock.advance(SECOND);
        assert_eq!(shop.post(BOB, "live").await, 200);
        assert!(seconds(&shop) < 80_000);
        tokio::time::sleep(SECOND / 1000).await;
    }
    let aside = shop.list(Selection::SetAside).await;
    let problems: Vec<_> = aside
        .iter()
        .filter_map(|it| it.problem.as_deref())
        .collect();
    assert_eq!(
        problems,
        [
            "status 500",
            "status 422",
            "the handler panicked",
            "timed out"
        ]
    );
    assert!(aside.iter().map(|it| it.attempts).eq([3, 1, 3, 3]));
    let key = format!("{:?}", ids[0]);
    let has_key = |it: &&http::Request<_>| {
        it.headers()
            .get("idempotency-key")
            .is_some_and(|it| *it == key)
    };
    assert_eq!(shop.seen.lock().unwrap().iter().filter(has_key).count(), 3);

    let journal = shop.journal();
    let second = journal.list(Selection::All, aside[0].position, 1).await;
    assert_eq!(second.unwrap(), aside[1..2]);
    let first = Selection::Id(ids.remove(0));
    assert_eq!(journal.discard(first).await.unwrap(), 1);
    shop.rig.answer(200, &[], "mended");
    assert_eq!(journal.retry(Selection::All).await.unwrap(), 3);
    shop.drain().await;
    assert_eq!((shop.stats().set_aside, shop.stats().bytes), (0, 0));
}

async fn writes_that_fail_hold_up_good_ones_only_briefly(on: &Storage) {
    let shop = Shop::new(on, |config| config);
    for user in 0..100 {
        let body = if user < 40 { "500" } else { "fine" };
        shop.defer(&[("attr:user", &user.to_string())], body).await;
        shop.rig.clock.advance(SECOND / 1000);
    }
    shop.switch_on();
    let clock = &shop.rig.clock;
    // Time passes only for pauses that are short.
    eventually(|| {
        let is_soon = |time: &Timestamp| time.since(clock.now()) <= SECOND / 40;
        if let Some(time) = clock.next_wakeup().filter(is_soon) {
            clock.set(time.max(clock.now()));
        }
        shop.stats().completed == 60
    })
    .await;
    assert!(seconds(&shop) < 3);
}

async fn writes_that_hang_hold_up_neither_other_callers_nor_other_tiers(on: &Storage) {
    let orders = Tier::new("orders", 3).when(header("x-order").is_present());
    let tiers = [orders.writes(Writes::Defer), tier()];
    let shop = Shop::new(on, |config| config.tiers(tiers).drain_concurrency(3));
    for (user, body) in [("1", "hang"), ("2", "hang"), ("3", "fine"), ("4", "hang")] {
        shop.defer(&[("attr:user", user)], body).await;
        shop.rig.clock.advance(SECOND / 1000);
    }
    shop.switch_on();
    for started in [1, 2, 4] {
        eventually(|| shop.bodies().len() >= started).await;
        shop.rig.clock.advance(SECOND);
    }
    // The first tier now has every place.
    shop.rig.degrade.set_read_only(true, None);
    shop.defer(&[("x-order", "1")], "order").await;
    shop.rig.degrade.set_read_only(false, None);
    eventually(|| shop.stats().completed == 2).await;
}

async fn a_write_that_is_set_aside_is_dropped_after_keep_set_aside(on: &Storage) {
    let shop = Shop::new(on, |config| config.keep_set_aside(3600 * SECOND));
    shop.defer(ADA, "422").await;
    shop.drain().await;
    shop.until(60 * SECOND, || shop.stats().dropped == 1).await;
    assert!(seconds(&shop) >= 3600);
    assert_eq!((shop.stats().set_aside, shop.stats().bytes), (0, 0));
}

async fn a_queue_that_only_grows_is_shown_until_it_shrinks(on: &Storage) {
    let shop = Shop::new(on, |config| config);
    for _ in 0..200 {
        if !shop.stats().growing {
            shop.defer(ADA, "more").await;
            shop.rig.clock.advance(SECOND);
        }
    }
    assert!(shop.stats().growing && seconds(&shop) >= 10);
    shop.drain().await;
    shop.until(SECOND, || !shop.stats().growing).await;
}

async fn without_a_matched_route_each_path_has_its_own_outage(on: &Storage) {
    let shop = Shop::new(on, |config| config.max_attempts(2));
    shop.defer(ADA, "500").await;
    shop.switch_on();
    while shop.list(Selection::All).await[0].attempts < 5 {
        shop.rig.clock.advance(SECOND);
        assert_eq!(shop.rig.post("/likes", BOB, "").await.status, 200);
        assert_eq!(shop.stats().set_aside, 0);
    }
}
