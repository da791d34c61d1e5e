//! The overloads that admission must get through with no tuning.

use crate::scenario::{Fleet, Phase, Scenario, Work};

pub(crate) fn all() -> Vec<Scenario> {
    [ordinary(), hostile(), replicas()].concat()
}

pub(crate) fn surge(name: &'static str, load: f64) -> Scenario {
    Scenario::new(name, &[pool(20.0, 0.5), pool(60.0, load)], 2.0, 95.0)
}

/// Sixteen workers that take 10 ms.
fn pool(length: f64, load: f64) -> Phase {
    Phase::new(length, 16, 10.0, load)
}

#[rustfmt::skip]
fn ordinary() -> Vec<Scenario> {
    let (new, phase) = (Scenario::new, Phase::new);
    let calm = pool(20.0, 0.5);
    let mixed = Work::Mixed { share: 0.1, ratio: 41.0 };
    vec![
        new("calm, 0.8×", &[pool(120.0, 0.8)], 0.0, 99.9),
        new("calm, 1,000 × 100 ms, 0.8×", &[phase(60.0, 1000, 100.0, 0.8)], 5.0, 99.9),
        surge("surge to 2×", 2.0),
        surge("surge to 10×", 10.0),
        new("cold start, 5×", &[pool(60.0, 5.0)], 5.0, 95.0),
        new("cold start, 4 × 20 ms, 5×", &[phase(120.0, 4, 20.0, 5.0)], 10.0, 95.0),
        new("cold start, 1,000 × 100 ms, 3×", &[phase(60.0, 1000, 100.0, 3.0)], 10.0, 95.0),
        new("the last minute of an hour at 3×", &[calm, pool(3600.0, 3.0)], 3540.0, 95.0),
        new("capacity falls, 64 to 16 workers", &[phase(30.0, 64, 10.0, 0.75), pool(60.0, 3.0)], 5.0, 95.0),
        new("capacity returns, 16 to 64 workers", &[pool(30.0, 3.0), phase(60.0, 64, 10.0, 0.75)], 5.0, 99.9),
        new("ten times slower but not full", &[phase(30.0, 1000, 10.0, 0.02), phase(60.0, 1000, 100.0, 0.2)], 5.0, 99.9),
        Scenario { work: mixed, ..new("2 ms and 82 ms mixed, 0.7×", &[pool(120.0, 0.7)], 0.0, 99.9) },
        Scenario { work: mixed, ..new("2 ms and 82 ms mixed, 3×", &[calm, pool(120.0, 3.0)], 5.0, 92.0) },
        Scenario { thrashes: true, ..new("thrashing, 3×", &[calm, pool(60.0, 3.0)], 5.0, 90.0) },
        Scenario { streams: 50, ..new("beside 50 open streams, 2×", &[calm, pool(60.0, 2.0)], 5.0, 95.0) },
        Scenario { hung: 20, ..new("beside 20 hung requests, 0.5×", &[pool(60.0, 0.5)], 10.0, 99.0) },
        Scenario { hung: 20, ..new("beside 20 hung requests, 2×", &[pool(60.0, 2.0)], 10.0, 90.0) },
    ]
}

/// Attempts to mislead the controller.
#[rustfmt::skip]
fn hostile() -> Vec<Scenario> {
    let (new, phase) = (Scenario::new, Phase::new);
    let (calm, busy) = (pool(20.0, 0.5), pool(20.0, 3.0));
    let stall = |load| Phase { stalled: true, ..pool(5.0, load) };
    let outage = Phase { instant_errors: 3.0, ..pool(10.0, 0.0) };
    let idle = Phase { health_checks: 0.01, ..pool(60.0, 0.0) };
    let long_tail = Work::Mixed { share: 0.05, ratio: 200.0 };
    vec![
        new("just over capacity, 1.1×", &[calm, pool(60.0, 1.1)], 5.0, 95.0),
        new("just under capacity, 0.9×", &[calm, pool(120.0, 0.9)], 0.0, 99.9),
        new("overload ends, 3× to 0.8×", &[busy, pool(60.0, 0.8)], 2.0, 99.9),
        // A burst has to queue somewhere, so its p99 is not the controller's to keep.
        Scenario { burst: 100, slowdown: 12.0, ..new("bursts of 100, 0.3×", &[pool(120.0, 0.3)], 0.0, 99.0) },
        Scenario { burst: 20, ..new("bursts of 20, 3×", &[calm, pool(60.0, 3.0)], 5.0, 90.0) },
        new("20 a second, 4 × 100 ms, 0.5×", &[phase(600.0, 4, 100.0, 0.5)], 0.0, 99.9),
        new("20 a second, 1 × 50 ms, 3×", &[phase(600.0, 1, 50.0, 3.0)], 30.0, 90.0),
        new("4 × 100 µs, 3×", &[phase(2.0, 4, 0.1, 0.5), phase(8.0, 4, 0.1, 3.0)], 2.0, 90.0),
        Scenario { give_up_after: 30.0, ..new("200 × 3 s, 3×", &[phase(900.0, 200, 3000.0, 3.0)], 120.0, 90.0) },
        // With no spread the idle p99 is the mean, and the headroom alone makes that 1.5×.
        Scenario { work: Work::Constant, slowdown: 3.0, ..new("constant service time, 3×", &[calm, pool(60.0, 3.0)], 2.0, 95.0) },
        new("after a 5 s stall, 0.7×", &[calm, stall(0.7), pool(30.0, 0.7)], 3.0, 99.9),
        new("after a 5 s stall, 3×", &[calm, busy, stall(3.0), pool(30.0, 3.0)], 2.0, 95.0),
        new("capacity falls under a wide limit", &[phase(20.0, 1000, 100.0, 0.8), phase(5.0, 1000, 100.0, 0.08), phase(60.0, 25, 100.0, 3.2)], 10.0, 95.0),
        new("2 × 25 ms, 3×", &[phase(20.0, 2, 25.0, 0.5), phase(300.0, 2, 25.0, 3.0)], 10.0, 90.0),
        new("60% slower but not full", &[phase(20.0, 1000, 50.0, 0.1), phase(60.0, 1000, 80.0, 0.16)], 5.0, 99.9),
        new("five times faster, still 3×", &[phase(30.0, 16, 50.0, 3.0), pool(60.0, 3.0)], 5.0, 95.0),
        new("five times slower, still 3×", &[busy, phase(120.0, 16, 50.0, 3.0)], 5.0, 95.0),
        new("half are instant errors, 3×", &[calm, Phase { instant_errors: 3.0, ..pool(60.0, 3.0) }], 2.0, 95.0),
        new("after 10 s of instant errors, 3×", &[busy, outage, pool(30.0, 3.0)], 1.0, 95.0),
        new("after a minute of health checks, 3×", &[idle, Phase { health_checks: 0.01, ..pool(60.0, 3.0) }], 2.0, 95.0),
        Scenario { hung: 200, ..new("200 requests hang during 2×", &[calm, busy, pool(60.0, 2.0)], 10.0, 90.0) },
        Scenario { work: long_tail, give_up_after: 10.0, ..new("10 ms and 2 s mixed, after 3×", &[phase(60.0, 100, 109.5, 3.0), phase(120.0, 100, 109.5, 0.6)], 10.0, 99.9) },
    ]
}

