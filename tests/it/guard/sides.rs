//! A setting that does nothing where it is used is reported once.

use std::convert::Infallible;

use axum::body::Body;
use floodwall::guard::{Check, Guard};
use floodwall::prelude::*;
use floodwall_tests::get;
use http::Response;
use tower::{Layer, ServiceExt, service_fn};

use super::rig::{SECOND, policy};
use crate::keys::support::Log;

#[tokio::test]
async fn a_setting_for_the_other_side_is_logged_once() {
    let folder = tempfile::tempdir().unwrap();
    let journal = folder.path().join("journal");
    let defer =
        format!("degrade.journal = {journal:?}\ntier.a = {{ level = 3, writes = 'defer' }}");
    let quota = "tier.a = { level = 3, reads = 'cache', on = 'quota' }";
    let limit = |setting| format!("limit.a = {{ rate = '9/s', {setting} }}");
    let (refusal, pause) = (
        limit("refusal.status = 403"),
        limit("respect_retry_after = '5s'"),
    );
    for (rules, setting, is_for_servers) in [
        ("headers = 'x-ratelimit'", "headers", true),
        ("refusal.status = 403", "refusal", true),
        ("client_ip.trusted_hops = 1", "client_ip", true),
        (
            "admission.trust_rank_from = '10.0.0.0/8'",
            "trust_rank_from",
            true,
        ),
        (&refusal, "limit.a.refusal", true),
        (&defer, "tier.a.writes", true),
        (&pause, "limit.a.respect_retry_after", false),
        (quota, "tier.a.on", false),
    ] {
        let (guard, log) = (Guard::from_toml(&policy(rules)).unwrap(), Log::start());
        let app = service_fn(async |_| Ok::<_, Infallible>(Response::new(Body::empty())));
        let call = async |on_server| match on_server {
            true => drop(guard.for_server().layer(app).oneshot(get("/")).await),
            false => drop(guard.for_http_client().layer(app).oneshot(get("/")).await),
        };
        call(is_for_servers).await;
        assert_eq!(log.count("do nothing"), 0, "{rules}");
        for _ in 0..2 {
            call(!is_for_servers).await;
            assert_eq!(
                [log.count("do nothing"), log.count(setting)],
                [1, 1],
                "{rules}"
            );
        }
    }
}

#[tokio::test]
async fn a_renderer_on_a_client_is_logged() {
    let builder = Guard::builder().render_with(|_| floodwall::http::Refusal::new());
    let (guard, log) = (builder.load_toml(&policy("")).unwrap(), Log::start());
    let app = service_fn(async |_| Ok::<_, Infallible>(Response::new(Body::empty())));
    drop(guard.for_server().layer(app).oneshot(get("/")).await);
    assert_eq!(log.count("render_with"), 0);
    drop(guard.for_http_client().layer(app).oneshot(get("/")).await);
    assert_eq!(log.count("render_with"), 1);
}

#[test]
fn code_is_warned_of_settings_that_others_rule_out() {
    let log = Log::start();
    let tier = Tier::new("a", 3)
        .cache_by(attr("user"))
        .expire_after(SECOND);
    DegradeConfig::new().tier(tier).build().unwrap();
    BreakerConfig::new().slow_rate(0.5).build().unwrap();
    for setting in ["cache_by", "expire_after", "slow_rate"] {
        assert_eq!(
            log.count(&format!("`{setting}` does nothing")),
            1,
            "{setting}"
        );
    }
    assert_eq!(log.count("does nothing"), 3);
}

#[test]
fn check_warns_of_cache_settings_with_no_tier_that_caches() {
    let check = Check::from_toml(&policy("degrade.cache_size = '1MiB'")).unwrap();
    assert_eq!(check.warnings()[0].setting().unwrap(), "degrade.cache_size");
    for rules in [
        "degrade.max_attempts = 3",
        "degrade.identity_headers = 'a b'",
    ] {
        assert!(Check::from_toml(&policy(rules)).is_err(), "{rules}");
    }
}
