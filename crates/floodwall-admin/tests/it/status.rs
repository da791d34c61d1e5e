use floodwall_admin::{Admin, Status};
use floodwall_breaker::Breaker;
use floodwall_concurrency::ConcurrencyLimit;
use floodwall_degrade::Degrade;
use floodwall_priority::Admission;
use floodwall_rate::{Rate, RateLimit, RateLimitConfig};
use serde_json::json;

use crate::site::{POLICY, Site};

#[tokio::test]
async fn each_request_is_admitted_degraded_or_refused() {
    let site = Site::new(POLICY);
    site.as_user("ann", 5).await;
    site.guard.degrade().set_keep(2, None).unwrap();
    site.hit("/reviews", &[], 4).await;

    let status = site.status().await;
    assert_eq!(
        status["traffic"],
        json!({ "admitted": 2, "degraded": 4, "refused": 3 })
    );
    assert_eq!(status["degrade"]["tiers"][0]["fallbacks"], 4);
    assert_eq!(status["admissions"][0]["limit"], 10);
    assert_eq!(status["admissions"][0]["ranks"][0]["rank"], "2.5");
    assert_eq!(status["breakers"][0]["circuits"][0]["state"], "closed");

    let limit = &status["limits"][0];
    assert_eq!(
        (&limit["admitted"], &limit["refused"]),
        (&json!(2), &json!(3))
    );
    assert_eq!(limit["rate"]["peak_per_second"], 2);
    let hot = &limit["rate"]["hardest_hit"][0];
    assert_eq!((&hot["key"], &hot["refused"]), (&json!("ann"), &json!(3)));
    assert_eq!(
        hot["quota"],
        json!({ "limit": 2, "period_seconds": 3600.0, "remaining": 0 })
    );
}

#[tokio::test]
async fn the_json_reads_back_as_the_rust_value() {
    let site = Site::new(POLICY);
    site.as_user("ann", 3).await;
    site.control(
        json!({ "action": "set-limit", "limit": "user", "rate": "5/s, 9/min", "for": 60 }),
    )
    .await;
    site.control(json!({ "action": "force-circuit", "breaker": "search", "state": "open" }))
        .await;

    let read: Status = serde_json::from_value(site.status().await).unwrap();
    let direct = site.admin.status();
    assert_eq!(read.overrides.len(), 2);
    assert_eq!(
        (read.limits, read.breakers),
        (direct.limits, direct.breakers)
    );
    assert_eq!(
        (read.overrides, read.degrade),
        (direct.overrides, direct.degrade)
    );
}

#[test]
fn a_tree_shows_each_quota_for_the_fleet_and_for_this_node() {
    let site = Site::new(
        r#"
        version = 1
        nodes = 4
        limit.campaign = { key = "query:id", missing = "skip", rate = "500/s", scope = "fleet" }
        limit.app = { within = "campaign", rate = "30%" }
        limit.draws = { within = "app", rate = "60%", cost = 2 }
        limit.upload = { rate = "10MiB/s", cost = "request-bytes" }
        limit.export = { concurrency = 3 }
        "#,
    );
    let limits = site.admin.status().limits;
    let quotas = limits.iter().filter_map(|limit| limit.rate.as_ref());
    let quotas: Vec<_> = quotas
        .map(|rate| {
            (
                rate.configured.to_string(),
                rate.per_node.join(","),
                rate.node_quota_per_second,
            )
        })
        .collect();
    let expected = [
        ("500/s", "125/s", Some(125.0)),
        ("30%", "37.5/s", Some(37.5)),
        ("60%", "22.5/s", Some(11.25)),
        ("10MiB/s", "10MiB/s", None),
    ];
    assert_eq!(
        quotas,
        expected.map(|(whole, share, quota)| (whole.into(), share.into(), quota))
    );
    assert_eq!(
        (limits[2].within.as_deref(), &limits[2].key[..]),
        (Some("app"), &["query:id".to_owned()][..])
    );
    assert_eq!(limits[4].concurrency.as_ref().unwrap().limit, Some(3));
}

