//! Deferred writes a second from concurrent writers, beside one commit for each write.
//!
//! Both sides use SQLite with a write-ahead log that is synced at every commit, in one folder.
//! floodwall's side is the whole layer, from the request to its 202. The other is a bare insert.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytes::Bytes;
use clap::Parser;
use floodwall::core::BoxError;
use floodwall::degrade::{DegradeConfig, Tier, Writes};
use floodwall::http::{Attrs, ForHttp};
use http::{Request, Response, StatusCode};
use http_body_util::Full;
use tokio::task::JoinSet;
use tower::{Layer, ServiceExt, service_fn};

const BODY: &[u8] = &[b'x'; 256];
const RUN: Duration = Duration::from_secs(1);

/// Measures what grouping commits gains.
#[derive(Parser)]
struct Options {
    /// A folder on the disk to measure.
    #[arg(long, default_value = ".")]
    folder: PathBuf,
    /// How many callers write at once.
    #[arg(long, default_value_t = 64)]
    writers: usize,
    /// How many times each side runs for a second.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let options = Options::parse();
    let (mut singly, mut grouped) = (Vec::new(), Vec::new());
    for round in 1..=options.rounds {
        let folder = tempfile::tempdir_in(&options.folder)?;
        let single = one_commit_each(&folder.path().join("single"))?;
        let (rate, group) = journal(&folder.path().join("journal"), options.writers).await?;
        let ratio = rate / single;
        println!(
            "round {round}: {single:.0}/s singly, {rate:.0}/s in commits of {group:.1}: {ratio:.1}x"
        );
        singly.push(single);
        grouped.push(rate);
    }
    let (singly, grouped) = (median(singly), median(grouped));
    println!("one commit for each write: {singly:.0} writes/s");
    println!(
        "floodwall, {} writers: {grouped:.0} writes/s",
        options.writers
    );
    println!("ratio: {:.1} (target: at least 10)", grouped / singly);
    Ok(())
}

/// SQLite has one writer at a time, so one thread with no lock to fight over is this side's best.
fn one_commit_each(path: &Path) -> Result<f64, BoxError> {
    let db = rusqlite::Connection::open(path)?;
    db.execute_batch(
        "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
         CREATE TABLE writes (position INTEGER PRIMARY KEY, body BLOB)",
    )?;
    let mut insert = db.prepare("INSERT INTO writes (body) VALUES (?1)")?;
    let (start, mut writes) = (Instant::now(), 0);
    while start.elapsed() < RUN {
        writes += insert.execute([BODY])?;
    }
    Ok(writes as f64 / start.elapsed().as_secs_f64())
}

/// Writes a second, and writes in each commit.
async fn journal(path: &Path, writers: usize) -> Result<(f64, f64), BoxError> {
    let config = DegradeConfig::new().tier(Tier::new("reviews", 3).writes(Writes::Defer));
    let degrade = config.journal(path).keep(2).build()?;
    let app = service_fn(async |_| Ok::<_, Infallible>(Response::new(String::new())));
    let app = degrade.for_server().layer(app);
    let drainer = tokio::spawn(degrade.run_deferred(app.clone()));
    let (start, mut tasks) = (Instant::now(), JoinSet::new());
    for writer in 0..writers {
        let (app, attrs) = (app.clone(), Attrs::new().with("user", writer.to_string()));
        tasks.spawn(async move {
            while start.elapsed() < RUN {
                let request = Request::post("/reviews").extension(attrs.clone());
                let request = request.body(Full::new(Bytes::from_static(BODY))).unwrap();
                let Ok(response) = app.clone().oneshot(request).await;
                assert_eq!(response.status(), StatusCode::ACCEPTED);
            }
        });
    }
    tasks.join_all().await;
    let seconds = start.elapsed().as_secs_f64();
    drainer.abort();
    let _ = drainer.await;
    let stats = degrade.stats().journal.ok_or("there is no journal")?;
    let writes = stats.waiting as f64;
    Ok((writes / seconds, writes / stats.commits as f64))
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
