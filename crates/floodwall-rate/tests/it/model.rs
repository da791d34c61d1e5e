//! Each algorithm, and trees of them, against a naive model that keeps every request.

use floodwall_core::{Decision, QuotaHeaders};
use floodwall_rate::{Align, Rate};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const CELLS: u64 = 4;

/// A limit as the docs define it, in milliseconds.
#[derive(Clone, Debug)]
struct Model {
    algorithm: Algorithm,
    count: u64,
    period: u64,
    admitted: Vec<(u64, u64)>,
}

impl Model {
    fn config(&self) -> RateLimitConfig {
        let config = RateLimitConfig::new(Rate::new(self.count, ms(self.period)).unwrap());
        match self.algorithm {
            Algorithm::SlidingWindow => config.cells(CELLS as u32),
            _ => config,
        }
        .algorithm(self.algorithm)
    }

    fn admits(&self, now: u64, cost: u64) -> bool {
        let Self { count, period, .. } = *self;
        let counted = |counts: &dyn Fn(u64) -> bool| -> u64 {
            let requests = self.admitted.iter().filter(|(time, _)| counts(*time));
            requests.map(|(_, cost)| cost).sum()
        };
        // The most by which any stretch up to now has outrun the rate, in units × milliseconds.
        let stretches = self.admitted.iter().map(|&(from, _)| {
            (counted(&|time| time >= from) * period).saturating_sub((now - from) * count)
        });
        let debt = stretches.max().unwrap_or(0);
        let cell_end = |time: u64| (time * CELLS / period + 1) * period / CELLS;
        match self.algorithm {
            Algorithm::TokenBucket => debt + cost * period <= count * period,
            Algorithm::LeakyBucket => debt == 0,
            Algorithm::Smooth => debt <= 1000 * count,
            Algorithm::FixedWindow => {
                counted(&|time| time / period == now / period) + cost <= count
            }
            _ => counted(&|time| cell_end(time) + period > now) + cost <= count,
        }
    }
}

fn model() -> impl Strategy<Value = Model> {
    (0..ALGORITHMS.len(), 1..12u64, 1..700u64).prop_map(|(algorithm, count, cell)| Model {
        algorithm: ALGORITHMS[algorithm],
        count,
        period: cell * CELLS,
        admitted: Vec::new(),
    })
}

