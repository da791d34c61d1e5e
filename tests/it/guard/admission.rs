//! Each setting of admission, classes and pressure takes effect.

use floodwall::core::Rank;
use floodwall::priority::AdmissionConfig;

use super::rig::{Ask, Rig, SECOND, get, settle};

fn rank(rig: &Rig, request: Ask) -> String {
    let response = rig.send(request);
    response
        .extensions()
        .get::<Option<Rank>>()
        .unwrap()
        .unwrap_or_default()
        .to_string()
}

#[tokio::test]
async fn the_rank_is_the_best_tier_and_class_or_what_a_trusted_peer_sent() {
    let rig = Rig::new(
        r#"
        admission.trust_rank_from = "10.0.0.0/8"
        class.silver = { priority = 3, when."attr:plan" = "*", unless."attr:plan" = "free" }
        class.gold = { priority = 1, when."attr:plan" = "gold" }
        class.batch = { priority = 8, when."header:x-batch" = "yes" }
        tier.pages = { level = 4, when.path = "/{*rest}", unless.path = "/plain" }
        tier.pay = { level = 1, when.path = "/pay" }
        "#,
    );
    let ranked = |peer| get("/a").peer(peer).header("floodwall-rank", "1.2");
    for (request, expected) in [
        (get("/plain").attr("plan", "free"), "2.5"),
        (get("/a").attr("plan", "other"), "4.3"),
        (get("/pay").attr("plan", "gold"), "1.1"),
        (
            get("/plain")
                .header("x-batch", "yes")
                .header("x-batch", "no"),
            "2.8",
        ),
        (ranked("10.0.0.1"), "1.2"),
        (ranked("192.0.2.1"), "4.5"),
    ] {
        assert_eq!(rank(&rig, request), expected);
    }
}

#[tokio::test]
async fn the_queue_is_bounded_and_some_requests_need_no_slot() {
    let rig =
        Rig::new("admission = { limit = 1, queue = 1, max_wait = '2s', unless.path = '/poll' }");
    let _running = rig.hold(get("/"));
    let mut first = rig.hold(get("/"));
    assert_eq!(rig.status(get("/")), 503);
    assert_eq!(rig.status(get("/poll")), 200);
    rig.time.advance(SECOND);
    assert!(settle(&mut first.call).is_none());
    rig.time.advance(SECOND);
    assert_eq!(settle(&mut first.call).unwrap().status(), 503);
}

#[tokio::test]
async fn values_of_fair_by_take_turns() {
    let rig = Rig::new("admission = { limit = 1, fair_by = 'attr:tenant' }");
    let running = rig.hold(get("/"));
    let tenants = [
        "noisy", "noisy", "noisy", "quiet", "noisy", "noisy", "noisy",
    ];
    let mut waiting =
        Vec::from(tenants.map(|tenant| (tenant, rig.hold(get("/").attr("tenant", tenant)))));
    running.finish();
    let served = [(); 2].map(|()| {
        let next = waiting.iter().position(|(_, held)| held.call.is_woken());
        let (tenant, held) = waiting.remove(next.unwrap());
        assert_eq!(held.finish(), 200);
        tenant
    });
    assert!(served.contains(&"quiet"));
}

#[test]
fn the_other_settings_reach_the_mechanism() {
    let config = |rules| Rig::new(rules).guard.admission().unwrap().config();
    let usual = AdmissionConfig::default;
    assert_eq!(config("[admission]"), usual());
    assert_eq!(
        config("admission = { limit = 'Adaptive', min = 3, max = 7 }"),
        usual().min(3).max(7)
    );
    assert_eq!(
        config("admission.target_latency = '2s'"),
        usual().target_latency(2 * SECOND)
    );
    assert_eq!(
        config("admission = { limit = 3, hold = 'head' }"),
        usual().limit(3).hold(floodwall::core::Until::Head)
    );
    assert_eq!(
        config("admission = {}\nclass.a = { priority = 2, reserve = '25%', min_share = 0.5 }"),
        usual().reserve(2, 0.25).min_share(2, 0.5)
    );

    let rig = Rig::new("admission = {}\npressure = { cpu = 0.75, memory = '50%' }");
    let pressures = rig.guard.stats().admission.unwrap().pressures;
    let pressures: Vec<_> = pressures
        .iter()
        .map(|one| (one.name.as_str(), one.threshold))
        .collect();
    assert_eq!(pressures, [("cpu", 0.75), ("memory", 0.5)]);
}

#[tokio::test]
async fn the_adaptive_limit_outlives_a_reload_and_signals_strain() {
    let rig = Rig::new("admission = { max = 1, queue = 0 }");
    let _running = rig.hold(get("/"));
    rig.apply("admission = { max = 1, queue = 0 }\nlimit.a.rate = '9/s'");
    assert!(!rig.guard.degrade().is_strained());
    assert_eq!(rig.status(get("/pay")), 503);
    assert!(rig.guard.admission().unwrap().is_strained() && rig.guard.degrade().is_strained());
}
