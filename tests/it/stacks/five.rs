use floodwall::core::ManualClock;
use floodwall::prelude::*;

/// One of each mechanism on a frozen clock, with room for all that a test sends.
#[derive(Clone)]
pub(super) struct Five {
    pub(super) clock: ManualClock,
    pub(super) rate: RateLimit,
    pub(super) concurrency: ConcurrencyLimit,
    pub(super) admission: Admission,
    pub(super) breaker: Breaker,
    pub(super) degrade: Degrade,
}

impl Five {
    pub(super) fn new() -> Self {
        let clock = ManualClock::new();
        let reviews = Tier::new("reviews", 3)
            .when(path().is("/reviews"))
            .reads([Reads::Cache, Reads::Fallback])
            .fallback(Fallback::json("[]"));
        Self {
            rate: RateLimitConfig::new(Rate::per_second(1000))
                .build_with_clock(&clock)
                .unwrap(),
            concurrency: ConcurrencyLimitConfig::new(10)
                .build_with_clock(&clock)
                .unwrap(),
            admission: AdmissionConfig::default()
                .limit(10)
                .build_with_clock(&clock)
                .unwrap(),
            breaker: BreakerConfig::default().build_with_clock(&clock).unwrap(),
            degrade: DegradeConfig::new()
                .tier(reviews)
                .build_with_clock(&clock)
                .unwrap(),
            clock,
        }
    }

    pub(super) fn spend_quota(&self) {
        while self.rate.try_acquire().is_ok() {}
    }

    pub(super) fn in_flight(&self) -> [usize; 2] {
        [
            self.concurrency.stats().in_flight,
            self.admission.stats().in_flight,
        ]
    }
}