/// The time since the request before, and a cost.
fn request() -> impl Strategy<Value = (u64, u64)> {
    (
        prop_oneof![Just(0), 0..100u64, 0..1500u64],
        prop_oneof![Just(1), 1..6u64],
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn each_algorithm_decides_as_its_model(mut model in model(), requests in vec(request(), 60)) {
        let (limit, time) = start(model.config());
        let mut now = 0;
        for (gap, cost) in requests {
            now += gap;
            time.set(at(now));
            let result = if cost == 1 { limit.try_acquire_for("k") } else { limit.try_spend("k", cost) };
            prop_assert_eq!(result.is_ok(), model.admits(now, cost));
            model.admitted.extend(result.ok().map(|_| (now, cost)));
        }
    }

    #[test]
    fn the_short_path_admits_refuses_and_counts_as_the_full_one(model in model(), requests in vec(request(), 60)) {
        let (short, time) = start(model.config().name("rule"));
        let full = short.config().build_with_clock(&time).unwrap();
        let told = |refusal: Rejection| (refusal.to_string(), refusal.retry_after());
        let counted = |limit: &RateLimit| {
            let stats = limit.stats();
            (stats.admitted, stats.refused, stats.hardest_hit.first().map(|key| key.refused))
        };
        for (gap, _) in requests {
            time.advance(ms(gap));
            // A request with a cost of its own never takes the short path.
            prop_assert_eq!(short.try_acquire_for("k").err().map(told), full.try_spend("k", 1).err().map(told));
        }
        prop_assert_eq!(counted(&short), counted(&full));
    }

    #[test]
    fn the_short_path_announces_the_quota_that_the_full_one_does(models in vec(model(), 1..4), requests in vec(request(), 60)) {
        let time = ManualClock::new();
        let limits = |_| {
            let named = (0..).zip(&models).map(|(number, model)| model.config().name(format!("r{number}")));
            let announcing = named.map(|config| config.headers(QuotaHeaders::XRateLimit));
            announcing.map(|config| config.build_with_clock(&time).unwrap()).collect::<Vec<_>>()
        };
        let [short, full] = [(); 2].map(limits);
        let quota = |decision: Decision| match decision.at_once() {
            Ok(permit) => Ok(permit.quota().cloned().unwrap()),
            Err(refusal) => Err(refusal.quota().cloned().unwrap()),
        };
        let charge = |limits: &[RateLimit], cost: Option<u64>| {
            let mut charge = Charge::new();
            for limit in limits {
                charge.add(cost.into_iter().fold(Claim::new(limit, "k"), Claim::cost));
            }
            charge.decide(SERVER, time.now())
        };
        for (gap, _) in requests {
            time.advance(ms(gap));
            let decision = match &short[..] {
                [only] => only.admit_key(&"k".into(), SERVER, time.now()),
                several => charge(several, None),
            };
            prop_assert_eq!(quota(decision), quota(charge(&full, Some(1))));
        }
    }

    #[test]
    fn a_window_from_the_first_request_decides_as_its_model(model in model(), requests in vec(request(), 60)) {
        let config = Model { algorithm: Algorithm::FixedWindow, ..model.clone() }.config();
        let (limit, time) = start(config.align(Align::FirstRequest));
        let (mut now, mut ends, mut spent) = (0, 0, 0);
        for (gap, cost) in requests {
            now += gap;
            time.set(at(now));
            let counted = if now < ends { spent } else { 0 };
            let admits = counted + cost <= model.count;
            prop_assert_eq!(limit.try_spend("k", cost).is_ok(), admits);
            if admits {
                spent = counted + cost;
                ends = if now < ends { ends } else { now + model.period };
            }
        }
    }

    #[test]
    fn a_tree_charges_a_whole_branch_or_nothing(
        mut models in vec(model(), 4),
        requests in vec((request(), 0..4usize), 60),
    ) {
        const BRANCHES: [&[usize]; 4] = [&[0], &[0, 1], &[0, 1, 2], &[0, 3]];
        let time = ManualClock::new();
        let limits: Vec<_> = models.iter().map(|model| model.config().build_with_clock(&time).unwrap()).collect();
        let mut now = 0;
        for ((gap, cost), branch) in requests {
            now += gap;
            time.set(at(now));
            let (branch, mut charge) = (BRANCHES[branch], Charge::new());
            let root = charge.add(Claim::new(&limits[0], "k").cost(cost));
            branch[1..].iter().fold(root, |parent, &node| {
                charge.add(Claim::new(&limits[node], "k").cost(cost).within(parent))
            });
            let admitted = charge.reserve(SERVER, at(now)).map(Reservation::into_permit).is_ok();
            prop_assert_eq!(admitted, branch.iter().all(|&node| models[node].admits(now, cost)));
            for &node in branch.iter().filter(|_| admitted) {
                models[node].admitted.push((now, cost));
            }
        }
    }

    #[test]
    fn a_lone_caller_gets_in_at_the_advertised_time_and_no_sooner(
        models in vec((model(), prop_oneof![Just(0), 0..3000u64]), 1..4),
        requests in vec(request(), 40),
    ) {
        let time = ManualClock::new();
        let build = |(model, max_wait): &(Model, u64)| model.config().max_wait(ms(*max_wait)).build_with_clock(&time).unwrap();
        let limits: Vec<_> = models.iter().map(build).collect();
        let limits: Vec<_> = limits.iter().collect();
        for (gap, cost) in requests {
            time.advance(ms(gap));
            if let Some(retry) = run(&limits, cost).err().and_then(|refusal| refusal.retry_after()) {
                time.advance(retry - Duration::from_nanos(1));
                prop_assert!(run(&limits, cost).is_err());
                time.advance(Duration::from_nanos(1));
                prop_assert!(run(&limits, cost).is_ok());
            }
        }
    }

    #[test]
    fn waiters_who_come_and_go_never_exceed_the_bound(
        mut model in model(),
        requests in vec((request(), proptest::option::of(0..8usize)), 60),
    ) {
        let (limit, time) = start(model.config().max_wait(Duration::MAX));
        let (mut waiting, mut ran) = (Vec::new(), Vec::new());
        for ((gap, cost), leaver) in requests {
            time.advance(ms(gap / 4));
            if let Ok(reservation) = reserve(&[&limit], cost) {
                waiting.push((time.now() + reservation.wait(), cost, reservation));
            }
            ran.extend(waiting.extract_if(.., |(turn, ..)| *turn <= time.now()));
            if let Some(leaver) = leaver.filter(|&leaver| leaver < waiting.len()) {
                drop(waiting.remove(leaver));
            }
        }
        ran.append(&mut waiting);
        ran.sort_by_key(|(turn, ..)| *turn);
        let is_window = matches!(model.algorithm, Algorithm::FixedWindow | Algorithm::SlidingWindow);
        for (turn, cost, _) in &ran {
            // The model counts whole milliseconds, so a bucket gets the benefit of one.
            let turn = turn.as_nanos() / 1_000_000;
            prop_assert!(model.admits(turn + u64::from(!is_window), *cost));
            model.admitted.push((turn, *cost));
        }
    }
}
