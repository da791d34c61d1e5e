//! One caller's answer never reaches another.

use floodwall::core::Reason;
use floodwall::degrade::{DegradeConfig, Tier};
use floodwall::http::{Head, attr, cookie, header, host};

use super::rig::{Headers, Rig, SECOND, cached};

const CREDENTIALS: [&str; 9] = [
    "authorization",
    "cookie",
    "x-api-key",
    "x-access-token",
    "x-session-id",
    "x-client-secret",
    "x-password",
    "cf-access-jwt-assertion",
    "attr:user",
];
const PRIVATE: [(&str, &str); 3] = [
    ("set-cookie", "id=1"),
    ("cache-control", "private"),
    ("cache-control", "no-store"),
];

#[tokio::test]
async fn requests_with_credentials_are_neither_stored_nor_served() {
    for name in CREDENTIALS {
        let rig = Rig::new(cached());
        rig.get("/hers", &[(name, "ada")]).await;
        rig.get("/open", &[]).await;
        rig.fail();
        assert_eq!(rig.get("/hers", &[]).await.status, 500, "{name}");
        assert_eq!(
            rig.get("/hers", &[(name, "ada")]).await.status,
            500,
            "{name}"
        );
        assert_eq!(
            rig.get("/open", &[(name, "ada")]).await.status,
            500,
            "{name}"
        );
        assert_eq!(rig.get("/open", &[]).await.status, 200);
    }
}

#[tokio::test]
async fn a_public_tier_ignores_credentials_but_not_a_private_response() {
    let rig = Rig::new(cached().public(true));
    rig.get("/open", &[("cookie", "ada")]).await;
    for header in PRIVATE {
        rig.answer(200, &[header], "ada's");
        rig.get("/hers", &[("cookie", "ada")]).await;
        rig.fail();
        assert_eq!(rig.get("/hers", &[("cookie", "bob")]).await.status, 500);
    }
    assert_eq!(rig.get("/open", &[("cookie", "bob")]).await.body, "live");
}

#[tokio::test]
async fn with_a_key_for_each_caller_only_she_gets_her_copy_and_no_cookie() {
    let rig = Rig::new(cached().cache_by(attr("user")));
    rig.answer(200, &[("set-cookie", "id=1")], "ada's");
    rig.get("/me", &[("attr:user", "ada"), ("cookie", "id=0")])
        .await;
    rig.fail();
    let hers = rig.get("/me", &[("attr:user", "ada")]).await;
    assert_eq!(hers.body, "ada's");
    assert!(!hers.headers.contains_key("set-cookie"));
    for others in [&[("attr:user", "bob")][..], &[("cookie", "id=0")], &[]] {
        assert_eq!(rig.get("/me", others).await.status, 500);
    }
}

/// Whether a page that was fetched with `first` is given to a request with `second`.
async fn is_shared(tier: Tier, first: Headers<'_>, second: Headers<'_>) -> bool {
    let rig = Rig::new(tier);
    rig.get("/me", first).await;
    rig.fail();
    assert_eq!(rig.get("/me", first).await.source(), "cache", "{first:?}");
    rig.get("/me", second).await.source() == "cache"
}

#[tokio::test]
async fn credentials_that_cache_by_does_not_cover_keep_callers_apart() {
    let anyone = |_: &Head| "anyone";
    for name in CREDENTIALS {
        for (tier, group) in [
            (cached().cache_by(header("x-shop")), ("x-shop", "1")),
            (cached().cache_by(attr("tenant")), ("attr:tenant", "1")),
            (cached().cache_by(cookie("lang")), ("cookie", "lang=de")),
            (cached().cache_by(anyone), ("accept", "*/*")),
        ] {
            let (ada, bob) = ([group, (name, "ada")], [group, (name, "bob")]);
            assert!(
                !is_shared(tier.clone(), &ada, &bob).await,
                "{name} {group:?}"
            );
            assert!(
                !is_shared(tier.clone(), &ada, &[group]).await,
                "{name} {group:?}"
            );
            assert!(
                is_shared(tier.public(true), &ada, &bob).await,
                "{name} {group:?}"
            );
        }
    }
    let rig = Rig::new(cached().cache_by(host()));
    rig.get("http://ada:1@shop/me", &[]).await;
    rig.fail();
    assert_eq!(rig.get("http://bob:2@shop/me", &[]).await.status, 500);
}

