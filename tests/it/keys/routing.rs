//! Rules on paths against real routers, over generated spellings. What reaches a handler is
//! restricted by that handler's rule, and is let off by no other handler's.

use std::collections::BTreeSet;
use std::path::Path;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use axum::routing::{any, get};
use fastrand::Rng;
use floodwall::core::{Condition, Timestamp};
use floodwall::guard::__private::Replay;
use floodwall::guard::{Check, Guard};
use floodwall::http::{Head, path};
use floodwall::prelude::*;
use floodwall::rate::RateLimit;
use http_body_util::BodyExt;
use tower::util::MapRequestLayer;
use tower::{Layer, ServiceExt};
use tower_http::normalize_path::NormalizePathLayer;
use tower_http::services::ServeDir;

/// The rule for each handler, which answers with that text, and a path that leads to it.
const HANDLERS: [(&str, &str); 11] = [
    ("/login", "/login"),
    ("/docs/", "/docs/"),
    ("/api/{version}/login", "/api/v1/login"),
    ("/v{number}/pay", "/v2/pay"),
    ("/users/{id}", "/users/7"),
    ("/files/{*rest}", "/files/a/b"),
    ("/teams/{team}/members", "/teams/red/members"),
    ("/teams/{team}", "/teams/red"),
    ("/service/{*rest}", "/service/a"),
    ("/static/dir/a.txt", "/static/dir/a.txt"),
    ("/café", "/caf%C3%A9"),
];

/// Where the layer under test goes.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    Nowhere,
    /// On the routers that have the handlers.
    Inner,
    /// On a router round all else.
    Outer,
}

/// What stands between the outer router and the inner ones.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Rewrite {
    Nothing,
    TrimSlash,
    AppendSlash,
    /// The app's own, which no layer outside it can know of.
    DropLanguage,
}

const REWRITES: [Rewrite; 4] = [
    Rewrite::Nothing,
    Rewrite::TrimSlash,
    Rewrite::AppendSlash,
    Rewrite::DropLanguage,
];

fn app(files: &Path, rewrite: Rewrite, place: Place, layer: &dyn Fn(Router) -> Router) -> Router {
    let at = |here, router| if place == here { layer(router) } else { router };
    let handler = |number: usize| any(move || async move { HANDLERS[number].0 });
    let routes = (0..6).fold(Router::new(), |routes, number| {
        routes.route(HANDLERS[number].0, handler(number))
    });
    let routes = routes
        .nest_service("/service", handler(8))
        .nest_service("/static", ServeDir::new(files))
        .route("/caf%C3%A9", handler(10));
    let team = Router::new()
        .route("/members", handler(6))
        .route("/", handler(7));
    let routes = at(Place::Inner, routes).nest("/teams/{team}", at(Place::Inner, team));
    let drop_language = MapRequestLayer::new(|mut request: Request| {
        let path = request.uri().path();
        if let Some(rest) = path
            .strip_prefix("/en")
            .filter(|rest| rest.starts_with('/'))
        {
            *request.uri_mut() = rest.parse().unwrap();
        }
        request
    });
    let (trim, append) = (
        NormalizePathLayer::trim_trailing_slash(),
        NormalizePathLayer::append_trailing_slash(),
    );
    let outer = match rewrite {
        Rewrite::Nothing => routes,
        Rewrite::TrimSlash => Router::new().fallback_service(trim.layer(routes)),
        Rewrite::AppendSlash => Router::new().fallback_service(append.layer(routes)),
        Rewrite::DropLanguage => Router::new().fallback_service(drop_language.layer(routes)),
    };
    at(Place::Outer, outer).with_state(())
}

fn files() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("dir")).unwrap();
    std::fs::write(folder.path().join("dir/a.txt"), HANDLERS[9].0).unwrap();
    folder
}

