//! Spending capacity on work that finishes: shared reads, chains of services and sessions.

mod beside;
mod chain;
mod coalescing;
mod deadlines;
mod lost_ranks;
mod propagation;
mod reads;
mod sessions;
mod sharing;
