use axum::Router;
use floodwall::core::Reason;
use floodwall::degrade::{DegradeConfig, Reads, Tier};
use floodwall::http::{ForHttp, header, method};
use floodwall_tests::{get, open_body, text};
use http_body_util::BodyExt;
use tower::ServiceExt;

use super::rig::{Headers, Rig, SECOND, cached, request};

#[tokio::test]
async fn every_kind_of_outage_gets_the_copy_with_its_age() {
    let rig = Rig::new(cached().timeout(SECOND));
    let caching = [
        ("age", "2"),
        ("cdn-cache-control", "max-age=60"),
        ("x-kept", "yes"),
    ];
    rig.answer(200, &caching, "good");
    rig.get("/a", &[]).await;
    rig.clock.advance(5 * SECOND);
    for status in [500, 502, 503, 504] {
        rig.answer(status, &[], "down");
        let answer = rig.get("/a", &[]).await;
        assert_eq!(
            (answer.status, answer.source(), &*answer.body),
            (200, "cache", "good")
        );
        assert_eq!(answer.headers["age"], "7");
        assert_eq!(answer.headers["cache-control"], "no-store");
        assert_eq!(answer.headers["x-kept"], "yes");
        let forwarded = format!("floodwall; fwd=stale; fwd-status={status}");
        assert_eq!(answer.headers["cache-status"], forwarded);
        assert!(!answer.headers.contains_key("cdn-cache-control"));
    }
    rig.hang();
    let late = rig.get_during("/a", SECOND).await;
    assert_eq!(late.body, "good");
    assert_eq!(late.headers["cache-status"], "floodwall; fwd=stale");
    for reason in [Reason::CircuitOpen, Reason::Overloaded] {
        rig.refuse(reason);
        let refused = rig.get("/a", &[]).await;
        assert_eq!(refused.body, "good");
        assert_eq!(refused.headers["cache-status"], "floodwall; hit");
    }
    rig.refuse(Reason::RateLimited);
    assert_eq!(rig.get("/a", &[]).await.status, 429);
}

#[tokio::test]
async fn a_denial_or_a_deletion_is_passed_on_and_removes_the_copy() {
    for (status, removes) in [
        (401, true),
        (403, true),
        (404, true),
        (410, true),
        (400, false),
        (429, false),
        (501, false),
    ] {
        let rig = Rig::new(cached());
        rig.get("/a", &[]).await;
        rig.answer(status, &[], "no");
        assert_eq!(rig.get("/a", &[]).await.status, status);
        rig.fail();
        assert_eq!(rig.get("/a", &[]).await.status == 500, removes, "{status}");
    }
}

#[tokio::test]
async fn a_copy_is_served_up_to_its_age_limit() {
    let own_limit: Headers<'_> = &[("cache-control", "max-age=10, stale-if-error=20")];
    for (headers, limit) in [(&[][..], 60), (own_limit, 30)] {
        let rig = Rig::new(cached().max_stale(60 * SECOND));
        rig.answer(200, headers, "good");
        rig.get("/a", &[]).await;
        rig.fail();
        rig.clock.advance(limit * SECOND);
        assert_eq!(rig.get("/a", &[]).await.body, "good");
        rig.clock.advance(SECOND);
        assert_eq!(rig.get("/a", &[]).await.body, "down");
    }
}

#[tokio::test]
async fn what_a_shared_cache_must_not_reuse_is_not_stored() {
    let directives = [
        "must-revalidate",
        "proxy-revalidate",
        "s-maxage=9",
        "No-Cache",
        "max-age=1; Private",
    ];
    let mut cases: Vec<_> = directives
        .map(|value| ("GET", 200, ("cache-control", value)))
        .into();
    let plain = ("x-plain", "1");
    cases.extend([
        ("GET", 200, ("vary", "accept, *")),
        ("HEAD", 200, plain),
        ("POST", 200, plain),
    ]);
    cases.extend([("GET", 206, plain), ("GET", 304, plain)]);
    cases.push(("GET", 200, ("content-type", "text/event-stream")));
    for (method, status, header) in cases {
        let rig = Rig::new(cached());
        rig.answer(status, &[header], "good");
        rig.send(request(method, "/a", &[], "")).await;
        assert_eq!(
            rig.degrade.stats().cache.recorded,
            0,
            "{method} {status} {header:?}"
        );
    }
    let rig = Rig::new(cached());
    rig.get("/a", &[("cache-control", "no-store")]).await;
    assert_eq!(rig.degrade.stats().cache.recorded, 0);
}