fn spellings() -> BTreeSet<String> {
    let mut random = Rng::with_seed(1);
    let mut spell = |path: &str| {
        let mut segments: Vec<_> = path.split('/').map(str::to_owned).collect();
        for _ in 0..random.usize(..3) {
            let at = random.usize(1..segments.len());
            let old = segments[at].clone();
            let escaped = |first: u8| format!("%{first:02x}{}", &old[1..]);
            match random.u8(..12) {
                0 => segments[at].clear(),
                1 => segments[at] = format!("/{old}"),
                2 => segments[at] = format!("./{old}"),
                3 => segments[at] = format!("%2E/{old}"),
                4 => segments[at] = format!("x/../{old}"),
                5 => segments[at] = format!("%2f{old}"),
                6 => segments[at] = old.bytes().next().map(escaped).unwrap_or_default(),
                7 => segments[at] = old.get(..1).unwrap_or_default().to_owned(),
                8 => segments.truncate((segments.len() - 1).max(2)),
                9 => segments.insert(1, "en".to_owned()),
                _ => segments.push(String::new()),
            }
        }
        segments.join("/")
    };
    let paths = HANDLERS.iter().flat_map(|(_, path)| [*path; 120]);
    paths.map(&mut spell).collect()
}

async fn send(app: &Router, path: &str) -> http::Response<String> {
    let response = app.clone().oneshot(floodwall_tests::get(path)).await;
    let (head, body) = response.unwrap().into_parts();
    let body = body.collect().await.unwrap().to_bytes();
    http::Response::from_parts(head, String::from_utf8(body.into()).unwrap())
}

/// Each spelling that reaches a handler, with that handler's rule.
async fn served(files: &Path, rewrite: Rewrite) -> Vec<(String, String)> {
    let (app, mut served) = (app(files, rewrite, Place::Nowhere, &|app| app), Vec::new());
    for path in spellings() {
        let response = send(&app, &path).await;
        if response.status() == 200 {
            served.push((path, response.into_body()));
        }
    }
    assert!(served.len() > 20, "{rewrite:?}");
    served
}

fn places(rewrite: Rewrite) -> &'static [Place] {
    match rewrite {
        Rewrite::DropLanguage => &[Place::Inner],
        _ => &[Place::Inner, Place::Outer],
    }
}

/// A limit of nothing on `rule`. The others make the index look it up.
fn closed(rule: &str) -> String {
    format!(
        "version = 1\nlimit.own = {{ when.path = '{rule}', rate = '0/s' }}\n\
         limit.other = {{ when.path = '/other/{{x}}', rate = '0/s' }}"
    )
}

#[tokio::test]
async fn whatever_reaches_a_handler_meets_its_limit() {
    let files = files();
    for rewrite in REWRITES {
        let served = served(files.path(), rewrite).await;
        for (rule, _) in HANDLERS {
            let guard = Guard::from_toml(&closed(rule)).unwrap();
            let limit = RateLimit::new("0/s".parse().unwrap()).when(path().matches(rule).unwrap());
            let layers: [&dyn Fn(Router) -> Router; 2] =
                [&|router| router.layer(guard.for_server()), &|router| {
                    router.layer(limit.for_server())
                }];
            for (&place, layer) in places(rewrite)
                .iter()
                .flat_map(|at| layers.map(|it| (at, it)))
            {
                let app = app(files.path(), rewrite, place, layer);
                for (path, _) in served.iter().filter(|(_, handler)| handler == rule) {
                    let status = send(&app, path).await.status();
                    assert_eq!(status, 429, "{path} for {rule}, {rewrite:?}, {place:?}");
                }
            }
        }
    }
}

#[tokio::test]
async fn a_replay_counts_whatever_could_have_reached_the_handler() {
    let files = files();
    for rewrite in [Rewrite::Nothing, Rewrite::TrimSlash, Rewrite::AppendSlash] {
        for (path, rule) in served(files.path(), rewrite).await {
            let mut replay = Replay::new(&Check::from_toml(&closed(&rule)).unwrap());
            let (mut request, mut limits) = (super::support::at(&path), Vec::new());
            let head = Head::of_mut(&mut request);
            drop(replay.decide(Timestamp::EPOCH, head, |limit| limits.push(limit.index)));
            assert_eq!(limits, [0], "{path} for {rule}");
        }
    }
}

