//! Tests of degradation.

mod cache;
mod crash;
mod deferred;
mod fallback;
mod journal_file;
mod privacy;
mod protocols;
mod rig;
mod tiers;
