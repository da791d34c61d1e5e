//! Guava's `SmoothBursty` and `SmoothWarmingUp`: a request passes once earlier ones are paid for.
//!
//! Without warm-up, one second of permits is stored and is free. With it, as many are stored as
//! the warm-up has intervals, and they are dear: three intervals each when the store is full,
//! falling linearly to one when it is half full. *Warmth* is what has been taken from that store.

use crate::rate::SECOND;

/// The nanoseconds of permits that are free.
pub(super) fn tolerance(warmup: u64) -> u64 {
    match warmup {
        0 => SECOND,
        _ => 0,
    }
}

/// The warmth that is left after being idle for this many ticks.
pub(super) fn cooled(store: u128, warmth: u128, idle: u128) -> u128 {
    match idle {
        0 => warmth,
        _ => warmth.min(store).saturating_sub(idle),
    }
}

/// What taking `price` ticks from the store costs on top of that price.
pub(super) fn surcharge(store: u128, warmth: u128, price: u128) -> u128 {
    // The area between the falling line and one interval, from this warmth to half the store.
    let area = |warmth: u128| match (store / 2).saturating_sub(warmth) {
        0 => 0,
        cold => (2.0 * (cold as f64).powi(2) / store as f64) as u128,
    };
    area(warmth).saturating_sub(area(warmth.saturating_add(price)))
}
