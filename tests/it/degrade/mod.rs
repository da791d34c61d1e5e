//! Tests of degradation.

mod cache;
mod crash;
mod deferred;
mod fallback;
mod journal_file;
mod journal_v1;
mod methods;
mod passed_on;
mod privacy;
mod protocols;
mod revalidation;
mod rig;
mod tiers;
mod verdicts;