#[tokio::test]
async fn a_change_in_any_dimension_of_the_request_is_a_miss() {
    let other = Tier::new("other", 1).when(header("x-tier").is("other"));
    let rig = Rig::with(
        DegradeConfig::new()
            .tier(cached())
            .tier(other.reads([Reads::Cache])),
    );
    rig.answer(
        200,
        &[("vary", "Accept-Language"), ("content-encoding", "gzip")],
        "good",
    );
    let stored = [
        ("host", "a.test"),
        ("accept-language", "de"),
        ("accept-encoding", "gzip"),
    ];
    rig.get("/a?q=1", &stored).await;
    rig.fail();
    assert_eq!(rig.get("/a?q=1", &stored).await.source(), "cache");
    assert_eq!(
        rig.get("http://A.test/a?q=1", &stored[1..]).await.source(),
        "cache"
    );
    assert_eq!(rig.get("/a?q=2", &stored).await.status, 500);
    for (name, _) in stored {
        let mut changed: Vec<_> = stored.into_iter().filter(|pair| pair.0 != name).collect();
        assert_eq!(rig.get("/a?q=1", &changed).await.status, 500, "no {name}");
        changed.push((name, "other"));
        assert_eq!(
            rig.get("/a?q=1", &changed).await.status,
            500,
            "other {name}"
        );
    }
    for name in ["x-tier", "x-forwarded-host", "host"] {
        let more = [&stored[..], &[(name, "other")]].concat();
        assert_eq!(rig.get("/a?q=1", &more).await.status, 500, "added {name}");
    }
}

#[tokio::test]
async fn variants_stand_side_by_side_and_answer_head_too() {
    let rig = Rig::new(cached());
    for language in ["de", "fr"] {
        rig.answer(200, &[("vary", "accept-language")], language);
        rig.get("/a", &[("accept-language", language)]).await;
    }
    rig.fail();
    for language in ["de", "fr"] {
        assert_eq!(
            rig.get("/a", &[("accept-language", language)]).await.body,
            language
        );
    }
    let head = rig
        .send(request("HEAD", "/a", &[("accept-language", "de")], ""))
        .await;
    assert_eq!((head.status, &*head.body), (200, ""));
    assert_eq!(head.headers["content-length"], "2");
}

#[tokio::test]
async fn nested_routers_have_copies_of_their_own() {
    let degrade = DegradeConfig::new().tier(cached()).build().unwrap();
    let page = Router::new().route("/x", axum::routing::get(async || "good"));
    let page = page.layer(degrade.for_server());
    let app = Router::new().nest("/a", page.clone()).nest("/b", page);
    text(app.clone().oneshot(get("/a/x")).await.unwrap()).await;
    degrade.set_keep(2, None).unwrap();
    assert_eq!(
        app.clone().oneshot(get("/a/x")).await.unwrap().status(),
        200
    );
    assert_eq!(app.oneshot(get("/b/x")).await.unwrap().status(), 503);
}

#[tokio::test]
async fn a_read_by_post_is_keyed_by_its_body() {
    let rig = Rig::with(
        DegradeConfig::new()
            .tier(cached().read_when(method().is("POST")))
            .max_body(8),
    );
    rig.handle(async |request| axum::body::to_bytes(request.into_body(), 99).await.unwrap());
    for body in ["tea", "longer than the limit"] {
        assert_eq!(rig.post("/search", &[], body).await.body, body);
    }
    rig.fail();
    assert_eq!(rig.post("/search", &[], "tea").await.body, "tea");
    for body in ["coffee", "", "longer than the limit"] {
        assert_eq!(rig.post("/search", &[], body).await.status, 500);
    }
}

#[tokio::test]
async fn a_successful_write_in_any_tier_removes_every_callers_copy() {
    let tier = cached().when(method().is("GET")).cache_by(header("x-user"));
    for (status, removes) in [(204, true), (303, true), (422, false)] {
        let rig = Rig::new(tier.clone());
        let reads = [("/a", "ada"), ("/a", "bob"), ("/b", "ada")];
        for (uri, user) in reads {
            rig.get(uri, &[("x-user", user)]).await;
        }
        rig.answer(status, &[], "");
        rig.post("/a", &[], "new").await;
        rig.fail();
        for (uri, user) in reads {
            let is_gone = rig.get(uri, &[("x-user", user)]).await.status == 500;
            assert_eq!(is_gone, removes && uri == "/a", "{status} {uri} {user}");
        }
    }
}

