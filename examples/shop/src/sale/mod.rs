//! The flash sale. The client is open-loop: customers arrive on time however slow the shop is.

mod shoppers;
mod tally;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use self::shoppers::{PATIENCE, Review, Shoppers};
use self::tally::Tally;
use crate::shop::{Database, Shop};

const RUSH: Range<Duration> = Duration::from_secs(3)..Duration::from_secs(15);
const PAYMENTS_DOWN: Range<Duration> = Duration::from_secs(7)..Duration::from_secs(9);
const CALM_RATE: f64 = 0.6 * Database::CAPACITY;
const RUSH_RATE: f64 = 5.0 * Database::CAPACITY;
/// Requests that are sent later than this show that the machine is the bottleneck.
const LATE: Duration = Duration::from_millis(100);
const TIME_TO_CATCH_UP: Duration = Duration::from_secs(15);

pub(crate) fn describe(replicas: u16) -> String {
    format!(
        "Replicas of the shop: {replicas}, on one database that takes {} queries a second.\n\
         For {} s, {RUSH_RATE} customers come each second, and give up after {PATIENCE:?}. \
         For {} s of that, the payment service hangs.\n\
         A purchase takes three requests, and ends at the first that is not served.\n\
         Degraded means a stale copy, a fallback, a review kept for later, or payment by invoice.",
        Database::CAPACITY,
        (RUSH.end - RUSH.start).as_secs(),
        (PAYMENTS_DOWN.end - PAYMENTS_DOWN.start).as_secs(),
    )
}

/// Runs the sale, and returns a table of what became of the visits that began during the rush.
pub(crate) async fn run(shop: &Shop) -> Result<String> {
    eprintln!("{}: the sale is on", shop.protection);
    let style = ProgressStyle::with_template("{bar:40} {elapsed:>3} {msg}")?;
    let progress = ProgressBar::new(RUSH.end.as_secs()).with_style(style);
    let mut shoppers = Shoppers::new(shop);
    let mut visits = JoinSet::new();
    let late = Arc::new(AtomicUsize::new(0));
    let mut arrivals = fastrand::Rng::with_seed(1);
    let (start, mut at) = (Instant::now(), Duration::ZERO);
    while at < RUSH.end {
        let due = start + at;
        sleep_until(due).await;
        let (in_rush, payments_down) = (RUSH.contains(&at), PAYMENTS_DOWN.contains(&at));
        shop.provider.set_down(payments_down);
        progress.set_position(at.as_secs());
        progress.set_message(match (in_rush, payments_down) {
            (false, _) => "calm",
            (true, false) => "rush",
            (true, true) => "rush, and payments are down",
        });

        let visit = shoppers.next_visit(due)?;
        let late = late.clone();
        visits.spawn(async move {
            late.fetch_add(usize::from(due.elapsed() > LATE), Relaxed);
            (in_rush, visit.await)
        });
        let rate = if in_rush { RUSH_RATE } else { CALM_RATE };
        at += Duration::from_secs_f64(-(1.0 - arrivals.f64()).ln() / rate);
    }

    let sent = visits.len();
    let mut tally = Tally::default();
    let mut reviews = Vec::new();
    for (_, visit) in visits
        .join_all()
        .await
        .into_iter()
        .filter(|(in_rush, _)| *in_rush)
    {
        tally.add(&visit);
        reviews.extend(visit.accepted_review());
    }
    progress.set_message("catching up on deferred reviews");
    let stored = stored_in_the_end(&reviews, &shop.database).await;
    progress.finish_and_clear();
    let late = late.load(Relaxed);
    if late > sent / 100 {
        eprintln!(
            "warning: {late} of {sent} requests were sent over {LATE:?} late, so this table measures \
             a machine short of CPU.\nBuild with --release, and run little else."
        );
    }
    Ok(format!(
        "{}\n{}\nPurchases finished: {} of {}.\nReviews accepted: {}. In the database afterwards: {stored}.\n",
        shop.protection,
        tally.table(),
        tally.purchases_finished,
        tally.purchases_begun,
        reviews.len(),
    ))
}

async fn stored_in_the_end(reviews: &[Review], database: &Database) -> usize {
    let deadline = Instant::now() + TIME_TO_CATCH_UP;
    loop {
        let is_stored = |review: &&Review| database.has_review(review.product, &review.text);
        let stored = reviews.iter().filter(is_stored).count();
        if stored == reviews.len() || Instant::now() >= deadline {
            return stored;
        }
        sleep(Duration::from_millis(100)).await;
    }
}
