//! Servers that are killed, frozen and restarted.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use floodwall::breaker::State;
use floodwall::core::{BoxError, ManualClock};
use floodwall::prelude::*;
use floodwall_tests::{Probe, ask, ask_stream, get, hyper_client, reqwest_client};
use futures_util::FutureExt;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpSocket;
use tokio::sync::Notify;
use tokio::task::{JoinHandle, JoinSet};
use tonic::transport::Endpoint;
use tower::{Layer, ServiceExt};

/// A server whose connections die with it. It keeps its port while it is down.
struct Host {
    port: TcpSocket,
    frozen: Arc<AtomicBool>,
    stuck: Arc<Notify>,
    task: Option<JoinHandle<()>>,
}

fn bind(address: SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.set_reuseport(true).unwrap();
    socket.bind(address).unwrap();
    socket
}

impl Host {
    fn new() -> Self {
        let mut host = Self {
            port: bind((Ipv4Addr::LOCALHOST, 0).into()),
            frozen: Arc::default(),
            stuck: Arc::default(),
            task: None,
        };
        host.start();
        host
    }

    fn url(&self) -> String {
        format!("http://{}/", self.port.local_addr().unwrap())
    }

    fn start(&mut self) {
        let listener = bind(self.port.local_addr().unwrap()).listen(16).unwrap();
        let (frozen, stuck) = (self.frozen.clone(), self.stuck.clone());
        let freeze = move |request: axum::extract::Request, next: axum::middleware::Next| {
            if frozen.load(SeqCst) {
                stuck.notify_one();
                return std::future::pending().left_future();
            }
            next.run(request).right_future()
        };
        let app = tonic::service::Routes::new(Probe::default().service()).into_axum_router();
        let app = app.route("/", axum::routing::get(async || "up"));
        let app = TowerToHyperService::new(app.layer(axum::middleware::from_fn(freeze)));
        self.task = Some(tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (app, server) = (app.clone(), Builder::new(TokioExecutor::new()));
                connections
                    .spawn(async move { server.serve_connection(TokioIo::new(stream), app).await });
            }
        }));
    }

    async fn kill(&mut self) {
        let task = self.task.take().unwrap();
        task.abort();
        task.await.unwrap_err();
        tokio::task::yield_now().await;
    }
}

/// Takes one host through an outage of each kind. `call(0)` goes to it, and `call(1)` to another.
async fn survives<C>(client: impl FnOnce(&Breaker, [String; 2]) -> C)
where
    C: AsyncFn(usize) -> Result<(), BoxError>,
{
    let (mut host, other, clock) = (Host::new(), Host::new(), ManualClock::new());
    let config = BreakerConfig::default().consecutive_failures(3);
    let breaker = config.build_with_clock(&clock).unwrap();
    let call = client(&breaker, [host.url(), other.url()]);
    let fails_fast = async || {
        let error = call(0).await.unwrap_err();
        assert_eq!(
            Rejection::find(&*error).unwrap().reason(),
            Reason::CircuitOpen
        );
        call(1).await.unwrap();
    };
    let recovers = async || {
        clock.advance(Duration::from_secs(5));
        for _ in 0..5 {
            call(0).await.unwrap();
        }
        assert!(
            breaker
                .circuits()
                .iter()
                .all(|circuit| circuit.state() == State::Closed)
        );
    };
    call(0).await.unwrap();

    host.kill().await;
    for _ in 0..3 {
        assert!(Rejection::find(&*call(0).await.unwrap_err()).is_none());
    }
    fails_fast().await;
    host.start();
    recovers().await;

    host.frozen.store(true, SeqCst);
    for _ in 0..3 {
        let timeout = async {
            host.stuck.notified().await;
            clock.advance(Duration::from_secs(2));
        };
        tokio::select! {
            answer = call(0) => panic!("a frozen server gave {answer:?}"),
            () = timeout => {}
        }
    }
    fails_fast().await;
    host.frozen.store(false, SeqCst);
    recovers().await;
}

#[tokio::test]
async fn hyper_util_fails_fast_and_recovers() {
    survives(|breaker, urls| {
        let client = breaker
            .clone()
            .per(host())
            .for_http_client()
            .layer(hyper_client());
        async move |to: usize| Ok(client.clone().oneshot(get(&urls[to])).await.map(drop)?)
    })
    .await;
}

#[tokio::test]
async fn reqwest_as_a_service_fails_fast_and_recovers() {
    survives(|breaker, urls| {
        let client = breaker
            .clone()
            .per(host())
            .for_reqwest()
            .layer(reqwest_client());
        async move |to: usize| {
            let request = reqwest::Request::new(http::Method::GET, urls[to].parse()?);
            let response = client.clone().oneshot(request).await?;
            assert_eq!(response.url().as_str(), urls[to]);
            assert_eq!(response.text().await?, "up");
            Ok(())
        }
    })
    .await;
}

#[tokio::test]
async fn reqwest_middleware_fails_fast_and_recovers() {
    survives(|breaker, urls| {
        let client = reqwest_middleware::ClientBuilder::new(reqwest_client());
        let client = client.with(breaker.per(host()).for_reqwest()).build();
        async move |to: usize| Ok(client.get(&urls[to]).send().await.map(drop)?)
    })
    .await;
}

#[tokio::test]
async fn unary_and_streaming_grpc_fail_fast_and_recover() {
    for streaming in [false, true] {
        survives(|breaker, urls| {
            let channels = urls.map(|url| {
                let channel = Endpoint::new(url.clone()).unwrap().connect_lazy();
                let breaker = breaker.per(move |_: &Head| url.clone());
                breaker.for_grpc_client().layer(channel)
            });
            async move |to: usize| {
                let channel = Clone::clone(&channels[to]);
                if !streaming {
                    return Ok(ask(channel, "ok").await?);
                }
                let mut stream = ask_stream(channel, "ok").await?;
                while stream.message().await?.is_some() {}
                Ok(())
            }
        })
        .await;
    }
}