#[tokio::test]
async fn the_identity_that_a_proxy_adds_keeps_callers_apart() {
    for name in [
        "x-forwarded-user",
        "x-forwarded-email",
        "x-forwarded-groups",
        "x-forwarded-preferred-username",
        "x-forwarded-client-cert",
        "remote-user",
        "remote_user",
        "remote-name",
        "x-userinfo",
        "x-amzn-oidc-identity",
        "x-ms-client-principal-id",
        "x-consumer-id",
        "x-pomerium-claim-sub",
        "x-tenantid",
        "ssl-client-subject-dn",
        "l5d-client-id",
    ] {
        for tier in [cached(), cached().cache_by(|_: &Head| "anyone")] {
            assert!(
                !is_shared(tier.clone(), &[(name, "ada")], &[(name, "bob")]).await,
                "{name}"
            );
            assert!(!is_shared(tier, &[(name, "ada")], &[]).await, "{name}");
        }
    }
}

#[tokio::test]
async fn headers_that_name_no_caller_split_no_copy() {
    for name in [
        "user-agent",
        "x-user-agent",
        "sec-fetch-user",
        "x-request-id",
        "traceparent",
        "x-forwarded-for",
        "x-amzn-trace-id",
        "cloudfront-viewer-address",
        "referer",
    ] {
        assert!(
            is_shared(cached(), &[(name, "1")], &[(name, "2")]).await,
            "{name}"
        );
    }
    let (one, other) = (("x-user", "ada"), ("x-tenant", "1"));
    assert!(is_shared(cached(), &[one, other], &[other, one]).await);
}

#[tokio::test]
async fn a_user_keeps_her_copy_when_her_token_changes_but_not_in_another_tenant() {
    let ada = |more| [("attr:user_id", "7"), more];
    for (name, expected) in [
        ("authorization", true),
        ("attr:tenant", false),
        ("x-tenant", false),
    ] {
        let tier = cached().cache_by(attr("user_id"));
        let shared = is_shared(tier, &ada((name, "1")), &ada((name, "2"))).await;
        assert_eq!(shared, expected, "{name}");
    }
}

#[tokio::test]
async fn a_session_keeps_its_copy_when_a_cookie_that_is_no_credential_changes() {
    let first = [("cookie", "session=1; _ga=1; auth=ada")];
    for (second, expected) in [
        ("_ga=2; session=1; auth=ada", true),
        ("session=1; _ga=1; auth=bob", false),
        ("session=2; _ga=1; auth=ada", false),
    ] {
        let tier = cached().cache_by(cookie("session"));
        assert_eq!(
            is_shared(tier, &first, &[("cookie", second)]).await,
            expected,
            "{second}"
        );
    }
}

#[tokio::test]
async fn a_page_that_starts_a_session_is_not_kept_for_strangers_who_share_a_key() {
    let rig = Rig::new(cached().cache_by(header("accept-language")));
    rig.answer(200, &[("set-cookie", "session=1")], "a form with its token");
    rig.get("/", &[("accept-language", "de")]).await;
    rig.fail();
    assert_eq!(rig.get("/", &[("accept-language", "de")]).await.status, 500);
}

#[tokio::test]
async fn the_same_name_from_another_alternative_is_another_caller() {
    let caller = || attr("user").or(header("x-guest"));
    for tier in [
        cached().cache_by(caller()),
        cached().cache_by((caller(), host())),
    ] {
        let rig = Rig::new(tier);
        rig.get("http://shop/me", &[("attr:user", "7")]).await;
        rig.fail();
        for (name, status) in [("attr:user", 200), ("x-guest", 500)] {
            assert_eq!(
                rig.get("http://shop/me", &[(name, "7")]).await.status,
                status
            );
        }
    }
}

#[tokio::test]
async fn a_copy_has_no_header_that_a_request_would_count_as_a_credential() {
    for name in CREDENTIALS
        .into_iter()
        .filter(|name| !name.contains(':'))
        .chain(["x-jwt"])
    {
        let rig = Rig::new(cached().public(true));
        let cors = "access-control-allow-credentials";
        rig.answer(200, &[(name, "ada's"), (cors, "true")], "for anyone");
        rig.get("/", &[]).await;
        rig.fail();
        let copy = rig.get("/", &[]).await;
        assert_eq!(copy.headers[cors], "true");
        assert!(
            copy.source() == "cache" && !copy.headers.contains_key(name),
            "{name}"
        );
    }
}

#[tokio::test]
async fn an_empty_name_identifies_nobody() {
    for (tier, name) in [
        (cached().cache_by(attr("user")), "attr:user"),
        (cached().cache_by(header("x-user")), "x-user"),
    ] {
        let rig = Rig::new(tier);
        rig.get("/me", &[(name, ""), ("cookie", "ada")]).await;
        rig.fail();
        let his = rig.get("/me", &[(name, ""), ("cookie", "bob")]).await;
        assert_eq!(his.status, 500, "{name}");
    }
}

