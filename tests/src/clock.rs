use std::time::Duration;

use floodwall::core::ManualClock;
use tokio::time::sleep;

/// Follows tokio's clock from a fixed date. Probes and sessions go by the date, so today's would
/// change a test's result.
pub fn ticking_clock() -> ManualClock {
    const TICK: Duration = Duration::from_millis(1);
    let clock = ManualClock::new();
    let ticking = clock.clone();
    tokio::spawn(async move {
        loop {
            sleep(TICK).await;
            ticking.advance(TICK);
        }
    });
    clock
}
