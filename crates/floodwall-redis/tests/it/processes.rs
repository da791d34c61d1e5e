//! Real processes race for one key.

use std::env;
use std::io::{self, BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use floodwall_rate::{Algorithm, Align};
use futures_util::future::join_all;

use crate::servers::Server;
use crate::{config, passed, strict};

const QUOTA: usize = 2000;
/// Set in the copies of this test that act as nodes.
const STORE: &str = "FLOODWALL_TEST_STORE";

#[tokio::test]
#[ignore = "needs redis-server"]
async fn four_processes_admit_the_quota_and_no_more() {
    if let Ok(url) = env::var(STORE) {
        return act_as_node(&url).await;
    }
    let server = Server::start();
    let spawn = |_| {
        let mut node = Command::new(env::current_exe().unwrap());
        node.args(["--ignored", "--nocapture", "four_processes_admit"])
            .env(STORE, server.url());
        node.stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let mut nodes = [(); 4].map(spawn);
    let mut outputs = nodes.each_mut().map(|node| {
        BufReader::new(node.stdout.take().unwrap())
            .lines()
            .map(Result::unwrap)
    });
    for output in &mut outputs {
        assert!(output.any(|line| line.ends_with("ready")));
    }
    nodes.iter_mut().for_each(|node| drop(node.stdin.take()));
    let lines: Vec<_> = outputs.into_iter().flatten().collect();
    assert!(nodes.iter_mut().all(|node| node.wait().unwrap().success()));
    let total = |label| -> usize {
        let counts = lines.iter().filter_map(|line| line.strip_prefix(label));
        counts.map(|count| count.parse::<usize>().unwrap()).sum()
    };
    assert_eq!(total("exact admitted "), QUOTA);
    assert_eq!(total("leases admitted "), QUOTA);
    assert!(total("leases leased ") > QUOTA / 4, "{lines:?}");
}

async fn act_as_node(url: &str) {
    println!("ready");
    io::read_to_string(io::stdin()).unwrap();
    for (mode, lease) in [
        ("exact", None),
        ("leases", Some(Duration::from_millis(100))),
    ] {
        let store = strict(url)
            .lease(lease)
            .recheck(Duration::from_millis(50))
            .build()
            .unwrap();
        let config = config(mode, &format!("{QUOTA}/day")).algorithm(Algorithm::FixedWindow);
        let limit = config
            .align(Align::FirstRequest)
            .store(&store)
            .build()
            .unwrap();
        let mut admitted = 0;
        // A later round takes what a batch of the first gave back.
        for _ in 0..2 {
            let tasks = join_all((0..10).map(|_| passed(&limit, "key", QUOTA / 10)));
            admitted += tasks.await.into_iter().sum::<usize>();
            tokio::time::sleep(Duration::from_millis(200)).await;
            store.flush().await;
        }
        println!(
            "{mode} admitted {admitted}\n{mode} leased {}",
            store.stats().leased
        );
    }
}
