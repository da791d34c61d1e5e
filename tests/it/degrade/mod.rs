//! Tests of degradation.

mod cache;
mod crash;
mod deferred;
mod fallback;
mod journal_file;
mod journal_v1;
mod passed_on;
mod privacy;
mod protocols;
mod rig;
mod tiers;
