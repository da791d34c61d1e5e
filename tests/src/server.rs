use std::net::{Ipv4Addr, SocketAddr};

use axum::Router;
use axum::body::Body;
use http::Request;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

/// hyper-util's client, with axum's body.
pub type HyperClient = Client<HttpConnector, Body>;

/// A server that accepts connections until it is dropped.
#[derive(Debug)]
pub struct TestServer {
    address: SocketAddr,
    task: JoinHandle<()>,
}

impl TestServer {
    /// Serves `app` with connect info, over HTTP/1 and HTTP/2.
    pub async fn axum(app: Router) -> Self {
        let app = app.into_make_service_with_connect_info::<SocketAddr>();
        Self::start(|listener| async { axum::serve(listener, app).await.unwrap() }).await
    }

    /// Runs whatever `serve` makes of a listener on a free port.
    pub async fn start<F>(serve: impl FnOnce(TcpListener) -> F) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let listener = listen().await;
        Self {
            address: listener.local_addr().unwrap(),
            task: tokio::spawn(serve(listener)),
        }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The URL of `path` on this server.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }
}

impl Drop for TestServer {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A listener on a free port.
pub async fn listen() -> TcpListener {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap()
}

/// A GET request.
pub fn get(uri: &str) -> Request<Body> {
    Request::get(uri).body(Body::empty()).unwrap()
}

/// A hyper-util client with a pool of its own.
pub fn hyper_client() -> HyperClient {
    Client::builder(TokioExecutor::new()).build_http()
}

/// A reqwest client with a pool of its own, which ignores the machine's proxy settings.
pub fn reqwest_client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}
