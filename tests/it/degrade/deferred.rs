//! What holds for deferred writes whatever their storage.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::routing::post;
use floodwall::core::{GateLayer, Rank, Reason};
use floodwall::degrade::{Replayed, Selection, Tier, Writes};
use floodwall::http::{Attrs, ForHttp, Refusal, Server, header};
use http::StatusCode;
use tokio::sync::Semaphore;
use tower::{Layer, ServiceExt, service_fn};

use super::rig::{Refuser, SECOND, eventually, request};
use super::shop::{ADA, BOB, Shop, Storage, on_each_storage, tier};

on_each_storage!(
    a_write_in_flight_gets_no_202_from_a_journal_that_a_reload_has_removed,
    a_write_stays_in_a_tier_that_it_matched_by_its_credentials,
    a_write_that_is_sent_elsewhere_is_set_aside_not_forgotten,
    a_write_runs_later_as_it_was_sent_but_last_in_rank_and_without_credentials,
    only_a_write_that_never_reached_the_app_is_deferred,
    nothing_is_deferred_without_a_drainer_or_on_a_client,
    an_old_write_is_set_aside_unrun_and_can_be_retried,
    a_full_journal_or_a_long_body_gives_503,
    draining_starts_with_one_write_and_keeps_to_its_concurrency,
    a_reload_keeps_the_journal_and_will_not_abandon_waiting_writes,
    the_journals_own_tries_are_not_counted_as_refusals,
    a_write_that_is_slow_is_not_deferred,
    the_reason_of_a_refusal_decides_whether_a_write_waits_whatever_its_status,
    nothing_runs_while_a_switch_is_off,
    a_credential_that_the_app_adds_reaches_the_handler,
    credentials_in_a_query_are_left_out_and_any_idempotency_key_is_kept,
    a_write_is_done_only_if_it_has_reached_its_own_route,
    one_caller_cannot_fill_the_journal_whatever_it_orders_by,
    a_stop_finishes_the_running_write_and_starts_no_other,
);

