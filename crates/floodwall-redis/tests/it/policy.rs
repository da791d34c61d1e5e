//! `[store]`, through `Guard`.

use std::convert::Infallible;

use floodwall_guard::Guard;
use floodwall_http::ForHttp;
use floodwall_redis::Health;
use http::{Request, Response};
use http_body_util::Empty;
use tower::{Layer, ServiceExt, service_fn};

use crate::eventually;
use crate::servers::Server;

type Body = Empty<bytes::Bytes>;

async fn statuses(guard: &Guard, path: &str, requests: usize) -> Vec<u16> {
    let app = service_fn(async |_: Request<Body>| Ok::<_, Infallible>(Response::new(Body::new())));
    let (app, mut statuses) = (guard.for_server().layer(app), Vec::new());
    for _ in 0..requests {
        let request = Request::get(path).body(Body::new()).unwrap();
        statuses.push(
            app.clone()
                .oneshot(request)
                .await
                .unwrap()
                .status()
                .as_u16(),
        );
    }
    statuses
}

fn policy(server: &Server, on_error: &str, rate: &str) -> String {
    format!(
        "version = 1
        store = {{ url = '{}', timeout = '10s', heartbeat = '500ms', on_error = '{on_error}' }}
        limit.fleet = {{ when.path = '/fleet', rate = '{rate}', refusal.status = 420 }}
        limit.slots = {{ when.path = '/slots', rate = '2/day', concurrency = 5 }}
        limit.node = {{ when.path = '/node', rate = '2/day', scope = 'node' }}",
        server.url()
    )
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn guards_share_fleet_limits_through_reloads_and_an_outage() {
    let mut server = Server::start();
    let [first, second] =
        [(); 2].map(|()| Guard::from_toml(&policy(&server, "local", "4/day")).unwrap());
    assert_eq!(statuses(&first, "/fleet", 3).await, [200; 3]);
    assert_eq!(statuses(&second, "/fleet", 2).await, [200, 420]);
    assert_eq!(statuses(&first, "/slots", 2).await, [200; 2]);
    assert_eq!(statuses(&second, "/slots", 1).await, [429]);
    for guard in [&first, &second] {
        assert_eq!(statuses(guard, "/node", 3).await, [200, 200, 429]);
    }

    first
        .apply_toml(&policy(&server, "local", "6/day"))
        .unwrap();
    assert_eq!(statuses(&first, "/fleet", 3).await, [200, 200, 420]);
    eventually("there are 2 nodes", async || {
        first.stats().store.unwrap().nodes == 2
    })
    .await;

    server.kill();
    first
        .apply_toml(&policy(&server, "reject", "6/day"))
        .unwrap();
    assert_eq!(statuses(&first, "/fleet", 1).await, [503]);
    first
        .apply_toml(&policy(&server, "local", "6/day"))
        .unwrap();
    assert_eq!(statuses(&first, "/fleet", 4).await, [200, 200, 200, 420]);
    assert_eq!(first.stats().store.unwrap().health, Health::Down);
}

#[test]
fn an_error_names_its_setting_and_never_shows_the_password() {
    let url = "'redis://:hunter2@store.invalid'";
    for (section, setting) in [
        (
            format!("{{ url = {url}, timeout = '0s' }}"),
            Some("store.timeout"),
        ),
        (
            format!("{{ url = {url}, url_env = 'URL' }}"),
            Some("store.url_env"),
        ),
        (
            format!("{{ url = {url}, ca_file = 'ca.pem' }}"),
            Some("store.ca_file"),
        ),
        (format!("{{ url_env = {url} }}"), Some("store.url_env")),
        (
            "{ url_env = 'FLOODWALL_NOT_SET' }".into(),
            Some("store.url_env"),
        ),
        (
            "{ url = 'me:hunter2@store.invalid' }".into(),
            Some("store.url"),
        ),
        ("{ cluster = true }".into(), Some("store.url")),
        (url.into(), Some("store")),
        (url.trim_end_matches('\'').into(), None),
    ] {
        let error = Guard::from_toml(&format!("version = 1\nstore = {section}")).unwrap_err();
        assert_eq!(
            error.diagnostics()[0].setting().as_deref(),
            setting,
            "{error}"
        );
        assert!(
            !format!("{error} {:?}", error.diagnostics()).contains("hunter2"),
            "{error}"
        );
    }
    let guard = Guard::from_toml(&format!("version = 1\nstore.url = {url}")).unwrap();
    assert!(!format!("{guard:?} {:?} {:?}", guard.policy(), guard.stats()).contains("hunter2"));
}