#[tokio::test]
async fn an_observing_limit_shows_what_it_would_have_refused() {
    let site = Site::new("version = 1\nlimit.new = { rate = '1/h', mode = 'observe' }");
    site.hit("/page", &[], 3).await;
    let limit = site.admin.status().limits.remove(0);
    assert_eq!((limit.refused, limit.would_have_refused), (0, 2));
}

#[tokio::test]
async fn a_failed_reload_is_shown_beside_the_policy_in_force() {
    let site = Site::new(POLICY);
    let before = site.status().await["policy"].take();
    site.advance(5).await;
    site.guard
        .apply_toml("version = 1\nlimit.user.rate = 'fast'")
        .unwrap_err();

    let policy = site.status().await["policy"].take();
    let error = policy["last_error"].as_str().unwrap();
    assert!(
        error.starts_with("line 2, column 19: limit.user.rate: "),
        "{error}"
    );
    assert_eq!(policy["loaded_at"], before["loaded_at"]);
    assert_eq!(policy["settings"]["limit"]["user"]["rate"], "2/h");
    assert!(site.read("api/status?brief").await.json()["policy"]["settings"].is_null());

    site.guard.apply_toml("version = 1").unwrap();
    let policy = site.status().await["policy"].take();
    assert!(policy["last_error"].is_null());
    assert_ne!(policy["loaded_at"], before["loaded_at"]);
}

#[tokio::test]
async fn credentials_are_masked_wherever_they_would_show() {
    let policy = r#"
        version = 1
        exempt = { "header:X-Api-Key" = ["SECRET-exempt"] }
        breaker.caller = { key = "cookie:sid" }
        limit.child = { within = "api", key = "method", rate = "1/h" }

        [limit.api]
        key = "header:x-api-key"
        missing = "shared"
        rate = "1/h"
        overrides = { SECRET-partner = "9/h" }
    "#;
    let site = Site::new(policy);
    for key in ["SECRET-short", "SECRET-and-long-enough-7f3a"] {
        site.hit(
            "/page",
            &[("x-api-key", key), ("cookie", "sid=SECRET-cookie")],
            2,
        )
        .await;
    }
    site.control(json!({ "action": "force-circuit", "breaker": "caller", "circuit": { "text": "SECRET-cookie" }, "state": "open" })).await;
    site.guard
        .apply_toml(&policy.replace("9/h", "soon"))
        .unwrap_err();

    let status = site.read("api/status").await;
    assert!(!status.text.contains("SECRET"), "{}", status.text);
    let status = status.json();
    let keys = &status["limits"][1]["rate"]["hardest_hit"];
    assert_eq!([&keys[0]["key"], &keys[1]["key"]], ["••••", "••••7f3a"]);
    assert_eq!(
        status["overrides"][0]["description"],
        "circuit •••• of caller is held open"
    );
}

#[test]
fn a_rule_that_the_app_masks_shows_no_overridden_key() {
    let site = Site::new(
        "version = 1\nlimit.user = { key = 'header:x-user', rate = '1/h', overrides.ann = '9/h' }",
    );
    let shows_her = |admin: &Admin| json!(admin.status()).to_string().contains("ann");
    assert!(shows_her(&site.admin));
    assert!(!shows_her(site.admin.mask_keys("user", true)));
}

#[test]
fn a_single_layers_quota_is_in_requests_of_its_cost() {
    let limit = RateLimitConfig::new(Rate::per_second(100)).cost(4);
    let admin = Admin::default();
    admin.register("api", &limit.build().unwrap());
    let rate = admin.status().limits.remove(0).rate.unwrap();
    assert_eq!(rate.node_quota_per_second, Some(25.0));
}