#[tokio::test]
async fn sites_that_a_proxy_names_in_forwarded_share_no_copy() {
    let rig = Rig::new(cached());
    let first = "for=192.0.2.1;host=a.example;proto=https";
    rig.get("/", &[("forwarded", first)]).await;
    rig.fail();
    for (forwarded, status) in [
        ("For=192.0.2.2;host=a.example;proto=https", 200),
        ("for=192.0.2.1;host=b.example;proto=https", 500),
        ("for=192.0.2.1;host=a.example;proto=http", 500),
    ] {
        let answer = rig.get("/", &[("forwarded", forwarded)]).await;
        assert_eq!(answer.status, status, "{forwarded}");
    }
}

#[tokio::test]
async fn copies_outlive_a_reload_only_under_the_same_idea_of_a_caller() {
    let by = |name: &'static str| cached().cache_by_named(name, header(name));
    let ada = [("x-user", "7"), ("x-shop", "7")];
    let changes: [(Tier, u16); 5] = [
        (by("x-user").max_stale(SECOND), 200),
        (by("x-shop"), 500),
        (by("x-user").public(true), 500),
        (cached().cache_by(header("x-shop")), 500),
        (cached(), 500),
    ];
    for (tier, status) in changes {
        let rig = Rig::new(by("x-user"));
        rig.get("/me", &ada).await;
        rig.degrade
            .reconfigure(DegradeConfig::new().tier(tier.clone()))
            .unwrap();
        rig.fail();
        assert_eq!(rig.get("/me", &ada).await.status, status, "{tier:?}");
    }
}

#[tokio::test]
async fn undoing_a_reload_does_not_revive_a_copy_that_missed_a_denial() {
    let config = DegradeConfig::new().tier(cached().cache_by(attr("user")));
    let rig = Rig::with(config.clone());
    rig.get("/me", &[("attr:user", "ada")]).await;
    rig.degrade
        .reconfigure(config.clone().tier(cached()))
        .unwrap();
    rig.answer(403, &[], "no more");
    rig.get("/me", &[("attr:user", "ada")]).await;
    rig.degrade.reconfigure(config).unwrap();
    rig.fail();
    assert_eq!(rig.get("/me", &[("attr:user", "ada")]).await.status, 500);
}

/// The app writes into each answer who it is for. Callers, headers, failures and reloads are random.
#[tokio::test]
async fn no_caller_ever_receives_anothers_private_answer() {
    let tiers = [
        cached(),
        cached().public(true),
        cached().cache_by(attr("user")),
        cached().cache_by(header("authorization")),
        cached().cache_by((header("x-api-key"), attr("user"))),
    ];
    let mut own_copies = 0;
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let rig = Rig::new(cached());
        let mut is_public = false;
        for step in 0..200 {
            if step % 50 == 0 {
                let chosen = random.usize(..tiers.len());
                is_public = chosen == 1;
                rig.degrade
                    .reconfigure(DegradeConfig::new().tier(tiers[chosen].clone()))
                    .unwrap();
            }
            let caller = ["ada", "bob", "", "ada, bob"][random.usize(..4)];
            let shown = CREDENTIALS
                .into_iter()
                .filter(|_| !caller.is_empty() && random.bool());
            let mut sent: Vec<_> = shown.map(|name| (name, caller)).collect();
            let has_credentials = !sent.is_empty();
            sent.extend(random.bool().then_some(("accept-language", "de")));

            let private = (random.u8(..4) == 0).then(|| PRIVATE[random.usize(..3)]);
            let vary = random.bool().then_some(("vary", "accept-language"));
            let headers: Vec<_> = private.into_iter().chain(vary).collect();
            let is_personal = private.is_some() || (has_credentials && !is_public);
            let owner = match has_credentials {
                true => format!("for {caller}"),
                false => format!("for the stranger of step {step}"),
            };
            let status = [200, 200, 200, 200, 500, 503, 403][random.usize(..7)];
            rig.answer(
                status,
                &headers,
                if is_personal { &owner } else { "for anyone" },
            );
            rig.refuse((random.u8(..6) == 0).then_some(Reason::CircuitOpen));
            rig.degrade.set_read_only(random.u8(..6) == 0, None);
            rig.clock.advance(SECOND * random.u32(..2));

            let answer = rig.get(["/a", "/b"][random.usize(..2)], &sent).await;
            if answer.source() == "cache" {
                let is_own = answer.body == owner;
                assert!(
                    is_own || answer.body == "for anyone",
                    "seed {seed}: {owner}: {answer:?}"
                );
                assert!(!answer.headers.contains_key("set-cookie"), "seed {seed}");
                own_copies += u32::from(is_own);
            }
        }
    }
    assert!(
        own_copies > 100,
        "only {own_copies} personal copies were served"
    );
}