#[tokio::test]
async fn no_spelling_takes_the_privilege_of_another_handler() {
    let files = files();
    let rules = HANDLERS.map(|(rule, _)| (rule, path().matches(rule).unwrap()));
    let note_privileges = from_fn(move |request: Request, next: Next| {
        let granted = rules
            .iter()
            .filter(|(_, when)| when.holds(Head::of(&request)));
        let granted: Vec<_> = granted.map(|(rule, _)| *rule).collect();
        async move { (axum::Extension(granted), next.run(request).await) }
    });
    for rewrite in REWRITES {
        let served = served(files.path(), rewrite).await;
        for &place in places(rewrite) {
            let layer = |router: Router| router.layer(note_privileges.clone());
            let app = app(files.path(), rewrite, place, &layer);
            for (path, rule) in &served {
                let response = send(&app, path).await;
                let granted: &Vec<&str> = response.extensions().get().unwrap();
                let case = format!("{path} has {granted:?}, {rewrite:?}, {place:?}");
                assert!(granted.iter().all(|one| one == rule), "{case}");
                let is_plain = HANDLERS.contains(&(rule, path));
                assert!(!is_plain || !granted.is_empty(), "{case}");
            }
        }
    }
}

#[tokio::test]
async fn a_final_slash_that_is_trimmed_before_the_layer_keeps_an_exemption() {
    let policy = "version = 1\nexempt.path = ['/login', '/café']\nlimit.all.rate = '0/s'";
    let (guard, files) = (Guard::from_toml(policy).unwrap(), files());
    let layer = |router: Router| router.layer(guard.for_server());
    for (place, expected) in [(Place::Inner, 200), (Place::Outer, 429)] {
        let app = app(files.path(), Rewrite::TrimSlash, place, &layer);
        assert_eq!(send(&app, "/caf%C3%A9").await.status(), 200);
        assert_eq!(send(&app, "/login/").await.status(), expected);
    }
}

#[tokio::test]
async fn a_route_of_its_own_with_a_final_slash_is_another_path() {
    let guard = Guard::from_toml(&closed("/a")).unwrap();
    let routes = Router::new()
        .route("/a", get("one"))
        .route("/a/", get("two"));
    let app = routes.layer(guard.for_server());
    assert_eq!(send(&app, "/a").await.status(), 429);
    assert_eq!(send(&app, "/a/").await.status(), 200);
}

#[tokio::test]
async fn the_spellings_of_a_path_are_one_key() {
    let files = files();
    for (rewrite, paths) in [
        (
            Rewrite::Nothing,
            [
                "/static/dir/a.txt",
                "/static//dir/./a.txt",
                "/static/dir%2f%61.txt",
            ],
        ),
        (Rewrite::TrimSlash, ["/login", "/login/", "///login//"]),
        (
            Rewrite::DropLanguage,
            [
                "/en/teams/red/members",
                "/teams/red/members",
                "/teams/%72ed/members",
            ],
        ),
    ] {
        let limit = RateLimit::new("1/h".parse().unwrap()).per(path());
        let layer = |router: Router| router.layer(limit.for_server());
        let app = app(files.path(), rewrite, Place::Inner, &layer);
        for (path, expected) in paths.into_iter().zip([200, 429, 429]) {
            assert_eq!(send(&app, path).await.status(), expected, "{path}");
        }
        assert_eq!(send(&app, "/teams/blue/members").await.status(), 200);
    }
}

#[test]
fn other_spellings_are_compared_without_allocating() {
    let when = path().matches_any(["/a/{b}/", "/c/{*d}"]).unwrap();
    let uri = "/a/a-segment-that-is-longer-than-a-small-buffer%20//.";
    let request = http::Request::get(uri).body(Body::empty()).unwrap();
    let head = Head::of(&request);
    let counted = allocation_counter::measure(|| assert!(when.may_hold(head) && !when.holds(head)));
    assert_eq!(counted.count_total, 0);
}
