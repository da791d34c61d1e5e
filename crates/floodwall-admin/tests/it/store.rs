use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use floodwall_guard::Guard;
use serde_json::json;

use crate::site::{Site, operators_and_viewers};

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

async fn eventually(holds: impl AsyncFn() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(20), wait)
        .await
        .unwrap();
}

#[tokio::test]
#[ignore = "needs redis"]
async fn a_key_is_reset_in_redis_from_a_node_that_never_saw_it() {
    let port = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
        .to_string();
    let arguments = ["--bind", "127.0.0.1", "--save", "", "--port", &port];
    let start = |program| {
        Command::new(program)
            .args(arguments)
            .stdout(Stdio::null())
            .spawn()
    };
    let _server = Server(
        start("redis-server")
            .or_else(|_| start("valkey-server"))
            .unwrap(),
    );
    let policy = format!(
        "version = 1\nstore = {{ url = 'redis://127.0.0.1:{port}', timeout = '5s' }}\n\
         limit.user = {{ key = 'header:x-user', rate = '2/h' }}"
    );
    let [one, other] =
        [(); 2].map(|()| Site::around(Guard::from_toml(&policy).unwrap(), operators_and_viewers()));
    for node in [&one, &other] {
        eventually(async || {
            node.as_user("bob", 1).await;
            node.status().await["store"]["healthy"] == true
        })
        .await;
    }
    assert_eq!(one.as_user("ann", 2).await, [200, 200]);

    other
        .control(json!({ "action": "reset-key", "limit": "user", "key": { "text": "ann" } }))
        .await;
    eventually(async || one.as_user("ann", 1).await == [200]).await;
}
