//! A replay is worth something only if live traffic would have fared the same.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use floodwall_core::{ManualClock, Rejection, Timestamp};
use floodwall_guard::Guard;
use floodwall_http::ForHttp;
use futures_util::FutureExt;
use http::{Request, Response};
use serde_json::json;
use tower::{Layer, ServiceExt, service_fn};

use crate::Folder;

const RULES: &str = r#"
    exempt = { path = "/healthz" }
    limit.client = { key = "ip", rate = ["8/s", "300/min"], algorithm = "sliding-window" }
    limit.search = { within = "client", when = { path = "/search" }, rate = "25%" }
    limit.pay = { when = { path = "/pay" }, rate = "4/s", algorithm = "leaky-bucket", queue = 2 }
    limit.watched = { rate = "1/s", mode = "observe" }"#;

#[test]
fn a_replay_and_a_live_guard_decide_alike() {
    let (folder, time) = (Folder::new(RULES), ManualClock::new());
    let guard = Guard::builder()
        .clock(&time)
        .load_file(folder.path("floodwall.toml"))
        .unwrap();
    let app = service_fn(|_| async { Ok::<_, Infallible>(Response::new(String::new())) });
    let app = guard.for_server().layer(app);

    let (mut random, mut at) = (
        fastrand::Rng::with_seed(4),
        Duration::from_secs(1_760_000_000),
    );
    let (mut trace, mut live, mut waiting) = (String::new(), Vec::new(), Vec::new());
    for _ in 0..2000 {
        at += Duration::from_micros(random.u64(..80_000));
        let path = random.choice(["/", "/search", "/pay", "/healthz"]).unwrap();
        let peer = SocketAddr::from(([192, 0, 2, random.u8(1..3)], 80));
        trace += &format!(
            "{{\"at\": {}.{:06}, \"path\": \"{path}\", \"peer\": \"{peer}\"}}\n",
            at.as_secs(),
            at.subsec_micros()
        );

        time.set(Timestamp::EPOCH + at);
        waiting
            .retain_mut(|call: &mut std::pin::Pin<Box<_>>| FutureExt::now_or_never(call).is_none());
        let request = Request::get(path)
            .extension(peer)
            .body(String::new())
            .unwrap();
        let mut call = Box::pin(app.clone().oneshot(request));
        let Some(Ok(response)) = (&mut call).now_or_never() else {
            waiting.push(call);
            live.push(json!("waits"));
            continue;
        };
        live.push(
            response
                .extensions()
                .get::<Rejection>()
                .map_or(json!("passes"), |refusal| {
                    json!([
                        refusal.rule(),
                        refusal.retry_after().unwrap().as_nanos() as u64
                    ])
                }),
        );
    }

    let replayed = folder.decisions(trace).into_iter().map(|decision| {
        match decision["retry_after_ms"].as_f64() {
            Some(millis) => json!([decision["limit"], (millis * 1e6).round() as u64]),
            None => json!(if decision["wait_ms"] == 0 {
                "passes"
            } else {
                "waits"
            }),
        }
    });
    assert_eq!(replayed.collect::<Vec<_>>(), live);
    crate::assert_has(
        &json!(live).to_string(),
        &["passes", "waits", "client", "search", "pay"],
    );
}
