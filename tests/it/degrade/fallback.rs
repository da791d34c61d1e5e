use floodwall::core::Reason;
use floodwall::degrade::{Cause, DegradeConfig, Fallback, Reads, Tier, Writes};
use futures_util::FutureExt;

use super::rig::{Rig, SECOND};

fn tier() -> Tier {
    Tier::new("reviews", 3).reads([Reads::Cache, Reads::Fallback])
}

#[tokio::test]
async fn a_fallback_is_marked_counted_and_never_cached() {
    let rig = Rig::new(tier().fallback(Fallback::json("[]")));
    rig.fail();
    for _ in 0..2 {
        let answer = rig.get("/a", &[]).await;
        assert_eq!(
            (answer.status, answer.source(), &*answer.body),
            (200, "fallback", "[]")
        );
        assert_eq!(answer.headers["cache-control"], "no-store");
        assert_eq!(answer.headers["content-type"], "application/json");
    }
    let stats = rig.degrade.stats();
    assert_eq!((stats.tiers[0].fallbacks, stats.cache.recorded), (2, 0));
    rig.answer(200, &[], "back");
    assert_eq!(rig.get("/a", &[]).await.source(), "app");
    rig.fail();
    assert_eq!(rig.get("/a", &[]).await.source(), "cache");
}

#[tokio::test]
async fn a_function_runs_only_for_the_chosen_causes_and_is_told_why() {
    let rig = Rig::new(tier().on([Cause::Breaker]));
    rig.degrade.set_fallback("reviews", async |why| {
        let (reason, uri) = (why.rejection().unwrap().reason(), why.uri().unwrap());
        Ok(Fallback::new(format!(
            "{} {} {reason:?} {uri}",
            why.tier(),
            why.cause()
        )))
    });
    rig.fail();
    assert_eq!(rig.get("/a", &[]).await.body, "down");
    rig.refuse(Reason::CircuitOpen);
    rig.degrade
        .reconfigure(rig.degrade.config().max_entry(5))
        .unwrap();
    assert_eq!(
        rig.get("/a?b", &[]).await.body,
        "reviews breaker CircuitOpen /a?b"
    );

    rig.degrade
        .reconfigure(DegradeConfig::new().tier(tier().on([])))
        .unwrap();
    let refusal = rig.get("/a", &[]).await;
    assert!(refusal.status == 503 && refusal.body.contains("circuit-open"));
}

#[tokio::test]
async fn a_function_that_fails_or_hangs_leaves_the_fixed_fallback_or_the_original() {
    let rig = Rig::new(tier().timeout(SECOND));
    rig.answer(502, &[], "original");
    rig.degrade
        .set_fallback("reviews", |_| std::future::pending());
    assert_eq!(rig.get_during("/a", SECOND).await.body, "original");
    rig.degrade
        .set_fallback("reviews", async |_| Err("no luck".into()));
    assert_eq!(rig.get("/a", &[]).await.body, "original");
    let fixed = tier().fallback(Fallback::new("fixed"));
    rig.degrade
        .reconfigure(DegradeConfig::new().tier(fixed))
        .unwrap();
    assert_eq!(rig.get("/a", &[]).await.body, "fixed");
}

#[tokio::test]
async fn past_the_timeout_with_nothing_to_give_the_request_goes_on() {
    let rig = Rig::new(tier().timeout(SECOND));
    let clock = floodwall::core::Clock::from(&rig.clock);
    rig.handle(move |_| clock.sleep(5 * SECOND).map(|()| "late"));
    let mut answer = Box::pin(rig.get("/a", &[]));
    for _ in 0..3 {
        assert!((&mut answer).now_or_never().is_none());
        rig.clock.advance(2 * SECOND);
    }
    assert_eq!(answer.await.body, "late");
}

#[tokio::test]
async fn a_write_gets_the_fallback_only_if_the_tier_says_so() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sorry.html");
    assert!(
        Fallback::file(&path)
            .unwrap_err()
            .to_string()
            .contains("sorry.html")
    );
    std::fs::write(&path, "sorry").unwrap();
    for (writes, body) in [(Writes::Reject, "down"), (Writes::Fallback, "sorry")] {
        let rig = Rig::new(
            tier()
                .writes(writes)
                .fallback(Fallback::file(&path).unwrap()),
        );
        rig.fail();
        assert_eq!(rig.post("/a", &[], "new").await.body, body);
    }
}
