//! Paces a queue consumer with no tower at all: `cargo run --example queue_consumer`.
//!
//! The mail provider takes ten recipients a second, and no tenant may send more than three
//! mailings a minute.

use std::time::Instant;

use floodwall::core::{BoxError, Key};
use floodwall::rate::RateLimit;
use tokio::sync::mpsc;

struct Mailing {
    tenant: &'static str,
    recipients: u64,
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let provider = RateLimit::new("10/s".parse()?);
    let tenants = RateLimit::new("3/min".parse()?);

    let (producer, mut queue) = mpsc::channel(16);
    for tenant in ["acme", "acme", "zenith", "acme", "acme", "zenith"] {
        producer
            .send(Mailing {
                tenant,
                recipients: 6,
            })
            .await?;
    }
    drop(producer);

    let start = Instant::now();
    while let Some(Mailing { tenant, recipients }) = queue.recv().await {
        // Waiting for one tenant would hold up all the others, so this limit refuses.
        if let Err(refusal) = tenants.try_acquire_for(tenant) {
            let later = refusal.retry_after().unwrap_or_default();
            println!("{tenant} is over its quota: try again in {later:.0?}");
            continue;
        }
        provider.spend(Key::new(), recipients).await?;

        let left = tenants
            .quota_for(tenant)
            .map_or(0, |quota| quota.remaining());
        let at = start.elapsed().as_secs_f64();
        println!("{at:.1} s: sent to {recipients} for {tenant}, who has {left} mailings left");
    }
    Ok(())
}
