//! What a decision costs, beside floodwall's peers and its targets.
//!
//! `cargo run --release -p floodwall-benches --bin decisions [FILTER]`

mod rate;
mod table;

use clap::Parser;
use floodwall_benches::Results;

/// Measures the cost of a decision, in turns with a peer, on one thread.
#[derive(Parser)]
struct Args {
    /// Runs only the cases whose name contains this.
    filter: Option<String>,
}

fn main() {
    let mut results = Results::new(Args::parse().filter);
    rate::run(&mut results);
    table::run(&mut results);
    println!("{results}");
}
