//! A public tier shares only the pages that are surely its own.

use floodwall::degrade::{DegradeConfig, Reads, Tier};
use floodwall::http::path;
use floodwall::prelude::*;
use floodwall_tests::text;
use http::{HeaderMap, StatusCode};
use tower::ServiceExt;

use super::rig::{get, policy};

#[tokio::test]
async fn a_private_page_whose_path_only_resembles_a_public_one_is_not_shared() {
    let guard = Guard::from_toml(&policy(
        "tier.t = { level = 3, reads = 'cache', public = true, \
         when.path = '/users/{*rest}', unless.path = '/users/me' }",
    ));
    let tier = Tier::new("t", 3).reads([Reads::Cache]).public(true);
    let tier = tier.when(path().matches("/users/{*rest}").unwrap());
    let tier = tier.unless(path().matches("/users/me").unwrap());
    let degrade = DegradeConfig::new().tier(tier).build().unwrap();
    let app =
        axum::Router::new().fallback(
            async |headers: HeaderMap| match headers["cookie"] == "ada" {
                true => Ok("ada's"),
                false => Err(StatusCode::INTERNAL_SERVER_ERROR),
            },
        );
    for app in [
        app.clone().layer(guard.unwrap().for_server()),
        app.layer(degrade.for_server()),
    ] {
        for (uri, is_shared) in [
            ("/users/7", true),
            ("/users/zo%C3%AB", true),
            ("/users", false),
            ("/users/%6De", false),
            ("/inbox/..%2Fusers%2F7", false),
        ] {
            let ask = |who| app.clone().oneshot(get(uri).header("cookie", who).0);
            text(ask("ada").await.unwrap()).await;
            let status = ask("bob").await.unwrap().status();
            assert_eq!(status.is_success(), is_shared, "{uri}");
        }
    }
}
