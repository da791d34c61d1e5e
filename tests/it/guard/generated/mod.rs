//! Generated policies under generated traffic, checked against what must always hold.
//!
//! A feature joins in three places: its settings in [`policy`], any new event in [`world`], and
//! what it promises in [`invariants`].

mod invariants;
mod policy;
mod world;

use std::collections::BTreeSet;
use std::env;
use std::time::{Duration, Instant};

use self::world::World;

const SEEDS: u64 = 150;
const STEPS: usize = 90;

/// Runs one seed, and gives the ways in which its requests ended.
fn run(seed: u64) -> BTreeSet<&'static str> {
    let mut world = World::new(seed);
    for _ in 0..STEPS {
        world.step();
        invariants::after_each_step(&world);
    }
    world.drain();
    invariants::at_the_end(&world);
    let endings = world.requests.iter().filter_map(|request| request.ending());
    endings.map(world::Ending::label).collect()
}

fn setting(name: &str) -> Option<u64> {
    Some(env::var(name).ok()?.parse().expect(name))
}

#[test]
fn invariants_hold_under_generated_policies_and_traffic() {
    if let Some(seed) = setting("FLOODWALL_SEED") {
        run(seed);
    } else if let Some(seconds) = setting("FLOODWALL_SECONDS") {
        let (deadline, mut runs) = (Instant::now() + Duration::from_secs(seconds), 0);
        while Instant::now() < deadline {
            run(fastrand::u64(..));
            runs += 1;
        }
        println!("{runs} fresh seeds passed");
    } else {
        let endings: BTreeSet<_> = (0..SEEDS).flat_map(run).collect();
        let expected = [
            "answered",
            "banned",
            "cache",
            "cancelled",
            "circuit-open",
            "fallback",
            "overloaded",
            "rate-limited",
            "switched-off",
            "too-many-in-flight",
        ];
        let missing: Vec<_> = (expected.iter().filter(|label| !endings.contains(*label))).collect();
        assert!(missing.is_empty(), "no request ended as {missing:?}");
    }
}
