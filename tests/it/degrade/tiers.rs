use std::convert::Infallible;
use std::future::ready;

use floodwall::core::{Rank, Reason};
use floodwall::degrade::{Cause, DegradeConfig, Fallback, Reads, Tier, Writes};
use floodwall::http::{ForHttp, json, path};
use floodwall::priority::Admission;
use floodwall_tests::{get, open_body, text};
use futures_util::FutureExt;
use http::{Request, Response};
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};

use super::rig::{Rig, SECOND, cached, request};

fn at(name: &str, level: u8, pattern: &str) -> Tier {
    Tier::new(name, level).when(path().matches(pattern).unwrap())
}

fn shop() -> DegradeConfig {
    let reviews = at("reviews", 3, "/shop/{*rest}").reads([Reads::Cache]);
    let login = at("login", 1, "/login").writes(Writes::Allow);
    DegradeConfig::new().tiers([reviews, at("pay", 1, "/shop/pay"), login])
}

async fn statuses(rig: &Rig) -> [u16; 3] {
    let post = async |uri| rig.post(uri, &[], "").await.status;
    [
        post("/shop/pay").await,
        post("/other").await,
        post("/shop/review").await,
    ]
}

#[tokio::test]
async fn a_request_runs_at_the_level_of_its_most_important_tier() {
    let rig = Rig::with(shop());
    rig.handle(async |_| Rank::current().unwrap_or_default().to_string());
    for (uri, rank) in [
        ("/shop/pay", "1.5"),
        ("/other", "2.5"),
        ("/shop/review", "3.5"),
    ] {
        assert_eq!(rig.get(uri, &[]).await.body, rank);
    }
}

#[tokio::test]
async fn a_switch_set_by_hand_outlives_a_reload_and_expires_or_is_cleared() {
    let rig = Rig::with(shop().keep(2));
    assert_eq!(statuses(&rig).await, [200, 200, 503]);
    rig.degrade.set_keep(1, Some(60 * SECOND)).unwrap();
    rig.degrade.reconfigure(shop()).unwrap();
    assert_eq!(statuses(&rig).await, [200, 503, 503]);
    let second = rig.degrade.stats().levels[1];
    assert_eq!(
        (second.on, second.manual.unwrap().expires_in),
        (false, Some(60 * SECOND))
    );

    rig.degrade.set_level(1, false, None).unwrap();
    rig.clock.advance(60 * SECOND);
    assert_eq!(statuses(&rig).await, [503, 200, 200]);
    rig.degrade.clear_level(1);
    assert_eq!(statuses(&rig).await, [200, 200, 200]);
    assert!(rig.degrade.set_level(10, false, None).is_err());
    let pay = rig.degrade.tier("pay").unwrap().stats();
    assert_eq!((pay.live, pay.refused), (3, 1));
}

#[tokio::test]
async fn read_only_mode_bars_writes_but_logins_and_reads_from_the_cache_first() {
    let rig = Rig::with(shop());
    rig.get("/shop/known", &[]).await;
    rig.degrade.set_read_only(true, None);
    assert_eq!(statuses(&rig).await, [503; 3]);
    assert_eq!(rig.post("/login", &[], "").await.status, 200);
    assert_eq!(
        rig.send(request("OPTIONS", "/shop/x", &[], ""))
            .await
            .status,
        200
    );
    assert_eq!(rig.get("/shop/known", &[]).await.source(), "cache");
    assert_eq!(rig.get("/shop/new", &[]).await.source(), "app");
    rig.degrade.clear_read_only();
    assert_eq!(rig.get("/shop/known", &[]).await.source(), "app");
}

#[tokio::test]
async fn strain_shows_during_overload_and_passes_by_itself() {
    let rig = Rig::with(shop());
    assert!(!rig.degrade.is_strained());
    rig.refuse(Reason::Overloaded);
    rig.get("/other", &[]).await;
    assert!(rig.degrade.is_strained());
    rig.clock.advance(SECOND);
    assert!(!rig.degrade.is_strained());
    rig.degrade.set_strain_signal(|| true);
    assert!(rig.degrade.is_strained());
}

#[tokio::test]
async fn admission_further_in_gives_the_next_slot_to_the_better_level() {
    let degrade = shop().build().unwrap();
    let app = ServiceBuilder::new()
        .layer(degrade.for_server())
        .layer(Admission::new(1).for_server())
        .service_fn(async |_| Ok::<_, Infallible>(Response::new("live".to_owned())));
    let holder = app.clone().oneshot(get("/other")).await.unwrap();
    let mut review = Box::pin(app.clone().oneshot(get("/shop/review")));
    let mut pay = Box::pin(app.clone().oneshot(get("/shop/pay")));
    assert!((&mut review).now_or_never().is_none() && (&mut pay).now_or_never().is_none());
    drop(holder);
    assert_eq!(pay.now_or_never().unwrap().unwrap().status(), 200);
}

