//! Services of random shapes, in which one or two resources are overloaded and the rest are not.

use fastrand::Rng;

use super::case::{Callers, Case, Needs, Stream};

/// 1 to 16 replicas; 1 to 3 pools of 4 to 64 workers that take 2 to 100 ms, each with 1 to 3 routes;
/// and 1 to 6 routes that need no pool, take 0.5 to 200 ms and get 1 to 1,000 requests a second.
///
/// The first pool, and in one draw of four the second, is flooded or turns slower, by 1.5 to 8 times.
/// Each route is gold in one draw of four.
pub(crate) fn draw(seed: u64) -> Case {
    let mut rng = Rng::with_seed(seed);
    let replicas = between(&mut rng, 1.0, 17.0) as usize;
    let (mut pools, mut streams) = (Vec::new(), Vec::new());
    for pool in 0..rng.usize(1..=3) {
        let mean = between(&mut rng, 0.002, 0.1);
        let workers = between(&mut rng, 4.0, (2000.0 * mean).min(64.0)).round();
        let (routes, usual) = (rng.usize(1..=3), 0.2 + 0.4 * rng.f64());
        let is_in_trouble = pool == 0 || (pool == 1 && rng.u8(..4) == 0);
        let (excess, turns_slower) = (between(&mut rng, 1.5, 8.0) / usual, rng.u8(..3) == 0);
        for route in 0..routes {
            let mean = mean * between(&mut rng, 0.5, 2.0);
            let rate = usual * workers / mean / routes as f64;
            let (rate_then, mean_then) = match (is_in_trouble, turns_slower) {
                (true, true) => (rate, (mean * excess).min(0.3)),
                (true, false) if route == 0 => {
                    (rate * (1.0 + (excess - 1.0) * routes as f64), mean)
                }
                _ => (rate, mean),
            };
            let (callers, needs) = (
                Callers::Poisson([rate, rate_then]),
                Needs::Pool(pool, [mean, mean_then]),
            );
            streams.push(Stream::new(
                &format!("/pool{pool}/route{route}"),
                callers,
                needs,
            ));
        }
        pools.push(workers as usize);
    }
    for route in 0..rng.usize(1..=6) {
        let (rate, mean) = (
            between(&mut rng, 1.0, 1000.0),
            between(&mut rng, 0.0005, 0.2),
        );
        let needs = match rng.bool() {
            true => Needs::Time(mean),
            false => Needs::Between(0.0, 2.0 * mean),
        };
        streams.push(Stream::new(
            &format!("/free{route}"),
            Callers::Poisson([rate; 2]),
            needs,
        ));
    }
    streams
        .iter_mut()
        .for_each(|stream| stream.is_gold = rng.u8(..4) == 0);
    let name = format!(
        "draw {seed}: {replicas} replicas, {} pools, {} routes",
        pools.len(),
        streams.len()
    );
    Case {
        replicas,
        calm: 20.0,
        settling: 20.0,
        ..Case::new(&name, &pools, &streams)
    }
}

/// Evenly on a logarithmic scale.
fn between(rng: &mut Rng, low: f64, high: f64) -> f64 {
    low * (high / low).powf(rng.f64())
}
