//! A circuit breaker and a client-side throttle as tower layers.
