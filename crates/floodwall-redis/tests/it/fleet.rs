//! Real processes behind Sentinels, through a failover under load and a node's death.

use std::env;
use std::io::{self, BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use floodwall_core::Key;

use crate::eventually;
use crate::sentinel::Watched;
use crate::site::{Site, policy, status};

/// Set in the copies of this test that act as nodes.
const POLICY: &str = "FLOODWALL_TEST_POLICY";
const QUOTA: u32 = 300;
const RULES: &str = "
    limit.streams = { when.path = '/stream', concurrency = 4, concurrency_scope = 'fleet', on_error = 'reject' }
    limit.logins = { when.path = '/login', rate = '300/3650day', on_error = 'reject' }
    limit.plans = { when.path = '/plan', rate = '1000000/s', on_error = 'allow' }
    limit.upstream = { when.path = '/upstream', rate = '1000/s', on_error = 'reject' }";

/// A process that answers each line with a line.
struct Node(Child, Lines<BufReader<ChildStdout>>);

impl Node {
    fn start(policy: &str) -> Self {
        let mut node = Command::new(env::current_exe().unwrap());
        node.args(["--ignored", "--nocapture", "a_fleet_acts_as_one"])
            .env(POLICY, policy);
        let mut node = node
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(node.stdout.take().unwrap()).lines();
        Self(node, lines)
    }

    fn ask(&mut self, line: &str) -> String {
        writeln!(self.0.stdin.as_mut().unwrap(), "{line}").unwrap();
        let answer =
            |line: io::Result<String>| Some(line.unwrap().split_once("answer: ")?.1.to_owned());
        self.1.find_map(answer).expect("the node has died")
    }

    fn count(&mut self, line: &str) -> u32 {
        self.ask(line).parse().unwrap()
    }
}

/// With SIGKILL.
impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs redis-server"]
async fn a_fleet_acts_as_one_through_a_failover_and_a_killed_node() {
    if let Ok(policy) = env::var(POLICY) {
        return act_as_node(&policy).await;
    }
    let mut watched = Watched::start().await;
    let policy = policy(
        &watched.sentinels[0].url(),
        &format!("{}\n{RULES}", watched.settings()),
    );
    let [mut a, mut b, mut doomed] = [(); 3].map(|()| Node::start(&policy));
    eventually("they count each other", async || a.count("nodes") == 3).await;

    let held = [
        a.count("hold"),
        b.count("hold"),
        doomed.count("hold"),
        doomed.count("hold"),
    ];
    assert_eq!((held, a.count("hold")), ([200; 4], 503));
    let done = a.ask(r#"control {"action":"set-read-only","on":true,"fleet":true}"#);
    assert!(done.contains(" of 3 nodes"), "{done}");
    eventually("all are read-only", async || {
        b.count("post") == 503 && doomed.count("post") == 503
    })
    .await;
    a.ask("pause");
    assert_eq!(b.count("get /upstream"), 429);

    for node in [&mut a, &mut b, &mut doomed] {
        node.ask("load");
    }
    eventually("logins pass", async || a.count("logins") > 10).await;
    watched.master.kill();
    eventually("logins fail closed", async || a.count("get /login") == 503).await;
    assert_eq!(a.count("get /plan"), 200);
    for node in [&mut a, &mut b, &mut doomed] {
        eventually("the quota is spent on the new master", async || {
            node.count("get /login") == 429
        })
        .await;
    }
    // The replica may have missed the last charges of its master, and a reply may have been lost.
    let logins = a.count("logins") + b.count("logins") + doomed.count("logins");
    assert!(logins.abs_diff(QUOTA) <= 30, "{logins}");
    assert_eq!(a.count("plans refused") + b.count("plans refused"), 0);

    let mut late = Node::start(&policy);
    assert_eq!(
        [
            late.count("post"),
            late.count("get /upstream"),
            late.count("get /login")
        ],
        [503, 429, 429]
    );
    // By then a slot that was not renewed would have lapsed.
    tokio::time::sleep(Duration::from_secs(5)).await;
    assert_eq!(late.count("hold"), 503);
    drop(doomed);
    for _ in 0..2 {
        eventually("the dead node's slot is free", async || {
            late.count("hold") == 200
        })
        .await;
    }
    assert_eq!(late.count("hold"), 503);

    let clear = r#"control {"action":"clear-read-only","fleet":true}"#;
    eventually("the three that live apply it", async || {
        late.ask(clear).ends_with("on 3 of 3 nodes")
    })
    .await;
    assert_eq!([a.count("post"), b.count("post")], [200, 200]);

    drop(b.0.stdin.take());
    assert!(b.0.wait().unwrap().success());
    assert_eq!(
        watched.replica.run::<u32>(&["ZCARD", "floodwall:nodes:1"]),
        2
    );
}

async fn act_as_node(policy: &str) {
    let site = Arc::new(Site::with_policy(policy));
    let (counts, mut held) = (Arc::new([0, 0].map(AtomicU32::new)), Vec::new());
    let store = site.guard.store().unwrap();
    for line in io::stdin().lines().map(Result::unwrap) {
        let answer = match line.split_once(' ').unwrap_or((&line, "")) {
            ("nodes", _) => store.stats().nodes.to_string(),
            ("logins", _) => counts[0].load(Relaxed).to_string(),
            ("plans", _) => counts[1].load(Relaxed).to_string(),
            ("get", path) => get(&site, path, &counts).await.to_string(),
            ("post", _) => site.post("/").await.to_string(),
            ("control", json) => {
                (site.control(json).await).map_or_else(|it| it.to_string(), |it| it.to_string())
            }
            ("hold", _) => {
                held.push(site.hold("/stream").await);
                status(held.last().unwrap()).to_string()
            }
            ("pause", _) => {
                site.guard
                    .limit("upstream")
                    .unwrap()
                    .rate()
                    .pause(Key::new(), Duration::from_secs(3600));
                store.flush().await;
                String::new()
            }
            _ => {
                tokio::spawn(load(Arc::clone(&site), Arc::clone(&counts)));
                String::new()
            }
        };
        println!("answer: {answer}");
    }
}

/// Counts the logins that pass, and the requests under a plan that do not.
async fn get(site: &Site, path: &str, counts: &[AtomicU32; 2]) -> u16 {
    let status = site.get(path).await;
    counts[0].fetch_add(u32::from(path == "/login" && status == 200), Relaxed);
    counts[1].fetch_add(u32::from(path == "/plan" && status != 200), Relaxed);
    status
}

async fn load(site: Arc<Site>, counts: Arc<[AtomicU32; 2]>) {
    for _ in 0..3000 {
        let paths = ["/login", "/plan", "/plan", "/plan"];
        futures_util::future::join_all(paths.map(|path| get(&site, path, &counts))).await;
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
