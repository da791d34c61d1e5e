//! A reqwest client that waits its turn at each host, and stops calling one that fails.

use std::time::Duration;

use axum::Router;
use axum::routing::get;
use floodwall::prelude::*;
use reqwest_middleware::ClientBuilder;
use tokio::time::Instant;

#[tokio::main]
async fn main() -> Result<(), tower::BoxError> {
    let address = floodwall_examples::serve(Router::new().route("/", get("hello"))).await?;

    let pace = RateLimitConfig::new("4/s".parse::<Rate>()?)
        .burst(1)
        .max_wait(Duration::from_secs(10))
        .build()?;
    let client = ClientBuilder::new(floodwall_examples::client()?)
        .with(pace.per(host()).for_reqwest())
        .with(Breaker::default().per(host()).for_reqwest())
        .build();

    let start = Instant::now();
    for _ in 0..5 {
        let response = client.get(format!("http://{address}/")).send().await?;
        println!(
            "{:>4} ms  {}",
            start.elapsed().as_millis(),
            response.text().await?
        );
    }
    Ok(())
}
