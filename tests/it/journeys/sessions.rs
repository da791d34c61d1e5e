//! Who gets through an overload when a policy names a `session`.

use std::time::Duration;

use axum::Router;
use floodwall::core::ManualClock;
use floodwall::guard::Check;
use floodwall::prelude::*;
use floodwall_tests::text;
use futures_util::future::join_all;
use http::HeaderMap;
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt};

use super::reads::{SECOND, page_with};

/// It serves 20 requests a second.
fn replica(rules: &str) -> Router {
    let policy = format!(
        "version = 1\n[admission]\nlimit = 2\nmax_wait = '2s'\nsession = 'header:x-session'\n{rules}"
    );
    let guard = Guard::builder()
        .clock(floodwall_tests::ticking_clock())
        .load_toml(&policy)
        .unwrap();
    Router::new()
        .fallback(|| sleep(SECOND / 10))
        .layer(guard.for_server())
}

/// Whether each of a caller's requests was served. It sends one a second, with these headers.
async fn visit(
    app: &Router,
    seconds: u32,
    headers: impl Fn(u32) -> Vec<(&'static str, String)>,
) -> Vec<bool> {
    let start = Instant::now() + Duration::from_millis(fastrand::u64(..1000));
    let requests = (0..seconds).map(|second| {
        let (app, headers) = (app.clone(), headers(second));
        tokio::spawn(async move {
            tokio::time::sleep_until(start + second * SECOND).await;
            let headers: Vec<_> = headers
                .iter()
                .map(|(name, value)| (*name, &**value))
                .collect();
            app.oneshot(page_with(&headers)).await.unwrap().status() == 200
        })
    });
    join_all(requests)
        .await
        .into_iter()
        .map(Result::unwrap)
        .collect()
}

fn share<'a>(served: impl IntoIterator<Item = &'a bool>) -> f64 {
    let (all, served) = served
        .into_iter()
        .fold((0.0, 0.0), |sum, it| (sum.0 + 1.0, sum.1 + f64::from(*it)));
    served / all
}

#[tokio::test(start_paused = true)]
async fn users_get_through_in_long_runs_nobody_is_shut_out_and_inventing_sessions_gains_nothing() {
    fastrand::seed(1);
    let app = replica("");
    let callers = (0..60).map(|user| {
        visit(&app, 130, move |second| match user {
            ..10 => vec![("x-session", format!("invented {user} {second}"))],
            10..20 => vec![],
            _ => vec![("x-session", user.to_string())],
        })
    });
    let callers = join_all(callers).await;
    let honest = &callers[20..];
    let changes = honest
        .iter()
        .flat_map(|user| user.windows(2).map(|pair| pair[0] != pair[1]));
    // By chance alone it would be 0.44.
    assert!(share(&changes.collect::<Vec<_>>()) < 0.12);
    assert!(honest.iter().all(|user| share(user) > 0.1));
    let [inventing, without, honest] =
        [&callers[..10], &callers[10..20], honest].map(|group| share(group.iter().flatten()));
    assert!(
        inventing < honest + 0.07 && (inventing - without).abs() < 0.08,
        "{inventing} {without} {honest}"
    );
}

#[tokio::test(start_paused = true)]
async fn ranks_and_fair_shares_come_before_sessions() {
    fastrand::seed(1);
    for rules in [
        "fair_by = 'header:x-tenant'",
        "[class.a]\npriority = 1\nwhen.'header:x-tenant' = 'modest'",
    ] {
        let app = replica(rules);
        let callers = (0..60).map(|user| {
            let tenant = if user < 5 { "modest" } else { "flood" };
            visit(&app, 30, move |_| {
                vec![("x-session", user.to_string()), ("x-tenant", tenant.into())]
            })
        });
        let callers = join_all(callers).await;
        assert!(share(callers[..5].iter().flatten()) > 0.97, "{rules}");
        assert!(share(callers[5..].iter().flatten()) < 0.4, "{rules}");
    }
}

#[tokio::test]
async fn a_policy_and_code_give_a_session_one_cohort_which_its_calls_carry() {
    let shows_cohort =
        async |headers: HeaderMap| headers["floodwall-cohort"].to_str().unwrap().to_owned();
    let client = Propagate::new()
        .for_http_client()
        .layer(Router::new().fallback(shows_cohort));
    let app = Router::new()
        .fallback(async move || text(client.oneshot(page_with(&[])).await.unwrap()).await);
    let cohort = async |app: Router| {
        text(
            app.oneshot(page_with(&[("x-session", "ann")]))
                .await
                .unwrap(),
        )
        .await
    };
    let guard = Guard::builder()
        .clock(ManualClock::new())
        .load_toml("version = 1")
        .unwrap();
    let admission = AdmissionConfig::new()
        .build_with_clock(ManualClock::new())
        .unwrap()
        .session(header("x-session"));

    let mut seen = Vec::new();
    for (rules, in_code) in [
        ("[admission]", admission.clone()),
        (
            "[pool.a]\nsession_secret = 'salt'",
            admission.session_secret("salt"),
        ),
    ] {
        guard
            .apply_toml(&format!(
                "version = 1\n{rules}\nsession = 'header:x-session'"
            ))
            .unwrap();
        let by_policy = cohort(app.clone().layer(guard.for_server())).await;
        assert_eq!(
            by_policy,
            cohort(app.clone().layer(in_code.for_server())).await
        );
        assert!(by_policy.ends_with('s') && !seen.contains(&by_policy));
        seen.push(by_policy);
    }
}

#[test]
fn check_refuses_a_bad_selector_and_a_secret_with_no_session() {
    for rules in [
        "admission.session = 'sid'",
        "admission.session_secret = 'salt'",
    ] {
        assert!(
            Check::from_toml(&format!("version = 1\n{rules}")).is_err(),
            "{rules}"
        );
    }
}
