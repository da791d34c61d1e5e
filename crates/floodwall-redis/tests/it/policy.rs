//! `[store]`, through `Guard`.

use std::convert::Infallible;

use floodwall_guard::{Check, Guard};
use floodwall_http::ForHttp;
use floodwall_redis::Health;
use http::{Request, Response};
use http_body_util::Empty;
use tower::{Layer, ServiceExt, service_fn};

use crate::servers::Server;
use crate::site::Site;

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
        nodes = 2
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

#[tokio::test]
#[ignore = "needs redis-server"]
async fn each_limit_has_its_own_way_to_fail() {
    let mut server = Server::start();
    server.kill();
    let site = Site::new(
        &server.url(),
        "nodes = 2
        store.on_error = 'local'
        limit.logins = { when.path = '/login', rate = '4/day', on_error = 'reject' }
        limit.plans = { when.path = '/plan', rate = '4/day', on_error = 'allow' }
        limit.child = { within = 'plans', rate = '50%' }
        limit.usual = { when.path = '/usual', rate = '4/day' }",
    );
    assert_eq!(statuses(&site.guard, "/login", 1).await, [503]);
    assert_eq!(statuses(&site.guard, "/plan", 9).await, [200; 9]);
    assert_eq!(statuses(&site.guard, "/usual", 3).await, [200, 200, 429]);
}

#[test]
fn settings_that_need_a_store_are_pointed_out_without_one() {
    let check = |limit: &str| Check::from_toml(&format!("version = 1\nlimit.a = {{ {limit} }}"));
    for (limit, setting) in [
        (
            "concurrency = 1, concurrency_scope = 'fleet'",
            "limit.a.concurrency_scope",
        ),
        ("rate = '1/s', on_error = 'allow'", "limit.a.on_error"),
    ] {
        assert_eq!(
            check(limit).unwrap().warnings()[0].setting().unwrap(),
            setting
        );
    }
    let error = check("rate = '1/s', concurrency_scope = 'fleet'").unwrap_err();
    assert!(error.to_string().contains("`concurrency`"), "{error}");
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
        (
            format!("{{ url = {url}, cert_file = 'me.pem' }}"),
            Some("store.cert_file"),
        ),
        (
            format!("{{ url = {url}, sentinel_master = 'm', cluster = true }}"),
            Some("store.sentinel_master"),
        ),
        (
            format!("{{ url = {url}, sentinel_master = 'm', sentinel_user = 'me' }}"),
            Some("store.sentinel_user"),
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
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("redis://:hunter2@{}", silent.local_addr().unwrap());
    let guard = Guard::from_toml(&format!("version = 1\nstore.url = '{url}'")).unwrap();
    assert!(!format!("{guard:?} {:?} {:?}", guard.policy(), guard.stats()).contains("hunter2"));
}