#[tokio::test]
async fn the_instance_that_was_polled_ready_is_called_after_waiting_for_a_body() {
    let by_body = Tier::new("draws", 3).when(json("/method").is("draw"));
    for tier in [by_body, cached().read_when(path().matches("/rpc").unwrap())] {
        let degrade = DegradeConfig::new().tier(tier).build().unwrap();
        // tower's limit panics if it is called on a clone that was not polled ready.
        let app = ServiceBuilder::new()
            .layer(degrade.for_server())
            .concurrency_limit(1);
        let app = app.service_fn(async |request: Request<_>| {
            Ok::<_, Infallible>(Response::new(request.into_body()))
        });
        let (sender, body) = open_body();
        let mut answer = Box::pin(app.oneshot(Request::post("/rpc").body(body).unwrap()));
        assert!((&mut answer).now_or_never().is_none());
        sender.data(r#"{"method":"draw"}"#);
        drop(sender);
        assert_eq!(text(answer.await.unwrap()).await, r#"{"method":"draw"}"#);
        assert_eq!(degrade.stats().tiers[0].live, 1);
    }
}

#[tokio::test]
async fn a_request_with_nothing_to_record_allocates_nothing() {
    let config = shop().tier(at("pay", 1, "/shop/pay").timeout(SECOND));
    let degrade = config
        .build_with_clock(floodwall::core::ManualClock::new())
        .unwrap();
    let app = service_fn(|_| ready(Ok::<_, Infallible>(Response::new(String::new()))));
    let mut app = degrade.for_server().layer(app);
    for (method, uri) in [
        ("GET", "/other"),
        ("POST", "/shop/pay"),
        ("GET", "/shop/hot"),
    ] {
        let [first, second] = [(); 2].map(|()| request(method, uri, &[("host", "shop.test")], ""));
        app.call(first).await.unwrap();
        let memory = allocation_counter::measure(|| {
            app.clone().call(second).now_or_never().unwrap().unwrap();
        });
        assert_eq!(memory.count_total, 0, "{method} {uri}");
    }
    assert_eq!(degrade.stats().cache.recorded, 1);
}

#[tokio::test]
async fn a_plain_service_is_switched_off_timed_out_and_rescued() {
    let clock = floodwall::core::ManualClock::new();
    let config = DegradeConfig::new().tier(Tier::new("jobs", 3).timeout(SECOND));
    let degrade = config.build_with_clock(&clock).unwrap();
    let worker = service_fn(async |job: &'static str| match job {
        "hang" => std::future::pending().await,
        "fail" => Err(std::io::Error::other("it failed")),
        _ => Ok(None),
    });
    let bare = degrade.for_service().layer(worker);
    let rescued = degrade
        .for_service()
        .fallback(|why| Some(Some(why.cause())))
        .layer(worker);
    assert_eq!(rescued.clone().oneshot("work").await.unwrap(), None);
    assert_eq!(
        rescued.clone().oneshot("fail").await.unwrap(),
        Some(Cause::Error)
    );
    let hung = rescued.clone().call("hang");
    clock.advance(SECOND);
    assert_eq!(hung.await.unwrap(), Some(Cause::Timeout));
    degrade.set_keep(2, None).unwrap();
    assert_eq!(rescued.oneshot("work").await.unwrap(), Some(Cause::Level));
    let error = bare.oneshot("work").await.unwrap_err();
    assert_eq!(error.rejection().unwrap().rule(), Some("jobs"));
}

#[test]
fn a_bad_setting_is_named() {
    let with = |tier| DegradeConfig::new().tier(tier);
    let early = Fallback::new("").status(http::StatusCode::CONTINUE);
    for (config, setting) in [
        (with(Tier::new("a", 0)), "level"),
        (with(cached().timeout(std::time::Duration::ZERO)), "timeout"),
        (with(cached().fallback(early)), "status"),
        (with(cached().writes(Writes::Defer)), "journal"),
        (DegradeConfig::new().tiers([cached(), cached()]), "tier"),
        (DegradeConfig::new().keep(10), "keep"),
    ] {
        assert_eq!(config.build().unwrap_err().setting(), setting);
    }
}
