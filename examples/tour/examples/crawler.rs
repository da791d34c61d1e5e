//! A polite crawler: each host is paced by itself, is left alone when it asks, and is given up on
//! while it is broken.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use axum::Router;
use axum::response::IntoResponse;
use floodwall::core::BoxError;
use floodwall::prelude::*;
use floodwall::retry::RetryPolicy;
use floodwall_examples::serve;
use futures_util::future::join_all;
use http::StatusCode;
use reqwest_middleware::ClientBuilder;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let pace = RateLimitConfig::new("5/s".parse::<Rate>()?)
        .burst(1)
        .max_wait(Duration::from_secs(10))
        .build()?;
    let breaker = BreakerConfig::default().consecutive_failures(2).build()?;
    let client = ClientBuilder::new(reqwest::Client::builder().no_proxy().build()?)
        .with(RetryPolicy::default().for_reqwest())
        .with(pace.per(host()).for_reqwest())
        .with(breaker.per(host()).for_reqwest())
        .build();

    let sites = [
        ("healthy", serve(Router::new().fallback("a page")).await?),
        ("touchy", serve(Router::new().fallback(touchy)).await?),
        (
            "broken",
            serve(Router::new().fallback(StatusCode::BAD_GATEWAY)).await?,
        ),
    ];
    let start = Instant::now();
    let crawl = async |(site, address)| {
        for page in 1..=4 {
            let result = match client.get(format!("http://{address}/{page}")).send().await {
                Ok(response) => response.status().to_string(),
                Err(error) => format!("skipped: {error}"),
            };
            let seconds = start.elapsed().as_secs_f64();
            println!("{seconds:.1} s  {site:8} /{page}  {result}");
        }
    };
    join_all(sites.map(crawl)).await;
    Ok(())
}

/// Asks its first visitor to come back in a second.
async fn touchy() -> impl IntoResponse {
    static VISITED: AtomicBool = AtomicBool::new(false);
    match VISITED.swap(true, Ordering::Relaxed) {
        true => Ok("a page"),
        false => Err((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")])),
    }
}
