//! Selectors, conditions, client addresses and request bodies.

mod bodies;
mod body_bounds;
mod client_ip;
mod concurrency;
mod conditions;
mod connections;
mod copies;
mod evasion;
mod routing;
mod selectors;
mod stacks;
mod substrings;
pub(crate) mod support;
mod uploads;