async fn a_write_stays_in_a_tier_that_it_matched_by_its_credentials(on: &Storage) {
    let partners = Tier::new("partners", 1).when(header("x-api-key").is_present());
    let shop = Shop::new(on, |config| config.tier(partners.writes(Writes::Defer)));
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

async fn a_write_that_is_sent_elsewhere_is_set_aside_not_forgotten(on: &Storage) {
    let shop = Shop::new(on, |config| config);
    for status in ["301", "302", "303", "307", "308"] {
        shop.defer(ADA, status).await;
    }
    shop.drain().await;
    let kept = shop.list(Selection::SetAside).await;
    let problems: Vec<_> = kept.into_iter().filter_map(|entry| entry.problem).collect();
    assert_eq!(problems, ["status 301", "status 307", "status 308"]);
}

async fn a_write_runs_later_as_it_was_sent_but_last_in_rank_and_without_credentials(on: &Storage) {
    let shop = Shop::new(on, |config| config);
    let passing = [
        ("authorization", "secret"),
        ("cookie", "secret"),
        ("x-api-key", "secret"),
        ("floodwall-timeout-ms", "60000"),
    ];
    let id = shop
        .defer(&[ADA, &passing, &[("x-mood", "glad")]].concat(), "lovely")
        .await;
    shop.defer(&[ADA, &[("idempotency-key", "hers")]].concat(), "again")
        .await;
    assert_eq!(shop.list(Selection::Waiting).await[0].id, id);
    assert!(shop.bodies().is_empty());
    shop.drain().await;

    let seen = shop.seen.lock().unwrap();
    let (first, extensions) = (&seen[0], seen[0].extensions());
    assert_eq!(
        format!("{} {} {}", first.method(), first.uri(), first.body()),
        "POST /reviews?item=7 lovely"
    );
    assert_eq!(first.headers()["x-mood"], "glad");
    assert!(!first.headers().contains_key("floodwall-timeout-ms"));
    assert!(!format!("{:?}", first.headers()).contains("secret"));
    assert_eq!(first.headers()["idempotency-key"], format!("\"{id}\""));
    assert_eq!(extensions.get::<Attrs>().unwrap().get("user"), Some("ada"));
    assert_eq!(extensions.get::<Replayed>().unwrap().id(), id);
    assert_eq!(extensions.get(), Some(&Some(Rank::LAST)));
    assert_eq!(seen[1].headers()["idempotency-key"], "hers");
    assert_eq!((shop.stats().completed, shop.stats().bytes), (2, 0));
}

async fn only_a_write_that_never_reached_the_app_is_deferred(on: &Storage) {
    let shop = Shop::new(on, |config| config.keep(9));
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

async fn nothing_is_deferred_without_a_drainer_or_on_a_client(on: &Storage) {
    let shop = Shop::undrained(on, |config| config);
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

async fn an_old_write_is_set_aside_unrun_and_can_be_retried(on: &Storage) {
    let shop = Shop::new(on, |config| config);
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

async fn a_full_journal_or_a_long_body_gives_503(on: &Storage) {
    let shop = Shop::new(on, |config| config.journal_size(3_000).max_body(2_000));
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

async fn draining_starts_with_one_write_and_keeps_to_its_concurrency(on: &Storage) {
    let shop = Shop::undrained(on, |config| config.drain_concurrency(3));
    let drainer = shop.rig.degrade.run_deferred(shop.rig.app.clone());
    for user in 0..20 {
        shop.defer(&[("attr:user", &user.to_string())], "").await;
    }
    let (gate, running) = (Arc::new(Semaphore::new(0)), Arc::new(()));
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
        for _ in 0..3 {
            shop.list(Selection::All).await;
        }
        assert_eq!(Arc::strong_count(&running) - 1, at_once);
        gate.add_permits(1);
    }
}

async fn a_reload_keeps_the_journal_and_will_not_abandon_waiting_writes(on: &Storage) {
    let shop = Shop::new(on, |config| config);
    let (degrade, config) = (&shop.rig.degrade, shop.rig.degrade.config());
    shop.defer(ADA, "first").await;
    degrade
        .reconfigure(config.clone().journal_size(1 << 20))
        .unwrap();
    let moved = on.add_to(config, &shop.rig.clock);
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

async fn the_journals_own_tries_are_not_counted_as_refusals(on: &Storage) {
    let shop = Shop::undrained(on, |config| config);
    let tries = Arc::new(Mutex::new(0));
    let counted = tries.clone();
    let app = tower::ServiceExt::map_request(shop.rig.app.clone(), move |request| {
        *counted.lock().unwrap() += 1;
        request
    });
    tokio::spawn(shop.rig.degrade.run_deferred(app));
    shop.defer(ADA, "later").await;
    shop.rig.refuse(Reason::Overloaded);
    shop.switch_on();
    eventually(|| {
        shop.rig.clock.advance(SECOND);
        *tries.lock().unwrap() > 2
    })
    .await;
    assert_eq!(shop.rig.degrade.stats().tiers[0].refused, 0);
}

async fn a_write_that_is_slow_is_not_deferred(on: &Storage) {
    let shop = Shop::new(on, |config| config.keep(9).tier(tier().timeout(SECOND)));
    shop.rig.hang();
    let long = shop.until(SECOND, || shop.rig.clock.now().as_nanos() > 50_000_000_000);
    tokio::select! {
        status = shop.post(ADA, "slow") => panic!("it got {status}"),
        () = long => {}
    }
    assert!(shop.list(Selection::All).await.is_empty());
}

async fn the_reason_of_a_refusal_decides_whether_a_write_waits_whatever_its_status(on: &Storage) {
    for (reason, status, waits) in [
        (Reason::Overloaded, StatusCode::TOO_MANY_REQUESTS, true),
        (Reason::BodyTooLarge, StatusCode::OK, false),
        (Reason::TooCostly, StatusCode::TOO_MANY_REQUESTS, false),
    ] {
        let (shop, gate) = (Shop::undrained(on, |config| config), Refuser::default());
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
        shop.switch_on();
        eventually(|| {
            shop.rig.clock.advance(SECOND);
            *tries.lock().unwrap() > 2 || shop.stats().set_aside > 0
        })
        .await;
        assert_eq!(shop.stats().waiting == 1, waits, "{reason:?}");
    }
}

async fn a_credential_that_the_app_adds_reaches_the_handler(on: &Storage) {
    let shop = Shop::undrained(on, |config| config);
    let app = (shop.rig.app.clone()).map_request(|mut request: http::Request<_>| {
        (request.headers_mut()).append("authorization", "the app's".parse().unwrap());
        request
    });
    tokio::spawn(shop.rig.degrade.run_deferred(app));
    shop.defer(&[("authorization", "hers")], "").await;
    shop.drain().await;
    let seen = shop.seen.lock().unwrap();
    assert!(
        seen[0]
            .headers()
            .get_all("authorization")
            .iter()
            .eq(["the app's"])
    );
}

async fn nothing_runs_while_a_switch_is_off(on: &Storage) {
    let shop = Shop::undrained(on, |config| config.keep(9).read_only(true));
    // With no layer, only the drain itself can obey the switch.
    let bare = service_fn(async |_| Err::<http::Response<String>, _>(()));
    tokio::spawn(shop.rig.degrade.run_deferred(bare));
    shop.defer(ADA, "later").await;
    shop.until(SECOND, || shop.rig.clock.now().as_nanos() > 50_000_000_000)
        .await;
    assert_eq!(shop.list(Selection::Waiting).await[0].attempts, 0);
}

async fn credentials_in_a_query_are_left_out_and_any_idempotency_key_is_kept(on: &Storage) {
    let shop = Shop::new(on, |config| config);
    let headers = [
        ("x-idempotency-key", "k"),
        ("referer", "/cart?Access%5FToken=s"),
        ("x-original-uri", "/cart?session_id=s&item=7"),
        ("x-amzn-oidc-data", "s"),
        ("x-otp", "s"),
    ];
    let uri = "/a?key=1&access_token=s&author=a%20b&apiKey=s&page_token=2";
    assert_eq!(shop.rig.post(uri, &headers, "").await.status, 202);
    let kept = "/a?key=1&author=a%20b&page_token=2";
    assert_eq!(shop.list(Selection::All).await[0].uri, kept);
    shop.drain().await;
    let seen = shop.seen.lock().unwrap();
    assert_eq!(seen[0].headers()["x-idempotency-key"], "k");
    assert_eq!(seen[0].headers()["referer"], "/cart");
    assert_eq!(seen[0].headers()["x-original-uri"], "/cart?item=7");
    assert!(seen[0].headers().values().all(|value| value != "s"));
}

async fn a_write_is_done_only_if_it_has_reached_its_own_route(on: &Storage) {
    let others: [fn(Router) -> Router; 3] = [
        |app| app.fallback("page"),
        |app| app.route("/{*rest}", post("page")),
        |app| app.route("/{shop}/{item}", post("page")),
    ];
    for (other, is_inside) in others.into_iter().flat_map(|it| [(it, true), (it, false)]) {
        for runs_whole in [false, true] {
            let shop = Shop::undrained(on, |config| config);
            let (degrade, ran) = (&shop.rig.degrade, Arc::new(Semaphore::new(0)));
            let counted = ran.clone();
            let inner = Router::new().route("/reviews", post(async move || counted.add_permits(1)));
            let inner = match is_inside {
                true => other(inner).layer(degrade.for_server()),
                false => other(inner.layer(degrade.for_server())),
            };
            let whole = Router::new().nest("/api", inner.clone());
            tokio::spawn(degrade.run_deferred(if runs_whole { whole.clone() } else { inner }));
            let answer = whole
                .oneshot(request("POST", "/api/reviews", ADA, ""))
                .await;
            assert_eq!(answer.unwrap().status(), 202);
            shop.switch_on();
            // In a shared journal it waits for a replica that has the route.
            let has_run =
                async || (shop.list(Selection::All).await.first()).is_none_or(|it| it.attempts > 0);
            while !has_run().await {}
            let kept = shop.list(Selection::All).await;
            assert_eq!(ran.available_permits(), usize::from(runs_whole));
            assert_eq!(kept.len(), usize::from(!runs_whole));
            assert!(
                kept.iter()
                    .all(|it| it.problem.as_ref().unwrap().contains("route"))
            );
        }
    }
}

async fn one_caller_cannot_fill_the_journal_whatever_it_orders_by(on: &Storage) {
    let by_cart = tier().order_by(header("x-cart"));
    let shop = Shop::new(on, |config| config.tier(by_cart).journal_size(100_000));
    let (body, mut accepted) = ("x".repeat(1000), 0);
    for cart in 0..80 {
        let cart = cart.to_string();
        accepted += u64::from(shop.post(&[ADA[0], ("x-cart", &cart)], &body).await == 202);
    }
    assert_eq!(shop.stats().waiting, accepted);
    assert!((50_000..52_000).contains(&shop.stats().bytes));
    shop.defer(BOB, &body).await;
}

async fn a_stop_finishes_the_running_write_and_starts_no_other(on: &Storage) {
    let shop = Shop::undrained(on, |config| config);
    let drainer = tokio::spawn(shop.rig.degrade.run_deferred(shop.rig.app.clone()));
    shop.defer(ADA, "first").await;
    shop.defer(ADA, "second").await;
    let (started, gate) = (Arc::new(Semaphore::new(0)), Arc::new(Semaphore::new(0)));
    let theirs = (started.clone(), gate.clone());
    shop.rig.handle(move |_| {
        let (started, gate) = theirs.clone();
        started.add_permits(1);
        async move { gate.acquire().await.unwrap().forget() }
    });
    shop.switch_on();
    started.acquire().await.unwrap().forget();
    let mut stop = tokio_test::task::spawn(shop.rig.degrade.shutdown());
    assert!(stop.poll().is_pending());
    gate.add_permits(9);
    stop.await;
    drainer.await.unwrap();
    assert_eq!(started.available_permits(), 0);
    assert_eq!((shop.stats().completed, shop.stats().waiting), (1, 1));
    assert_ne!(shop.post(ADA, "may not overtake").await, 200);
    assert_eq!(shop.post(BOB, "has nothing waiting").await, 200);
}

async fn a_write_in_flight_gets_no_202_from_a_journal_that_a_reload_has_removed(on: &Storage) {
    let shop = Shop::new(on, |config| config.keep(9));
    let (arrived, gate) = (Arc::new(Semaphore::new(0)), Arc::new(Semaphore::new(0)));
    let theirs = (arrived.clone(), gate.clone());
    let pause = move |request: axum::extract::Request, next: axum::middleware::Next| {
        let (arrived, gate) = theirs.clone();
        async move {
            arrived.add_permits(1);
            gate.acquire().await.unwrap().forget();
            next.run(request).await
        }
    };
    let full = Refuser::default();
    full.refuse(Reason::Overloaded);
    let app = Router::new()
        .route("/", post("done"))
        .layer(GateLayer::new(full, Server::new()))
        .layer(axum::middleware::from_fn(pause))
        .layer(shop.rig.degrade.for_server());
    let sent = tokio::spawn(app.oneshot(request("POST", "/", ADA, "")));
    arrived.acquire().await.unwrap().forget();
    shop.rig.degrade.reconfigure(Default::default()).unwrap();
    gate.add_permits(1);
    assert_eq!(sent.await.unwrap().unwrap().status(), 503);
}