#[tokio::test]
async fn a_response_that_a_write_overtook_is_not_stored() {
    let rig = Rig::new(cached());
    let outdated = rig.head_of(get("/a")).await;
    rig.post("/a", &[], "new").await;
    text(outdated).await;
    rig.fail();
    assert_eq!(rig.get("/a", &[]).await.status, 500);
}

#[tokio::test]
async fn a_hot_uri_is_recorded_once_a_second_by_one_request() {
    let rig = Rig::new(cached());
    rig.get("/a", &[]).await;
    for recorded in [1, 2] {
        let heads = futures_util::future::join_all((0..20).map(|_| rig.head_of(get("/a")))).await;
        futures_util::future::join_all(heads.into_iter().map(text)).await;
        assert_eq!(rig.degrade.stats().cache.recorded, recorded);
        rig.clock.advance(SECOND);
    }
}

#[tokio::test]
async fn a_long_or_endless_reply_streams_through_and_is_not_stored() {
    let rig = Rig::new(cached());
    rig.answer(200, &[], &"x".repeat(2 << 20));
    assert_eq!(rig.get("/long", &[]).await.body.len(), 2 << 20);

    let (sender, body) = open_body();
    rig.stream(body);
    let mut body = rig.head_of(get("/endless")).await.into_body();
    let chunk = bytes::Bytes::from(vec![0; 64 << 10]);
    let memory = allocation_counter::measure(|| {
        for _ in 0..1000 {
            sender.data(chunk.clone());
            let frame = tokio::task::unconstrained(body.frame());
            let frame = futures_util::FutureExt::now_or_never(frame).expect("it is held back");
            assert_eq!(
                frame.unwrap().unwrap().into_data().unwrap().len(),
                chunk.len()
            );
        }
    });
    assert!(memory.bytes_max < 4 << 20, "{memory:?}");
    drop(sender);
    assert!(body.frame().await.is_none());
    assert_eq!(rig.degrade.stats().cache.recorded, 0);
}

#[tokio::test]
async fn a_body_that_fails_or_is_dropped_leaves_the_earlier_copy() {
    let rig = Rig::new(cached());
    rig.get("/a", &[]).await;
    rig.clock.advance(2 * SECOND);
    for (ending, served) in [("fails", "live"), ("is dropped", "live"), ("ends", "new")] {
        let (sender, body) = open_body();
        rig.stream(body);
        let mut body = rig.head_of(get("/a")).await.into_body();
        sender.data("new");
        body.frame().await.unwrap().unwrap();
        match ending {
            "fails" => sender.fail(),
            _ => drop(sender),
        }
        if ending != "is dropped" {
            while body.frame().await.is_some() {}
        }
        drop(body);
        rig.fail();
        assert_eq!(rig.get("/a", &[]).await.body, served, "it {ending}");
    }
}

#[tokio::test]
async fn the_cache_keeps_to_its_size_also_when_that_is_cut() {
    let config = DegradeConfig::new().tier(cached());
    let rig = Rig::with(config.clone().cache_size(200_000));
    rig.answer(200, &[], &"x".repeat(5_000));
    for page in 0..300 {
        rig.get(&format!("/{page}"), &[]).await;
    }
    assert!((100_000..=200_000).contains(&rig.degrade.stats().cache.bytes));
    rig.degrade.reconfigure(config.cache_size(20_000)).unwrap();
    assert!(rig.degrade.stats().cache.bytes <= 20_000);
}

#[tokio::test]
async fn the_oldest_of_too_many_variants_goes() {
    let rig = Rig::new(cached());
    rig.answer(200, &[("vary", "x-kind")], "good");
    for kind in 0..=16 {
        rig.get("/a", &[("x-kind", &kind.to_string())]).await;
    }
    rig.fail();
    for (kind, status) in [("0", 500), ("1", 200), ("16", 200)] {
        assert_eq!(rig.get("/a", &[("x-kind", kind)]).await.status, status);
    }
}

#[tokio::test]
async fn unfinished_recordings_share_a_bound_and_give_their_room_back() {
    let rig = Rig::with(DegradeConfig::new().tier(cached()).cache_size(20_000));
    let (sender, body) = open_body();
    rig.stream(body);
    let mut stalled = rig.head_of(get("/stalled")).await.into_body();
    sender.data(vec![0; 18_000]);
    stalled.frame().await.unwrap().unwrap();

    rig.answer(200, &[], &"x".repeat(5_000));
    assert_eq!(rig.get("/a", &[]).await.body.len(), 5_000);
    assert_eq!(rig.degrade.stats().cache.recorded, 0);
    drop(stalled);
    rig.get("/a", &[]).await;
    assert_eq!(rig.degrade.stats().cache.recorded, 1);
}
