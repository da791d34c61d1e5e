//! One exchange over HTTP or HTTPS. It follows no redirection, so a token goes nowhere else.

use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{Request, StatusCode};
use http_body_util::BodyExt;
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tokio::runtime;
use tokio::time::timeout;

const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn exchange(request: Request<String>) -> Result<(StatusCode, Bytes)> {
    let runtime = runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(async { timeout(TIMEOUT, send(request)).await? })
}

async fn send(request: Request<String>) -> Result<(StatusCode, Bytes)> {
    let client = Client::builder(TokioExecutor::new());
    // Plain HTTP must work on a machine that has no certificates.
    let response = if request.uri().scheme_str() == Some("https") {
        #[allow(deprecated, reason = "ring lacks post-quantum TLS, but builds quickly")]
        let provider = rustls::crypto::ring::default_provider();
        let trusting = HttpsConnectorBuilder::new().with_provider_and_native_roots(provider);
        let trusting = trusting.context("no certificate is trusted; set SSL_CERT_FILE")?;
        let connector = trusting.https_only().enable_http1().build();
        client.build(connector).request(request).await?
    } else {
        client.build_http().request(request).await?
    };
    Ok((response.status(), response.collect().await?.to_bytes()))
}
