//! What the examples share. Each is a program of its own, under `examples/`:
//! `cargo run --example axum_server`.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::TcpListener;

/// A listener on a free loopback port, and its address.
pub async fn listen() -> io::Result<(TcpListener, SocketAddr)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    Ok((listener, address))
}

/// Serves `app` in the background on a free loopback port, and returns its address.
pub async fn serve(app: axum::Router) -> io::Result<SocketAddr> {
    let (listener, address) = listen().await?;
    let app = app.into_make_service_with_connect_info::<SocketAddr>();
    tokio::spawn(axum::serve(listener, app).into_future());
    Ok(address)
}

/// A client that goes straight to loopback, whatever proxy the machine is set to use.
pub fn client() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder().no_proxy().build()
}

/// Asks for `/` this many times, and prints each answer.
pub async fn show_answers(address: SocketAddr, times: usize) -> reqwest::Result<()> {
    let client = client()?;
    for _ in 0..times {
        let response = client.get(format!("http://{address}/")).send().await?;
        let retry_after = response
            .headers()
            .get("retry-after")
            .map(|wait| format!(", retry after {wait:?}"));
        let status = response.status();
        println!(
            "{status}{}: {}",
            retry_after.unwrap_or_default(),
            response.text().await?
        );
    }
    Ok(())
}
