//! The same random traces get the same decisions in memory and in the store.

use std::time::Duration;

use fastrand::Rng;
use floodwall_core::{
    Call, Decision, ManualClock, Mode, Quota, QuotaHeaders, Reason, Side, Timestamp,
};
use floodwall_rate::__private::{Charge, Claim, Reservation};
use floodwall_rate::{Algorithm, Align, Bill, RateLimit, RateLimitConfig};
use floodwall_redis::RedisStore;

use crate::servers::Server;
use crate::{config, strict};

const ALGORITHMS: [Algorithm; 5] = [
    Algorithm::TokenBucket,
    Algorithm::LeakyBucket,
    Algorithm::FixedWindow,
    Algorithm::SlidingWindow,
    Algorithm::Smooth,
];
/// Rates, each with a typical cost and a typical time between requests in microseconds.
const RATES: [(&str, u64, u64); 9] = [
    ("3/s", 1, 250_000),
    ("7/min", 1, 5_000_000),
    ("1/day", 1, 20_000_000_000),
    ("4/s, 9/5s", 1, 200_000),
    ("300000/s", 20_000, 50_000),
    ("1000003/day", 100_000, 7_000_000_000),
    ("10GiB/s", 1 << 30, 77_777),
    ("10737418241/s", 1 << 30, 77_777),
    ("5/month", 1, 400_000_000_000),
];
const STEPS: usize = 100;

/// One way to run a trace: in memory, or through a store.
struct Run {
    limits: Vec<RateLimit>,
    store: Option<RedisStore>,
    waiting: Vec<Reservation<'static>>,
    running: Vec<(Bill, floodwall_core::Permit)>,
    /// A store changes a key over with its next request, and corrects it under the old rate until then.
    is_changing: bool,
}

type Seen =
    Result<(Duration, Option<Quota>), (Reason, Option<String>, Option<Duration>, Option<Quota>)>;

impl Run {
    fn new(configs: &[RateLimitConfig], store: Option<&RedisStore>, clock: &ManualClock) -> Self {
        let build =
            |config: &RateLimitConfig| shared(config, store).build_with_clock(clock).unwrap();
        Self {
            limits: configs.iter().map(build).collect(),
            store: store.cloned(),
            waiting: Vec::new(),
            running: Vec::new(),
            is_changing: false,
        }
    }

    /// The first limit is a root, the second is within it, and the third stands beside them.
    async fn request(&mut self, user: u32, cost: u64, timeout: Option<Duration>) -> Seen {
        let mut charge = Charge::new();
        let root = charge.add(Claim::new(&self.limits[0], "root").cost(cost).settled());
        if let [_, child, other] = self.limits.as_slice() {
            charge.add(
                Claim::new(child, ("root", user))
                    .within(root)
                    .cost(cost)
                    .settled(),
            );
            charge.add(Claim::new(other, user).cost(cost).settled());
        }
        let call = Call::new(Side::Server).with_timeout(timeout);
        let reserved = match charge.reserve(call, self.limits[0].clock().now()) {
            Ok(reservation) => reservation.into_owned().decided().await,
            Err(refusal) => Err(refusal),
        };
        let mut reservation = reserved.map_err(|refusal| {
            (
                refusal.reason(),
                refusal.rule().map(Into::into),
                refusal.retry_after(),
                // A cost that can never fit is refused without a look at the store.
                refusal
                    .quota()
                    .cloned()
                    .filter(|_| refusal.reason() != Reason::TooCostly),
            )
        })?;
        let wait = reservation.wait();
        if !wait.is_zero() {
            self.waiting.push(reservation);
            return Ok((wait, None));
        }
        let bill = reservation.bill();
        let Decision::Admit(permit) = reservation.into_decision() else {
            panic!("a request with no wait is not admitted");
        };
        let quota = permit.quota().cloned();
        self.running.extend(bill.map(|bill| (bill, permit)));
        Ok((wait, quota))
    }

