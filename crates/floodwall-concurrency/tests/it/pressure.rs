use floodwall_concurrency::__private::Ceiling;
use floodwall_concurrency::Pressure;
use floodwall_core::Timestamp;

use crate::SECOND;

/// The ceiling on a limit of 100 after each tenth of a second, given the excess at each ceiling.
fn follow(ceiling: &mut Ceiling, now: &mut Timestamp, excess: impl Fn(usize) -> f64) -> Vec<usize> {
    let step = |_| {
        *now += SECOND / 10;
        ceiling.update(excess(ceiling.slots().unwrap_or(100)), 100, *now);
        ceiling.slots().unwrap_or(100)
    };
    (0..300).map(step).collect()
}

#[test]
fn a_neighbours_load_lowers_the_limit_smoothly_and_it_comes_back() {
    let mut now = Timestamp::EPOCH;
    let mut ceiling = Ceiling::new(now);
    let falling = follow(&mut ceiling, &mut now, |_| 1.0);
    assert!(
        falling
            .windows(2)
            .all(|pair| (0..=5).contains(&(pair[0] - pair[1])))
    );
    assert!((10..=11).contains(&falling[299]));
    assert!(follow(&mut ceiling, &mut now, |_| 0.0).is_sorted());
    assert_eq!(ceiling.slots(), None);
}

#[test]
fn pressure_that_shedding_relieves_settles() {
    let mut now = Timestamp::EPOCH;
    let excess = |slots| ((slots as f64 - 40.0) / 10.0).clamp(0.0, 1.0);
    let slots = follow(&mut Ceiling::new(now), &mut now, excess);
    assert!(
        slots[100..].iter().all(|slots| (45..=48).contains(slots)),
        "{slots:?}"
    );
}

#[test]
fn odd_signals_and_thresholds_are_safe() {
    let excess = |threshold, share| {
        Pressure::new("pool", threshold, move || share)
            .unwrap()
            .excess()
    };
    assert_eq!(
        [excess(0.5, 0.75), excess(0.5, 7.0), excess(1.0, 1.0)],
        [0.5, 1.0, 1.0]
    );
    assert_eq!(
        [excess(0.5, f64::NAN), excess(0.5, -1.0), excess(1.0, 0.9)],
        [0.0; 3]
    );
    for threshold in [0.0, 80.0, f64::NAN] {
        assert!(Pressure::new("pool", threshold, || 0.0).is_err());
    }
}

#[cfg(feature = "pressure")]
#[test]
fn the_machines_memory_is_sampled() {
    assert_eq!(Pressure::spawn_cpu(80.0).unwrap_err().setting(), "cpu");
    let memory = Pressure::spawn_memory(0.9).unwrap();
    let mut readings = (0..600).map(|_| {
        std::thread::sleep(SECOND / 20);
        memory.read()
    });
    assert!(readings.any(|used| used > 0.0 && used < 1.0));
}