#[test]
fn a_reload_error_quotes_no_credential() {
    let site = Site::new(POLICY);
    for mistake in [
        "limit.api = { key = 'header:x-api-key', rate = '1/s', overrides.SECRET = '5/month' }",
        "limit.api = { key = 'header:x-api-key', rate = '1/s', overrides.SECRET.burst = 0 }",
        "store.url = 'http://:SECRET@127.0.0.1'",
    ] {
        site.guard
            .apply_toml(&format!("version = 1\n{mistake}"))
            .unwrap_err();
        let error = site.admin.status().policy.unwrap().last_error.unwrap();
        assert!(
            error.starts_with("line 2") && !error.contains("SECRET"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_store_that_does_not_answer_is_shown_without_its_password() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    let site = Site::new(&format!(
        "version = 1\nstore.url = 'redis://app:SECRET@{address}'"
    ));

    let status = site.read("api/status").await;
    assert!(!status.text.contains("SECRET"), "{}", status.text);
    let status = status.json();
    assert_eq!(status["store"]["health"], "connecting");
    assert_eq!(
        status["store"]["servers"][0]["address"],
        address.to_string()
    );
    assert_eq!(
        status["policy"]["settings"]["store"]["url"],
        format!("redis://••••@{address}")
    );
}

#[tokio::test]
async fn lists_of_keys_and_circuits_are_bounded() {
    let site = Site::new(
        "version = 1\nlimit.all = { key = 'path', rate = '1/h' }\nbreaker.all.key = 'path'",
    );
    for page in 0..80 {
        site.hit(&format!("/{page}"), &[], 2).await;
    }
    site.guard
        .breaker("all")
        .unwrap()
        .circuit("/79")
        .unwrap()
        .force(floodwall_breaker::Force::Open, None);

    let status = site.admin.status();
    assert_eq!(
        status.limits[0].rate.as_ref().unwrap().hardest_hit.len(),
        16
    );
    let breaker = &status.breakers[0];
    assert_eq!((breaker.circuits.len(), breaker.closed), (50, 79));
    assert_eq!(breaker.circuits[0].key.as_deref(), Some("/79"));
}

#[test]
fn single_layers_are_shown_without_a_guard() {
    let (rate, slots) = (RateLimit::new(Rate::per_hour(1)), ConcurrencyLimit::new(2));
    let (breaker, admission, admin) = (Breaker::default(), Admission::new(7), Admin::default());
    admin.register("api", &rate).register("api", &slots);
    admin.register("db", &breaker).register("work", &admission);
    let _held = (slots.try_acquire(), admission.try_acquire());
    let _ = [(); 3].map(|()| rate.try_acquire());

    let status = admin.status();
    assert!(status.policy.is_none() && status.degrade.is_none());
    assert_eq!(
        [&status.limits[0].name, &status.limits[1].name],
        ["api", "api#2"]
    );
    assert_eq!(status.limits[1].concurrency.as_ref().unwrap().in_flight, 1);
    assert_eq!(
        (
            status.breakers[0].name.as_str(),
            status.admissions[0].in_flight
        ),
        ("db", 1)
    );
    assert_eq!((status.traffic.admitted, status.traffic.refused), (1, 2));
    assert!(
        admin
            .register_degrade(&Degrade::default())
            .status()
            .degrade
            .is_some()
    );
}

#[test]
fn a_single_layers_keys_are_masked_unless_they_are_addresses_or_the_app_says_so() {
    let (limit, admin) = (RateLimit::new(Rate::per_hour(1)), Admin::default());
    let address: std::net::IpAddr = "192.0.2.7".parse().unwrap();
    let _ = [(); 3].map(|()| limit.try_acquire_for("ann"));
    let _ = [(); 2].map(|()| limit.try_acquire_for(address));
    let keys = |admin: &Admin| -> Vec<_> {
        let rate = admin.status().limits.remove(0).rate.unwrap();
        rate.hardest_hit.into_iter().map(|hot| hot.key).collect()
    };
    assert_eq!(keys(admin.register("login", &limit)), ["••••", "192.0.2.7"]);
    assert_eq!(keys(admin.mask_keys("login", false)), ["ann", "192.0.2.7"]);
    assert_eq!(keys(admin.mask_keys("login", true)), ["••••", "••••"]);
}
