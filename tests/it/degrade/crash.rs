//! Kills a real server at random moments. The test binary runs itself as that server.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, io, thread};

use axum::Router;
use axum::routing::{get, post};
use floodwall::degrade::{DegradeConfig, Journal, Tier, Writes};
use floodwall::http::{ForHttp, header};
use floodwall_tests::{TestServer, reqwest_client};
use futures_util::future::join_all;
use http::HeaderMap;

const TEST: &str =
    "degrade::crash::every_accepted_write_runs_in_order_however_the_server_is_killed";
const FOLDER: &str = "FLOODWALL_TEST_CRASH_FOLDER";
const KEEP: &str = "FLOODWALL_TEST_CRASH_KEEP";
const CALLERS: usize = 4;
const KILLS: u32 = 50;
/// More than a caller can send before a kill, unless the disk is very fast.
const WRITES_PER_LIFE: u32 = 40;

#[tokio::test]
async fn every_accepted_write_runs_in_order_however_the_server_is_killed() {
    if let Some(folder) = env::var_os(FOLDER) {
        return serve(folder.into(), env::var(KEEP).unwrap().parse().unwrap()).await;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(7);
    let mut accepted = Vec::new();
    for life in 0..KILLS {
        let server = Server::start(folder.path(), if life % 2 == 0 { 2 } else { 9 });
        assert!(
            Journal::open(folder.path().join("journal"))
                .unwrap_err()
                .is_in_use()
        );
        let (url, first) = (server.url.clone(), life * (WRITES_PER_LIFE + 1));
        // One write is certain to land, so that a slow machine still tests something.
        accepted.extend(send(&url, 0, first..first + 1).await);
        let callers =
            (0..CALLERS).map(|caller| send(&url, caller, first + 1..first + 1 + WRITES_PER_LIFE));
        let kill = async {
            tokio::time::sleep(Duration::from_micros(random.u64(..40_000))).await;
            drop(server);
        };
        accepted.extend(tokio::join!(join_all(callers), kill).0.concat());
    }
    let server = Server::start(folder.path(), 9);
    let drained = reqwest_client()
        .get(format!("{}/drained", server.url))
        .send();
    assert!(drained.await.unwrap().status().is_success());

    let mut last = [0; CALLERS];
    let mut keys = HashMap::new();
    let log = fs::read_to_string(folder.path().join("log")).unwrap();
    for line in log.lines() {
        let [caller, number, key] = line.split(' ').collect::<Vec<_>>().try_into().unwrap();
        let (caller, number): (usize, u32) = (caller.parse().unwrap(), number.parse().unwrap());
        assert!(number >= last[caller], "{line} ran after {}", last[caller]);
        last[caller] = number;
        if let Some(earlier) = keys.insert((caller, number), key) {
            assert!(
                earlier == key && key != "none",
                "{line} ran before as {earlier}"
            );
        }
    }
    assert!(accepted.len() >= KILLS as usize / 2);
    let lost: Vec<_> = accepted
        .iter()
        .filter(|write| !keys.contains_key(write))
        .collect();
    assert!(lost.is_empty(), "{lost:?} got 202 and never ran");
    let distinct: HashSet<_> = accepted.iter().map(|write| keys[write]).collect();
    assert_eq!(distinct.len(), accepted.len());
    println!(
        "{} accepted, {} repeats",
        accepted.len(),
        log.lines().count() - keys.len()
    );
}

/// Sends numbered writes one after another until the server is gone, and returns those with a 202.
async fn send(url: &str, caller: usize, numbers: std::ops::Range<u32>) -> Vec<(usize, u32)> {
    let (client, mut accepted) = (reqwest_client(), Vec::new());
    for number in numbers {
        let write = client
            .post(format!("{url}/write"))
            .header("x-caller", caller);
        match write.body(format!("{caller} {number}")).send().await {
            Ok(answer) if answer.status() == 202 => accepted.push((caller, number)),
            Ok(answer) => assert_eq!(answer.status(), 200),
            Err(_) => break,
        }
    }
    accepted
}

/// A child process, which gets SIGKILL when this is dropped.
struct Server {
    child: Child,
    url: String,
}

impl Server {
    fn start(folder: &Path, keep: u8) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command
            .args(["--exact", TEST, "--nocapture"])
            .env(FOLDER, folder)
            .env(KEEP, keep.to_string());
        let child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut server = Self {
            child,
            url: String::new(),
        };
        let mut lines = BufReader::new(server.child.stdout.as_mut().unwrap()).lines();
        let url = lines.find_map(|line| Some(line.unwrap().split_once("serving ")?.1.to_owned()));
        server.url = url.expect("the server did not start");
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

/// Logs each write that runs. It ends when the test's end of its standard input closes.
async fn serve(folder: PathBuf, keep: u8) {
    let tier = Tier::new("all", 3)
        .writes(Writes::Defer)
        .order_by(header("x-caller"));
    let config = DegradeConfig::new().tier(tier).keep(keep);
    let degrade = config.journal(folder.join("journal")).build().unwrap();
    let log = Arc::new(
        fs::File::options()
            .create(true)
            .append(true)
            .open(folder.join("log"))
            .unwrap(),
    );
    let write = async move |headers: HeaderMap, body: String| {
        let key = headers
            .get("idempotency-key")
            .map_or("none", |key| key.to_str().unwrap());
        (&*log)
            .write_all(format!("{body} {key}\n").as_bytes())
            .unwrap();
    };
    let journal = degrade.journal().unwrap();
    let drained = async move || super::rig::eventually(|| journal.stats().waiting == 0).await;
    let app = Router::new()
        .route("/write", post(write))
        .layer(degrade.for_server());
    tokio::spawn(degrade.run_deferred(app.clone()));
    let server = TestServer::axum(app.route("/drained", get(drained))).await;
    println!("serving {}", server.url(""));
    let (gone, parent) = tokio::sync::oneshot::channel();
    thread::spawn(move || gone.send(io::stdin().read(&mut [0])));
    let _ = parent.await;
}