/// `replicas` in front of one pool of 64 workers that take 40 ms, calm and then at `load`.
pub(crate) fn shared_pool(name: &str, replicas: usize, load: f64) -> Scenario {
    let phases = [
        Phase::new(10.0, 64, 40.0, 0.6),
        Phase::new(140.0, 64, 40.0, load),
    ];
    Scenario {
        fleet: Fleet::of(replicas),
        ..Scenario::new(name, &phases, 20.0, 95.0)
    }
}

#[rustfmt::skip]
fn replicas() -> Vec<Scenario> {
    let sixteen = |name: &str| shared_pool(&format!("16 replicas, {name}"), 16, 3.0);
    let (fleet, [calm, surge]) = (Fleet::of(16), [0, 1].map(|at| sixteen("").phases[at]));
    let crowded = [Phase { load: 0.3, foreign: 0.3, ..calm }, Phase { foreign: 0.3, ..surge }];
    let slower = Phase::new(140.0, 64, 120.0, 3.0);
    let wide = [Phase::new(10.0, 1000, 40.0, 0.0384), Phase::new(140.0, 1000, 160.0, 0.1536)];
    let adrift = Fleet { clock_error: 5.0, ..fleet };
    vec![
        shared_pool("1 replica, 3×", 1, 3.0),
        shared_pool("2 replicas, 3×", 2, 3.0),
        shared_pool("4 replicas, 3×", 4, 3.0),
        sixteen("3×"),
        Scenario { top_percent: 99.5, slowdown: 3.0, ..shared_pool("64 replicas, 3×", 64, 3.0) },
        shared_pool("16 replicas, 1.2×", 16, 1.2),
        shared_pool("16 replicas, 10×", 16, 10.0),
        Scenario { goodput_percent: 99.9, ..shared_pool("16 replicas, calm at 0.8×", 16, 0.8) },
        Scenario { fleet: Fleet { clock_error: 0.05, ..fleet }, ..sixteen("clocks up to 50 ms off") },
        Scenario { phases: vec![surge], ..sixteen("all started into the overload") },
        Scenario { fleet: Fleet { restart_every: Some(10.0), ..fleet }, ..sixteen("one restarted every 10 s") },
        Scenario { phases: crowded.into(), top_percent: 99.5, slowdown: 3.0, ..sixteen("other programs take 30% of the pool") },
        Scenario { phases: vec![calm, slower], top_percent: 99.0, ..sixteen("the pool turns 3× slower and is full") },
        Scenario { phases: wide.into(), top_percent: 99.0, ..sixteen("the pool turns 4× slower and is not full") },
        Scenario { fleet: Fleet { first_weight: 4.0, ..fleet }, ..sixteen("one gets four times its share") },
        Scenario { fleet: Fleet { starts_with: Some(4), ..fleet }, ..sixteen("scaled up from 4 in mid-surge") },
        Scenario { fleet: Fleet { own_pools: true, ..fleet }, ..sixteen("each with a pool of its own") },
        // A limit that rests at the callers' timeout has a p99 of 8.8 times the idle one.
        Scenario { fleet: adrift, goodput_percent: 80.0, top_percent: 95.0, slowdown: 5.0, ..sixteen("clocks up to 5 s off") },
        Scenario { fleet: adrift, target_latency: Some(0.06), ..sixteen("clocks up to 5 s off, `target_latency` of 60 ms") },
    ]
}
