use std::time::{Duration, SystemTime};

use floodwall_core::{Clock, ManualClock, Timestamp};
use tokio_test::{assert_pending, assert_ready, task};

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn a_manual_clock_wakes_a_sleeper_at_its_deadline_and_no_sooner() {
    let time = ManualClock::new();
    let mut sleep = task::spawn(Clock::from(&time).sleep(SECOND));
    assert_pending!(sleep.poll());
    assert_eq!(time.next_wakeup(), Some(Timestamp::EPOCH + SECOND));

    time.advance(SECOND - Duration::from_nanos(1));
    assert!(!sleep.is_woken());
    time.advance(Duration::from_nanos(1));
    assert!(sleep.is_woken());
    assert_ready!(sleep.poll());
}

#[test]
fn a_dropped_sleep_is_forgotten() {
    let time = ManualClock::new();
    let mut sleep = task::spawn(Clock::from(&time).sleep(SECOND));
    assert_pending!(sleep.poll());
    drop(sleep);
    assert_eq!(time.next_wakeup(), None);
}

#[tokio::test(start_paused = true)]
async fn the_tokio_clock_follows_paused_time() {
    let clock = Clock::tokio();
    let start = clock.now();
    clock.sleep(3600 * SECOND).await;
    assert_eq!(clock.now().since(start), 3600 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn sleeping_for_ever_does_not_overflow() {
    let sleep = Clock::tokio().sleep(Duration::MAX);
    assert_eq!(sleep.deadline(), Timestamp::MAX);
    assert_pending!(task::spawn(sleep).poll());
}

#[test]
fn the_system_clock_knows_the_date() {
    let clock = Clock::system();
    let minute = 60 * SECOND;
    let before = Timestamp::from(SystemTime::now()) - minute;
    let utc = clock.utc(clock.now());
    assert!((before..Timestamp::from(SystemTime::now()) + minute).contains(&utc));
}

#[test]
fn time_that_steps_back_saturates() {
    let later = Timestamp::EPOCH + SECOND;
    assert_eq!(Timestamp::EPOCH.since(later), Duration::ZERO);
    assert_eq!(later - 2 * SECOND, Timestamp::EPOCH);
}
