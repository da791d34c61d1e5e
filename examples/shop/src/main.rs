//! A shop, and a flash sale that brings five times the traffic that its database can take.

mod sale;
mod shop;

use anyhow::Result;
use clap::Parser;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::shop::{Protection, Shop};

/// Runs a flash sale against a shop on loopback, first unprotected and then behind floodwall.
#[derive(Parser)]
struct Options {
    /// Only serve the protected shop and its dashboard, until Ctrl-C
    #[arg(long)]
    serve: bool,
    /// The port to serve on; by default a free one
    #[arg(long, requires = "serve")]
    port: Option<u16>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    match options.serve {
        true => serve(options.port.unwrap_or(0)).await,
        false => compare().await,
    }
}

async fn compare() -> Result<()> {
    println!("{}\n", sale::describe());
    for protection in [Protection::None, Protection::Floodwall] {
        let shop = Shop::open(protection, 0).await?;
        println!("{}", sale::run(&shop).await?);
    }
    Ok(())
}

async fn serve(port: u16) -> Result<()> {
    let shop = Shop::open(Protection::Floodwall, port).await?;
    println!("Dashboard: {}", shop.dashboard_url());
    println!("Shop:      curl -i {}", shop.url("/products/1"));
    println!(
        "Policy:    {} (edits apply at once)",
        shop.policy_path().display()
    );
    println!("Press Enter to run a flash sale, or Ctrl-C to stop.");
    let sales = async {
        let mut input = BufReader::new(tokio::io::stdin()).lines();
        while input.next_line().await?.is_some() {
            println!("{}", sale::run(&shop).await?);
        }
        std::future::pending().await
    };
    tokio::select! {
        failed = sales => failed,
        _ = tokio::signal::ctrl_c() => {
            drop(shop);
            // The runtime would otherwise wait for the thread that is blocked on standard input.
            std::process::exit(0)
        }
    }
}
