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
#[ignore = "needs redis-server"]
async fn a_key_in_redis_is_reset_from_a_node_that_never_saw_it_or_the_operator_is_told() {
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
    let server = Server(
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
            node.status().await["store"]["health"] == "up"
        })
        .await;
    }
    assert_eq!(one.as_user("ann", 3).await, [200, 200, 429]);
    let rate = one.admin.status().limits.remove(0).rate.unwrap();
    let ann = rate.hardest_hit.iter().find(|hot| hot.key == "ann");
    // The node's own share is untouched, and says nothing of what she has left.
    assert_eq!((rate.shared, &ann.unwrap().quota), (true, &None));

    let reset = json!({ "action": "reset-key", "limit": "user", "key": { "text": "ann" } });
    other.control(reset.clone()).await;
    assert_eq!(other.as_user("ann", 3).await, [200, 200, 429]);

    drop(server);
    let answer = other.try_control(reset).await;
    assert_eq!(answer.status, 500);
    assert!(answer.text.contains("the store does not answer"));
}