    /// One random step. Both sides draw the same numbers.
    async fn step(
        &mut self,
        mut rng: Rng,
        unit: u64,
        change: Option<&RateLimitConfig>,
    ) -> Option<Seen> {
        // Only a lone limit gets costs that may never fit, as those begin no ban of another limit.
        let cost = if self.limits.len() == 1 {
            unit * rng.u64(1..=2) + rng.u64(0..unit)
        } else {
            rng.u64(1..=unit)
        };
        let mut seen = None;
        self.is_changing |= change.is_some();
        let choice = rng.u8(..12).max(if self.is_changing { 3 } else { 0 });
        match (choice, change) {
            (_, Some(config)) => self.limits[0]
                .reconfigure(shared(config, self.store.as_ref()))
                .unwrap(),
            (0 | 1, _) if !self.waiting.is_empty() => self
                .waiting
                .remove(rng.usize(..self.waiting.len()))
                .cancel(),
            (2, _) if !self.running.is_empty() => {
                self.running.pop().unwrap().0.settle(cost * rng.u64(..5))
            }
            _ => {
                let timeout = (rng.u8(..8) == 0).then_some(Duration::ZERO);
                let cost = if rng.u8(..20) == 0 { 0 } else { cost };
                seen = Some(self.request(rng.u32(..2), cost, timeout).await);
                self.is_changing &= matches!(seen, Some(Err((Reason::TooCostly, ..))));
            }
        }
        if let Some(store) = &self.store {
            store.flush().await;
        }
        seen
    }
}

/// Whether they are the same but for times that differ by under a microsecond.
fn are_close(a: &Seen, b: &Seen) -> bool {
    let parts = |seen: &Seen| {
        let (refusal, time, quota) = match seen.clone() {
            Ok((wait, quota)) => (None, Some(wait), quota),
            Err((reason, rule, retry, quota)) => (Some((reason, rule)), retry, quota),
        };
        let times =
            [time, quota.as_ref().map(Quota::reset)].map(|time| time.unwrap_or(Duration::MAX));
        (
            (
                refusal,
                quota.map(|quota| (quota.limit(), quota.remaining())),
            ),
            times,
        )
    };
    let ((a, a_times), (b, b_times)) = (parts(a), parts(b));
    a == b
        && a_times
            .iter()
            .zip(b_times)
            .all(|(a, b)| a.abs_diff(b).as_nanos() < 1000)
}

fn shared(config: &RateLimitConfig, store: Option<&RedisStore>) -> RateLimitConfig {
    store
        .into_iter()
        .fold(config.clone(), RateLimitConfig::store)
}

fn random_limit(
    rng: &mut Rng,
    name: String,
    algorithm: Algorithm,
    (rate, unit, gap): (&str, u64, u64),
) -> RateLimitConfig {
    let gaps = |count: u64| Duration::from_micros(gap * count);
    let rate = if algorithm == Algorithm::FixedWindow {
        rate.into()
    } else {
        rate.replace("month", "30day")
    };
    let mut config = config(&name, &rate)
        .algorithm(algorithm)
        .headers(QuotaHeaders::XRateLimit);
    config = match (algorithm, rng.bool()) {
        (Algorithm::TokenBucket, true) if !rate.contains(',') => config.burst(unit * rng.u64(1..9)),
        (Algorithm::LeakyBucket, true) => return config.queue((unit * rng.u64(..6)) as usize),
        (Algorithm::FixedWindow, true) if !rate.contains("month") => {
            config.align(Align::FirstRequest)
        }
        (Algorithm::SlidingWindow, true) => config.cells([1, 4, 50][rng.usize(..3)]),
        (Algorithm::Smooth, true) if unit == 1 && gap < 1_000_000_000 => {
            config.warmup(gaps(rng.u64(1..20)))
        }
        _ => config,
    };
    match rng.u8(..5) {
        0 | 1 => config.max_wait(gaps(rng.u64(1..12))),
        2 => config.ban(gaps(rng.u64(1..5))),
        _ => config,
    }
}

