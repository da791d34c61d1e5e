use floodwall_breaker::{Throttle, ThrottleConfig};
use floodwall_core::{ManualClock, Outcome, Rank};

use crate::SECOND;

/// Offers 10 first-rank and 90 last-rank calls a second, and returns how many of each were sent.
fn run(throttle: &Throttle, clock: &ManualClock, capacity: u32, seconds: u32) -> [u32; 2] {
    let mut sent = [0; 2];
    for _ in 0..seconds {
        let mut room = 0..capacity;
        for call in 0..100 {
            clock.advance(SECOND / 100);
            let class = usize::from(call % 10 != 0);
            if let Ok(permit) = [Rank::FIRST, Rank::LAST][class].in_scope(|| throttle.try_acquire())
            {
                sent[class] += 1;
                permit.finish(
                    room.next()
                        .map_or(Outcome::Overloaded, |_| Outcome::Success),
                );
            }
        }
    }
    sent
}

#[test]
fn it_sends_twice_what_is_accepted_best_rank_first_and_recovers() {
    fastrand::seed(1);
    let clock = ManualClock::new();
    let throttle = ThrottleConfig::default().build_with_clock(&clock).unwrap();
    assert_eq!(run(&throttle, &clock, 60, 60), [600, 5400]);
    run(&throttle, &clock, 20, 100);
    let [first, last] = run(&throttle, &clock, 20, 100);
    assert_eq!(first, 1000);
    assert!((2700..3300).contains(&last), "{last}");
    run(&throttle, &clock, 0, 300);
    run(&throttle, &clock, 100, 90);
    assert_eq!(run(&throttle, &clock, 100, 1), [10, 90]);
}
