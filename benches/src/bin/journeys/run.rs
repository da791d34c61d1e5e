//! Users who arrive at random, and what becomes of their journeys.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use floodwall::core::{Clock, ManualClock, Timestamp};
use futures_util::StreamExt;
use futures_util::future::{Either, select};
use futures_util::stream::FuturesUnordered;
use http::header::COOKIE;

use crate::scenarios::{Scenario, Shape};
use crate::services::{Request, Servers, servers};

const PATIENCE: Duration = Duration::from_secs(1);
const THINKING: Duration = Duration::from_millis(300);
/// The surge starts after this long at half of the capacity.
const CALM: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Figures {
    /// Finished journeys, of the most that the pool could finish.
    pub(crate) percent: f64,
    /// Of the requests in those journeys.
    pub(crate) p99: Duration,
}

impl Figures {
    pub(crate) fn worse(self, other: Self) -> Self {
        Self {
            percent: self.percent.min(other.percent),
            p99: self.p99.max(other.p99),
        }
    }
}

/// Counts the journeys that finish within `span`.
pub(crate) fn run(
    scenario: &Scenario,
    has_cohorts: bool,
    span: Range<Duration>,
    seed: u64,
) -> Figures {
    // floodwall draws cohorts from this generator too.
    fastrand::seed(seed);
    let time = ManualClock::new();
    let clock = Clock::from(&time);
    let servers = servers(scenario, has_cohorts, &clock);
    let woken = Arc::new(Woken::default());
    let waker = Waker::from(woken.clone());
    let mut journeys = FuturesUnordered::new();
    let (mut next_arrival, mut finished, mut latencies) = (Timestamp::EPOCH, 0, Vec::new());
    loop {
        time.set(
            time.next_wakeup()
                .map_or(next_arrival, |at| at.min(next_arrival)),
        );
        let now = time.now().since(Timestamp::EPOCH);
        if now >= span.end {
            break;
        }
        if time.now() == next_arrival {
            journeys.push(journey(scenario, &servers, &clock));
            let rate = scenario.capacity() * if now < CALM { 0.5 } else { scenario.load };
            next_arrival += Duration::from_secs_f64(-(1.0 - fastrand::f64()).ln() / rate);
        }
        loop {
            match journeys.poll_next_unpin(&mut Context::from_waker(&waker)) {
                Poll::Ready(Some(Some(times))) if span.contains(&now) => {
                    finished += 1;
                    latencies.extend(times);
                }
                Poll::Ready(Some(_)) => {}
                _ if woken.0.swap(false, Relaxed) => {}
                _ => break,
            }
        }
    }
    latencies.sort_unstable();
    Figures {
        percent: 100.0 * f64::from(finished)
            / scenario.capacity()
            / (span.end - span.start).as_secs_f64(),
        p99: latencies
            .get(latencies.len() * 99 / 100)
            .copied()
            .unwrap_or(PATIENCE),
    }
}

/// The latency of each request, if all were answered.
async fn journey(scenario: &Scenario, servers: &Servers, clock: &Clock) -> Option<Vec<Duration>> {
    let requests = if scenario.shape == Shape::Purchase {
        scenario.steps
    } else {
        1
    };
    let (session, mut latencies) = (fastrand::u64(..), Vec::new());
    for step in 0..requests {
        if step > 0 {
            clock.sleep(THINKING).await;
        }
        let (sent, mut request) = (clock.now(), Request::default());
        request.headers_mut().insert(COOKIE, session.into());
        match select(servers(request), clock.sleep(PATIENCE)).await {
            Either::Left((status, _)) if status.is_success() => {
                latencies.push(clock.now().since(sent))
            }
            _ => return None,
        }
    }
    Some(latencies)
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}