/// Runs one trace on both sides, and gives the numbers of requests admitted, delayed and refused.
async fn compare(
    server: &Server,
    seed: u64,
    algorithm: Algorithm,
    shape: Shape,
) -> Result<[usize; 3], String> {
    let mut rng = Rng::with_seed(seed);
    let rate @ (_, unit, gap) = RATES[seed as usize % RATES.len()];
    let name = |role| format!("{role}-{seed}-{}", algorithm.as_str());
    let mut configs = vec![random_limit(&mut rng, name("root"), algorithm, rate)];
    if shape == Shape::Tree {
        let [child, other] = [(); 2].map(|()| ALGORITHMS[rng.usize(..ALGORITHMS.len())]);
        let child = if rate.0.contains("month") {
            algorithm
        } else {
            child
        };
        configs.push(
            config(&name("child"), "62.5%")
                .algorithm(child)
                .max_wait(Duration::from_micros(gap * 6)),
        );
        let mode = if rng.bool() {
            Mode::Observe
        } else {
            Mode::Enforce
        };
        configs.push(random_limit(&mut rng, name("other"), other, rate).mode(mode));
    }
    let clock = ManualClock::new();
    clock.set(Timestamp::from_nanos(
        (1_700_000_000_000_000 + rng.u64(..1 << 46)) * 1000,
    ));
    // Only a request with one limit can be refused from memory with all that the store would say.
    let recheck = if shape == Shape::Tree {
        Duration::ZERO
    } else {
        Duration::MAX
    };
    let store = strict(server.url()).recheck(recheck).node_time_for_tests();
    let store = store.build_with_clock(&clock).unwrap();
    let mut memory = Run::new(&configs, None, &clock);
    let mut redis = Run::new(&configs, Some(&store), &clock);
    let mut counts = [0; 3];
    for step in 0..STEPS {
        clock.advance(Duration::from_micros(
            [0, 0, gap, rng.u64(..gap * 4)][rng.usize(..4)],
        ));
        let change = (shape == Shape::Changing && step % 10 == 9).then(|| {
            let algorithm = if rng.bool() {
                algorithm
            } else {
                ALGORITHMS[rng.usize(..ALGORITHMS.len())]
            };
            let rate = ["3/s", "5/s", "7/min", "4/s, 9/5s"][rng.usize(..4)];
            random_limit(&mut rng, name("root"), algorithm, (rate, 1, gap))
        });
        let dice = rng.fork();
        let expected = memory.step(dice.clone(), unit, change.as_ref()).await;
        let seen = redis.step(dice, unit, change.as_ref()).await;
        // In a tree a bucket's wait can start a window between two microseconds, and a change rounds.
        let is_close =
            shape != Shape::Single && seen.iter().zip(&expected).any(|(a, b)| are_close(a, b));
        if seen != expected && !is_close {
            let limits: Vec<_> = memory.limits.iter().map(RateLimit::config).collect();
            return Err(format!(
                "seed {seed}, step {step}: {limits:?}\n store: {seen:?}\nmemory: {expected:?}"
            ));
        }
        match seen {
            Some(Ok((wait, _))) => counts[usize::from(!wait.is_zero())] += 1,
            Some(Err(_)) => counts[2] += 1,
            None => {}
        }
    }
    redis
        .waiting
        .drain(..)
        .for_each(|waiter| drop(waiter.into_permit()));
    assert_eq!(store.stats().last_error, None);
    Ok(counts)
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Single,
    Tree,
    Changing,
}

async fn compare_all(shape: Shape, seeds: impl Iterator<Item = u64> + Clone) {
    let (server, mut differences) = (Server::start(), Vec::new());
    let mut fewest = usize::MAX;
    for algorithm in ALGORITHMS {
        let mut totals = [0; 3];
        for seed in seeds.clone() {
            match compare(&server, seed, algorithm, shape).await {
                Ok(counts) => totals = [0, 1, 2].map(|kind| totals[kind] + counts[kind]),
                Err(difference) => differences.push(difference),
            }
        }
        fewest = totals.into_iter().fold(fewest, usize::min);
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert!(
        fewest >= 20,
        "an algorithm hardly admitted, delayed or refused"
    );
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("FLOODWALL_TRACES").map_or(18, |count| count.parse().unwrap())
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn every_algorithm_decides_as_in_memory_to_the_nanosecond() {
    compare_all(Shape::Single, seeds()).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn trees_of_mixed_algorithms_decide_as_in_memory() {
    compare_all(Shape::Tree, seeds()).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn changed_rates_and_algorithms_carry_spending_over_as_in_memory() {
    // In trace 369, a request that costs nothing is the first to find an old rate idle.
    let seeds = seeds().map(|seed| seed * RATES.len() as u64);
    compare_all(
        Shape::Changing,
        seeds.filter(|&seed| seed != 369).chain([369]),
    )
    .await;
}
