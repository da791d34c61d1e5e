//! An open-loop client: it sends on schedule, however the server is doing.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request};
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout_at};

const IGNORED: Duration = Duration::from_secs(4);
const DEADLINE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(crate) struct Load {
    pub(crate) rate: f64,
    pub(crate) length: Duration,
    /// hyper starts an abandoned request if it has a body, and skips it if not.
    pub(crate) has_body: bool,
}

#[derive(Default)]
pub(crate) struct Figures {
    seconds: f64,
    offered: u32,
    gold_offered: u32,
    gold_answered: u32,
    /// Sorted, and counted from when each request was due to be sent.
    latencies: Vec<Duration>,
}

/// Sends each request to one of `servers`, at random.
pub(crate) async fn offer(servers: &[SocketAddr], load: Load) -> Figures {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let client = Client::builder(TokioExecutor::new()).build(connector);
    let mut rng = fastrand::Rng::with_seed(1);
    let mut calls = JoinSet::new();
    let start = Instant::now();
    let mut due = start;
    while due < start + load.length {
        sleep_until(due).await;
        let (client, gold) = (client.clone(), rng.u8(..12) == 0);
        let server = servers[rng.usize(..servers.len())];
        calls.spawn(async move {
            let call = call(client, server, gold, load.has_body);
            let answered = timeout_at(due + DEADLINE, call).await;
            (
                due,
                gold,
                matches!(answered, Ok(Some(()))).then(|| due.elapsed()),
            )
        });
        due += Duration::from_secs_f64(-(1.0 - rng.f64()).ln() / load.rate);
    }

    let mut figures = Figures::default();
    for (due, gold, latency) in calls.join_all().await {
        if due >= start + IGNORED {
            figures.offered += 1;
            figures.gold_offered += u32::from(gold);
            figures.gold_answered += u32::from(gold && latency.is_some());
            figures.latencies.extend(latency);
        }
    }
    figures.latencies.sort_unstable();
    figures.seconds = (load.length - IGNORED).as_secs_f64();
    figures
}

/// `Some` if the answer is a success.
async fn call(
    client: Client<HttpConnector, Full<Bytes>>,
    server: SocketAddr,
    gold: bool,
    has_body: bool,
) -> Option<()> {
    let (method, body) = match has_body {
        true => (Method::POST, "{}"),
        false => (Method::GET, ""),
    };
    let request = Request::builder()
        .method(method)
        .uri(format!("http://{server}/"))
        .header("x-plan", if gold { "gold" } else { "free" })
        .body(Full::from(body));
    let (head, body) = client.request(request.ok()?).await.ok()?.into_parts();
    body.collect().await.ok()?;
    head.status.is_success().then_some(())
}

/// As cells of a Markdown table.
impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let answered = self.latencies.len() as f64;
        write!(
            f,
            "{:.0} | {:.1}% | {:.1}% | ",
            answered / self.seconds,
            100.0 * answered / f64::from(self.offered),
            100.0 * f64::from(self.gold_answered) / f64::from(self.gold_offered),
        )?;
        match self.latencies.get(self.latencies.len() * 99 / 100) {
            Some(p99) => write!(f, "{} ms", p99.as_millis()),
            None => f.write_str("none answered"),
        }
    }
}
